package sqlkeep

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"runtime"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A conn is what database/sql keeps in its pool. Its life is a loop of borrow
// (ResetSession), calls and return (IsValid). database/sql never runs two of its
// methods at once.
type conn struct {
	from *connector
	s    *session // replaced by redial
}

// database/sql converts arguments differently when a connection can run a
// statement without preparing it, so ours can only if the driver's can.
type (
	execer  conn
	queryer conn

	execConn struct {
		*conn
		*execer
	}
	queryConn struct {
		*conn
		*queryer
	}
	directConn struct {
		*conn
		*execer
		*queryer
	}
)

func newConn(from *connector, s *session) driver.Conn {
	c := &conn{from: from, s: s}
	switch execs, queries := s.calls.Execer != nil, s.calls.Queryer != nil; {
	case execs && queries:
		return &directConn{c, (*execer)(c), (*queryer)(c)}
	case execs:
		return &execConn{c, (*execer)(c)}
	case queries:
		return &queryConn{c, (*queryer)(c)}
	}
	return c
}

// ResetSession is the borrow: it notes who takes the connection, and refuses one
// that fails validation.
func (c *conn) ResetSession(ctx context.Context) error {
	s := c.s
	sc, wait, trace := s.meet(ctx)
	if trace != nil {
		s.pool.resolver.Resolve(trace, runtime.Callers(2, trace.Buffer()), leakFrames)
	}
	if sc.stocking {
		return s.badIfDropped()
	}
	err := s.take(ctx, sc, wait)
	switch {
	case err == nil || s.gaveUp != nil:
		// A caller that gives up says nothing about the connection. Its call
		// fails in finishBorrow, and the check goes on in the background.
		return nil
	case !stack.OnLastTry():
		wait.willRetry()
		return driver.ErrBadConn // safe to retry: nothing of the caller's was sent
	}
	// At MaxOpenConns the last try gets a used connection instead of the new one
	// that database/sql intends, and a refusal would reach the application.
	if err := c.redial(ctx, wait); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrBadConn, err)
	}
	return nil
}

// finishBorrow runs before the first call on a connection that had no
// ResetSession, being new from the opener goroutine, or whose borrower stopped
// waiting for it. The borrower has no state in the session yet, so a dead one
// can be replaced.
func (c *conn) finishBorrow(ctx context.Context) error {
	s := c.s
	if s.callMustFail() {
		return s.gaveUp
	}
	s.gaveUp = nil
	if !s.held {
		s.pool.resolver.Capture(&s.trace, leakFrames)
	}
	wait := s.pool.acquisition(ctx)
	if err := s.take(ctx, scopeOf(ctx), wait); err == nil || s.gaveUp != nil {
		return err
	}
	return c.redial(ctx, wait)
}

func (c *conn) redial(ctx context.Context, wait *acquisition) error {
	old := c.s
	_ = old.close()
	s, err := c.from.dialFor(ctx, wait)
	if err != nil {
		return err
	}
	s.trace, s.muted = old.trace, old.muted
	s.takeNew(ctx, wait)
	s.pool.add(s)
	c.s = s
	return nil
}

func (c *execer) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	var k call
	if err := (*conn)(c).start(ctx, &k); err != nil {
		return nil, err
	}
	if t := k.traceToFill(); t != nil {
		k.s.pool.resolver.Resolve(t, runtime.Callers(2, t.Buffer()), 1)
	}
	query, args = k.comment(query, args, true)
	if err := k.send(); err != nil {
		return nil, err
	}
	defer k.s.leaveOnPanic()
	return k.executed(k.s.calls.Execer.ExecContext(k.bounded(), query, args))
}

func (c *queryer) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	var k call
	if err := (*conn)(c).start(ctx, &k); err != nil {
		return nil, err
	}
	if t := k.traceToFill(); t != nil {
		k.s.pool.resolver.Resolve(t, runtime.Callers(2, t.Buffer()), 1)
	}
	query, args = k.comment(query, args, false)
	if err := k.send(); err != nil {
		return nil, err
	}
	defer k.s.leaveOnPanic()
	return k.queried(k.s.calls.Queryer.QueryContext(k.bounded(), query, args))
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	var k call
	if err := c.start(ctx, &k); err != nil {
		return nil, err
	}
	return newStmt(c, &k, query)
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	var k call
	if err := c.start(ctx, &k); err != nil {
		return nil, err
	}
	return begin(&k, opts)
}

func (c *conn) Begin() (driver.Tx, error) {
	return c.BeginTx(context.Background(), driver.TxOptions{})
}

func (c *conn) Ping(ctx context.Context) error {
	var k call
	if err := c.start(ctx, &k); err != nil || k.s.calls.Pinger == nil {
		return err
	}
	if err := k.enter(); err != nil {
		return err
	}
	defer k.timeout.stop()
	return k.result(k.s.calls.Pinger.Ping(k.bounded()), 0)
}

func (c *conn) CheckNamedValue(v *driver.NamedValue) error { return c.check(nil, v) }

// check runs a statement's argument checker, or else the connection's.
func (c *conn) check(checker driver.NamedValueChecker, v *driver.NamedValue) error {
	if checker = cmp.Or(checker, c.s.checker); checker == nil {
		return driver.ErrSkip
	}
	if c.s.callMustFail() {
		return nil // so the checker need not run beside the ping
	}
	return checker.CheckNamedValue(v)
}

// unwrap hands out the driver's connection, which counts as use.
func (c *conn) unwrap() driver.Conn {
	var k call
	if c.start(context.Background(), &k) == nil && k.enter() == nil {
		c.s.leave(0)
		c.s.noteUnwrapped()
	}
	return c.s.inner
}

// IsValid is the return. It does no I/O, and refusing a connection here costs
// the next caller none of its three tries.
func (c *conn) IsValid() bool {
	s := c.s
	if s.ready {
		s.dropIfBroken()
	} else {
		s.whileIdle(s.dropIfBroken)
	}
	if s.hasOpen() { // no return: a wrapper above is only asking
		return !s.dropped()
	}
	if !s.pool.sighted.Load() {
		s.pool.sighted.Store(true)
	}
	return s.release()
}

func (c *conn) Close() error { return c.s.close() }
