package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/drivers"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// Connect makes a connection, either for a caller or, from database/sql's
// opener goroutine, for whoever needs one next.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	p, sc := c.pool, scopeOf(ctx)
	wait := p.acquisition(ctx)
	s := p.spare.Swap(nil)
	if s == nil && sc.stocking {
		return nil, errStocked
	}
	if s == nil {
		var err error
		if s, err = c.dial(ctx, wait); err != nil {
			return nil, err
		}
	}
	if !sc.stocking {
		p.resolver.Capture(&s.trace, leakFrames)
	}
	if s.trace.Doing&stack.Taking != 0 {
		s.takeNew(ctx, wait)
	}
	p.add(s)
	return newConn(c, s), nil
}

// dial opens a session within the caller's deadline, ConnectTimeout and what is
// left of the acquire timeout, whether or not the driver heeds its context.
func (c *connector) dial(caller context.Context, wait *acquisition) (*session, error) {
	if err := caller.Err(); err != nil {
		return nil, err
	}
	p := c.pool
	start := p.now()
	timeout, left := resolve(p.ConnectTimeout, 2*time.Minute), wait.left()
	ctx, cancel := context.WithTimeout(caller, min(timeout, left))
	defer cancel()

	s, err := p.dialer.run(ctx, c.open)
	took := p.now() - start
	p.countConnect(took, err)
	switch {
	case err == nil || caller.Err() != nil:
	case took >= left:
		err = wait.expire()
	case took >= timeout:
		err = fmt.Errorf("sqlkeep: no connection after Config.ConnectTimeout of %v: %w", timeout, context.DeadlineExceeded)
	}
	return s, err
}

// open connects and runs the start-up statements.
func (c *connector) open(ctx context.Context) (*session, error) {
	for {
		inner, err := c.inner.Connect(ctx)
		if err != nil {
			return nil, err
		}
		s := newSession(c.pool, inner)
		stop := context.AfterFunc(ctx, s.info.Socket.Sever)
		// pgxpool hands out old sessions, which may have died while they waited.
		stale := s.info.Pooled && s.info.Socket.Peek() != drivers.Quiet && s.ping(ctx) != nil
		if !stale {
			err = s.initialize(ctx)
		}
		if !stop() && s.info.Socket != nil {
			err = ctx.Err()
		}
		if err == nil && !stale {
			s.goodAt = c.pool.now()
			return s, nil
		}
		_ = s.closeInner()
		if err != nil {
			return nil, err
		}
	}
}

const (
	// connectGrace lets a driver that heeds its context give its own error.
	connectGrace = 50 * time.Millisecond
	// Past maxAbandoned hung connects, a pool tries one more at a time, with
	// pauses that double from firstPause to longestPause. A cap with no way out
	// would outlast the fault, since those connects may never end.
	maxAbandoned = 8
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// A dialer runs connects that it may have to abandon, and limits how many of
// those pile up.
type dialer struct {
	mu        sync.Mutex
	abandoned int    // still running, and begun since the last success
	successes uint64 // tells which connects count in abandoned
	pause     time.Duration
	nextTry   time.Time
}

type dialResult struct {
	s        *session
	err      error
	panicked any
}

var errGoexit = errors.New("sqlkeep: the driver ended its goroutine while connecting")

func (d *dialer) run(ctx context.Context, open func(context.Context) (*session, error)) (*session, error) {
	for !d.admit() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(connectGrace):
		}
	}
	done := make(chan dialResult, 1)
	go func() {
		r := dialResult{err: errGoexit}
		defer func() {
			r.panicked = recover()
			done <- r
		}()
		if r.s, r.err = open(ctx); r.err == nil {
			d.succeeded()
		}
	}()

	var r dialResult
	select {
	case r = <-done:
	case <-ctx.Done():
		select {
		case r = <-done:
		case <-time.After(connectGrace):
			d.abandon(done)
			return nil, ctx.Err()
		}
	}
	if r.panicked != nil {
		panic(r.panicked) // in the goroutine where the bare driver would have
	}
	return r.s, r.err
}

func (d *dialer) admit() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.abandoned < maxAbandoned {
		return true
	}
	now := time.Now()
	if now.Before(d.nextTry) {
		return false
	}
	d.pause = min(max(2*d.pause, firstPause), longestPause)
	d.nextTry = now.Add(d.pause)
	return true
}

func (d *dialer) succeeded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.successes++
	d.abandoned, d.pause, d.nextTry = 0, 0, time.Time{}
}

// abandon closes the connection if it arrives after all.
func (d *dialer) abandon(done <-chan dialResult) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.abandoned++
	successes := d.successes
	go func() {
		if r := <-done; r.s != nil {
			_ = r.s.closeInner()
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.successes == successes {
			d.abandoned--
		}
	}()
}
