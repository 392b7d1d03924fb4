package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/drivers"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// Connect makes a connection, either for a caller or, from database/sql's
// opener goroutine, for whoever needs one next.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	p, sc := c.pool, scopeOf(ctx)
	wait := p.acquisition(ctx)
	var trace stack.Trace
	if !sc.stocking {
		p.resolver.Capture(&trace, leakFrames)
	}
	forCaller := trace.Doing&stack.Taking != 0

	s, err := p.spare.Swap(nil), error(nil)
	switch {
	case s != nil:
	case sc.stocking:
		err = errStocked
	case forCaller:
		s, err = c.dialFor(ctx, wait)
	default:
		s, err = c.dialForOpener(ctx)
	}
	if err != nil {
		return nil, err
	}
	if forCaller {
		s.trace = trace
		s.takeNew(ctx, wait)
	}
	p.add(s)
	return newConn(c, s), nil
}

func (c *connector) dialFor(ctx context.Context, wait *acquisition) (*session, error) {
	s, err := c.dial(ctx, wait.left())
	if errors.Is(err, errOutOfPatience) {
		err = wait.expire()
	}
	return s, err
}

// dialForOpener keeps a hung connect from holding up the opener goroutine, and
// with it every replacement, for longer than anyone would wait.
func (c *connector) dialForOpener(ctx context.Context) (*session, error) {
	patience := never
	if l := c.pool.limiter.Load(); l != nil {
		patience = l.AcquireTimeout
	}
	s, err := c.dial(ctx, patience)
	if errors.Is(err, errOutOfPatience) {
		// This goes to some waiter, who can safely try again in the time it has left.
		err = fmt.Errorf("%w: %w", ErrAcquireTimeout, driver.ErrBadConn)
	}
	return s, err
}

// dial opens a session within the caller's deadline and ConnectTimeout, whether
// or not the driver heeds its context. When only patience runs out, the connect
// goes on and its session joins the pool later, so that a pool fills even if
// connecting takes longer than the acquire timeout.
func (c *connector) dial(caller context.Context, patience time.Duration) (*session, error) {
	if err := caller.Err(); err != nil {
		return nil, err
	}
	p, l := c.pool, c.pool.limiter.Load()
	timeout := resolve(p.ConnectTimeout, 2*time.Minute)
	a, parent := attempt{deaf: c.deaf, patience: patience}, caller
	detachable := patience < timeout
	if detachable {
		a.maxDetached, a.late, parent = l.MaxConns, l.arrivedLate, l.withValues(caller)
	}
	ctx, cancel := context.WithTimeout(parent, timeout)
	if a.cancel = cancel; detachable {
		defer context.AfterFunc(caller, cancel)()
	}
	start := p.now()
	a.open = func() (*session, error) {
		s, err := c.open(ctx)
		if err == nil {
			p.countConnect(p.now() - start)
		}
		return s, err
	}

	s, err := p.dialer.run(ctx, a)
	switch {
	case err == nil || errors.Is(err, errOutOfPatience):
	case caller.Err() == nil:
		p.connectFailures.Add(1)
		if p.now()-start >= timeout {
			err = fmt.Errorf("sqlkeep: no connection after Config.ConnectTimeout of %v: %w", timeout, context.DeadlineExceeded)
		}
	case detachable:
		err = caller.Err() // the driver saw a cancellation, whatever the cause
	}
	return s, err
}

// open connects and runs the start-up statements.
func (c *connector) open(ctx context.Context) (*session, error) {
	for {
		evictions := c.pool.evictions.Load() // a connect under way may be to the old primary
		inner, err := c.inner.Connect(ctx)
		if err != nil {
			return nil, err
		}
		s := newSession(c.pool, inner)
		s.policy.evictions = evictions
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
