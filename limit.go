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

	lim := &limiter{Limits: l, Pool: p, pool: p.from.pool}
	lim.ctx, lim.cancel = context.WithCancel(context.Background())
	if !lim.pool.limiter.CompareAndSwap(nil, lim) {
		lim.cancel()
		return nil, fmt.Errorf("sqlkeep: pool %q is already limited: share the DB that Limit returned", p.Name())
	}
	db.SetMaxOpenConns(l.MaxConns)
	db.SetMaxIdleConns(l.MaxConns)
	lim.pool.watchdog.run()
	return &DB{DB: db, limiter: lim}, nil
}

const (
	refillPause = time.Second
	// stockLimit bounds how long stock keeps idle connections from their callers.
	stockLimit = 50 * time.Millisecond
)

// A limiter keeps a pool at its size, and the figures on waiting for it.
type limiter struct {
	Limits
	*Pool
	pool   *pool
	ctx    context.Context // ends with the pool
	cancel context.CancelFunc

	waiting  atomic.Int64
	timeouts atomic.Uint64
	waitsMu  sync.Mutex
	waits    histogram

	refilling  atomic.Bool
	nextRefill time.Duration // the watchdog's
	stockMu    sync.Mutex    // one spare at a time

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

// stock adds one connection to the pool. database/sql opens one only for a
// caller that finds none idle, so the idle ones must be borrowed first. Dialling
// beforehand keeps that to microseconds, however slow the server is.
func (l *limiter) stock() bool {
	l.stockMu.Lock()
	defer l.stockMu.Unlock()
	s, err := l.from.dial(l.ctx, nil)
	if err != nil {
		return false
	}
	l.pool.spare.Store(s)

	ctx, cancel := context.WithTimeout(&scope{Context: l.ctx, stocking: true}, stockLimit)
	defer cancel()
	var borrowed []*sql.Conn
	for l.pool.spare.Load() != nil {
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
	if n > 0 && l.db.Stats().Idle == 0 {
		l.stock()
	}
}
