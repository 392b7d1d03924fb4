package sqlkeep

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Limits holds the size of a pool and the bound on waiting for it. Zero means
// the default.
type Limits struct {
	// MaxConns is the limit on open connections, and on idle ones. The default
	// is 10.
	MaxConns int
	// MinConns connections are opened ahead and replaced in the background.
	MinConns int
	// AcquireTimeout bounds queueing, validating and connecting together, but not
	// the statement that follows. The default is 5 s; [Off] lifts it.
	AcquireTimeout time.Duration
}

// Limit gives db a fixed size, and returns a DB whose calls fail with
// [ErrAcquireTimeout] instead of waiting long for a connection. db must have
// been opened through sqlkeep, and can be limited once.
func Limit(db *sql.DB, l Limits) (*DB, error) {
	p := PoolOf(db)
	if p == nil {
		return nil, errors.New("sqlkeep: the DB given to Limit is not ours: open it through Register or WrapConnector")
	}
	l.MaxConns = cmp.Or(l.MaxConns, 10)
	if l.MaxConns < 0 {
		return nil, fmt.Errorf("sqlkeep: Limits.MaxConns is %d: use a positive number, or 0 for the default", l.MaxConns)
	}
	if l.MinConns < 0 || l.MinConns > l.MaxConns {
		return nil, fmt.Errorf("sqlkeep: Limits.MinConns is %d: use 0 to MaxConns, which is %d", l.MinConns, l.MaxConns)
	}
	if err := checkDuration("Limits.AcquireTimeout", l.AcquireTimeout); err != nil {
		return nil, err
	}
	l.AcquireTimeout = resolve(l.AcquireTimeout, 5*time.Second)

	lim := &limiter{Limits: l, Pool: p, pool: p.from.pool, installing: make(chan struct{}, 1)}
	if !lim.pool.limiter.CompareAndSwap(nil, lim) {
		return nil, fmt.Errorf("sqlkeep: pool %q is already limited: share the DB that Limit returned", p.Name())
	}
	db.SetMaxOpenConns(l.MaxConns)
	db.SetMaxIdleConns(l.MaxConns)
	lim.pool.watchdog.run()
	return &DB{DB: db, limiter: lim}, nil
}

const (
	refillPause = time.Second
	// stockLimit bounds how long install keeps idle connections from their callers.
	stockLimit = 50 * time.Millisecond
)

// A limiter keeps a pool at its size, and the figures on waiting for it.
type limiter struct {
	Limits
	*Pool
	pool *pool

	waiting  atomic.Int64
	timeouts atomic.Uint64
	waitsMu  sync.Mutex
	waits    histogram

	refilling  atomic.Bool
	nextRefill time.Duration // the watchdog's
	installing chan struct{} // one spare at a time

	sizeMu    sync.Mutex // before the lock of sql.DB
	reclaimed int        // dead connections that database/sql still counts
}

// refill starts opening connections up to MinConns, and says when to try again.
func (l *limiter) refill(now time.Duration) (due time.Duration) {
	if now >= l.nextRefill && l.refilling.CompareAndSwap(false, true) {
		l.nextRefill = now + refillPause
		go func() {
			defer l.refilling.Store(false)
			for range l.MinConns {
				if stats := l.Stats(); stats.InUse+stats.Idle >= l.MinConns || !l.stock() {
					return
				}
			}
		}()
	}
	return max(l.nextRefill, now+refillPause/4)
}

var errStocked = errors.New("sqlkeep: the spare connection has been taken")

// withValues returns a context with ctx's values that ends with the pool.
func (l *limiter) withValues(ctx context.Context) context.Context {
	return valuesFrom{l.pool.life, context.WithoutCancel(ctx)}
}

type valuesFrom struct {
	context.Context
	values context.Context
}

func (c valuesFrom) Value(key any) any {
	if v := c.values.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}

// arrivedLate takes the outcome of a connect that outlasted its caller's wait.
func (l *limiter) arrivedLate(s *session, err error) {
	if err == nil {
		l.install(s)
		return
	}
	if l.pool.life.Err() == nil {
		l.pool.connectFailures.Add(1)
		l.pool.mu.Lock()
		defer l.pool.mu.Unlock()
		l.pool.lateFailure = err
	}
}

// stock adds one connection to the pool.
func (l *limiter) stock() bool {
	s, err := l.from.dial(l.pool.life, never)
	return err == nil && l.install(s)
}

// install hands s to database/sql, or closes it if there is no room. That opens
// a connection only for a caller that finds none idle, so the idle ones must be
// borrowed first. Having dialled beforehand keeps that to microseconds, however
// slow the server is.
func (l *limiter) install(s *session) bool {
	l.installing <- struct{}{}
	defer func() { <-l.installing }()
	l.pool.spare.Store(s)

	ctx, cancel := context.WithTimeout(&scope{Context: l.pool.life, stocking: true}, stockLimit)
	defer cancel()
	var borrowed []*sql.Conn
	for l.pool.spare.Load() != nil && l.hasRoom() {
		c, err := l.db.Conn(ctx)
		if err != nil {
			break
		}
		borrowed = append(borrowed, c)
	}
	for _, c := range slices.Backward(borrowed) {
		_ = c.Close()
	}
	if unused := l.pool.spare.Swap(nil); unused != nil {
		_ = unused.closeInner()
		return false
	}
	return true
}

// hasRoom reports whether the pool has fewer live connections than it may have.
func (l *limiter) hasRoom() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return len(l.pool.sessions) < l.MaxConns
}

// replace makes room for n more connections in place of reclaimed ones, or
// takes the room back when their holders return them.
func (l *limiter) replace(n int) {
	if l == nil {
		return
	}
	l.sizeMu.Lock()
	l.reclaimed += n
	l.db.SetMaxOpenConns(l.MaxConns + max(l.reclaimed, 0))
	l.sizeMu.Unlock()
	// A higher limit alone wakes none of the callers that are waiting.
	for n > 0 && l.db.Stats().Idle == 0 && l.hasRoom() && !l.stock() && l.waiting.Load() > 0 {
		time.Sleep(stockLimit)
	}
}
