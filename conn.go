package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/dialect"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A conn is the handle that database/sql keeps in its pool. Its life is a loop of
// borrow (Connect, then ResetSession), calls and return (IsValid). database/sql
// never runs two of its methods at once.
//
// The session behind it can change between borrows: a dead one is replaced, and
// a waiting caller can take one that is idle.
type conn struct {
	pool    *pool
	handle  session.Handle
	s       *session.Session // the last that it had, or nil
	checker driver.NamedValueChecker
	// unchecked means that database/sql knows it as an uncheckedConn.
	unchecked bool
	// tied means that state which we cannot carry over lies in the session, so that
	// the handle must not get another.
	tied bool
	loan

	spareRows       *rows
	published       uint64 // counts the calls that the watchdog has been told of
	hasOuterWrapper bool   // another sqlkeep, above, comments and reports leaks
}

// A loan is the handle's side of one borrow.
type loan struct {
	lent    bool  // the session is validated, and ours to call
	isConn  bool  // it lasts until a sql.Conn is closed
	refusal error // what further calls get
	// ownerless means that a wrapper above began it to set the session up. It ends at
	// the application's first call, which borrows anew.
	ownerless bool

	// next, unless nil, is the stack of the next call, which began at nextStart.
	next      *callsite.Stack
	nextStart time.Duration
	// skipped is the statement that the driver has just asked to have prepared instead.
	skipped struct{ plain, commented string }
	// The borrow has told the watchdog of this context and its scope. It is nil once a
	// call has told it of anything else.
	borrowCtx   context.Context
	borrowScope *scope

	endedAt time.Duration // when the last call did, if that is known

	tx       *tx
	openRows int
	rowsFrom *callsite.Stack // of the rows opened last
}

// database/sql converts arguments differently when a connection can run a
// statement without preparing it, so ours can only if the driver's can. A checker
// that only declines changes nothing but the time, which uncheckedConn saves.
type (
	execer     conn
	queryer    conn
	argChecker conn

	preparingConn struct {
		*conn
		*argChecker
	}
	execConn struct {
		*conn
		*argChecker
		*execer
	}
	queryConn struct {
		*conn
		*argChecker
		*queryer
	}
	directConn struct {
		*conn
		*argChecker
		*execer
		*queryer
	}
	uncheckedConn struct {
		*conn
		*execer
		*queryer
	}
)

// Connect makes a handle, either for a caller or, from database/sql's opener
// goroutine, for whoever needs one next. This is where callers queue.
func (from *connector) Connect(ctx context.Context) (driver.Conn, error) {
	c := &conn{pool: from.pool}
	if scopeOf(ctx).probing {
		return &directConn{c, (*argChecker)(c), (*execer)(c), (*queryer)(c)}, nil
	}
	var r session.Request
	c.request(ctx, &r)
	doing := r.Hold.Stack.Doing
	if doing.Has(callsite.Taking) {
		if err := c.borrow(&r, true); err != nil {
			c.passOn()
			return nil, err
		}
		if doing.Has(callsite.Wrapped) {
			c.next = nil // the wrapper may make calls of its own, or hide the end of this borrow
		}
	} else {
		if err := c.take(&r); err != nil {
			return nil, err
		}
		c.putDown()
		if c.pool.queue.Wanted() && !doing.Has(callsite.Wrapped) && c.s.Detach(&c.handle) {
			c.pool.queue.Put(c.s) // the handle may lie idle, and can get another at its first call
		}
	}

	switch calls := &c.s.Driver.Calls; {
	case calls.Execer != nil && calls.Queryer != nil && c.checker == nil:
		c.unchecked = true
		return &uncheckedConn{c, (*execer)(c), (*queryer)(c)}, nil
	case calls.Execer != nil && calls.Queryer != nil:
		return &directConn{c, (*argChecker)(c), (*execer)(c), (*queryer)(c)}, nil
	case calls.Execer != nil:
		return &execConn{c, (*argChecker)(c), (*execer)(c)}, nil
	case calls.Queryer != nil:
		return &queryConn{c, (*argChecker)(c), (*queryer)(c)}, nil
	}
	return &preparingConn{c, (*argChecker)(c)}, nil
}

// ResetSession is the borrow: it notes who takes the connection, and refuses one
// that fails validation. database/sql ignores any other error from here.
func (c *conn) ResetSession(ctx context.Context) error {
	if c.lent {
		c.pool.monitor.ReturnsHidden.Store(true)
		c.s.Return(c.pool.clock.Now())
	}
	if c.lent || c.refusal != nil { // which a hidden return has not cleared
		c.loan = loan{}
	}
	var r session.Request
	c.request(ctx, &r)
	r.Reset = true
	doing := r.Hold.Stack.Doing
	if doing.Has(callsite.Conn) {
		return c.borrowForConn(&r)
	}
	// Queueing is for Connect. Here database/sql holds the handle's lock, which a borrower
	// needs to close a sql.Stmt. But a refusal on the last try would reach the application.
	err := c.borrow(&r, doing.Has(callsite.LastTry))
	c.refusal = err
	if err != nil && errors.Is(err, driver.ErrBadConn) {
		return c.tryAgain(&r)
	}
	// A caller that gives up says nothing about the session. Its call gets the error.
	return nil
}

// tryAgain refuses the handle. That is safe, since nothing of the caller's was sent.
func (c *conn) tryAgain(r *session.Request) error {
	if p := c.pool; p.limit.Load() != nil {
		p.retries.expect(r, p.clock.Now())
	}
	return driver.ErrBadConn
}

// borrowForConn is ResetSession for db.Conn, which no call follows that could
// carry an error.
func (c *conn) borrowForConn(r *session.Request) error {
	if c.borrowScope.probing {
		return nil
	}
	if c.pool.limit.Load() != nil {
		// Any waiting is left to Connect, which can fail.
		if c.s != nil {
			if check, err := c.s.Borrow(r); check == nil && err == nil {
				c.begin(r)
				return nil
			}
			c.passOn()
		}
		c.refusal = c.tryAgain(r)
		return c.refusal
	}
	switch err := c.borrow(r, r.Hold.Stack.Doing.Has(callsite.LastTry)); {
	case err == nil || c.s != nil: // the sql.Conn's first call goes on waiting for the check
		return nil
	case errors.Is(err, driver.ErrBadConn):
		c.refusal = driver.ErrBadConn
	default:
		c.refusal = fmt.Errorf("%w: %w", driver.ErrBadConn, err)
	}
	return c.refusal
}

func (c *execer) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	var k call
	if err := (*conn)(c).start(ctx, &k); err != nil {
		return nil, err
	}
	if k.s.Driver.Calls.Execer == nil { // on Limit's probe, whose driver was not known yet
		return nil, driver.ErrSkip
	}
	if k.comment(query); k.routed {
		args = k.route(args, true)
	}
	if err := k.sendDirect(args); err != nil {
		return nil, err
	}
	defer k.s.LeaveOnPanic()
	res, err := k.s.Driver.Calls.Execer.ExecContext(k.timeout.Apply(k.ctx), k.query, args)
	return res, k.ended(k.result(err, 0))
}

func (c *queryer) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	var k call
	if err := (*conn)(c).start(ctx, &k); err != nil {
		return nil, err
	}
	if k.s.Driver.Calls.Queryer == nil {
		return nil, driver.ErrSkip
	}
	if k.comment(query); k.routed {
		args = k.route(args, false)
	}
	if err := k.sendDirect(args); err != nil {
		return nil, err
	}
	defer k.s.LeaveOnPanic()
	return k.queried(k.s.Driver.Calls.Queryer.QueryContext(k.timeout.Apply(k.ctx), k.query, args))
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	var k call
	if err := c.start(ctx, &k); err != nil {
		return nil, err
	}
	return newStmt(&k, query)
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
	if err := c.start(ctx, &k); err != nil || k.s.Driver.Calls.Pinger == nil {
		return err
	}
	if err := k.enter(); err != nil {
		return err
	}
	defer k.timeout.Stop()
	trip := k.startTrip()
	err := k.result(k.s.Driver.Calls.Pinger.Ping(k.timeout.Apply(k.ctx)), 0)
	if err == nil {
		k.endTrip(trip)
	}
	return err
}

func (c *argChecker) CheckNamedValue(v *driver.NamedValue) error { return (*conn)(c).check(nil, v) }

// check runs a statement's argument checker, or else the connection's.
func (c *conn) check(checker driver.NamedValueChecker, v *driver.NamedValue) error {
	if checker == nil {
		if checker = c.checker; checker == nil {
			return driver.ErrSkip
		}
	}
	if !c.lent && c.refusal != nil {
		return nil // the call will fail, so the checker need not run beside a ping
	}
	if !c.lent && c.s != nil && !c.s.Traits.HasLink {
		c.tied = true // an unknown driver's checker may keep what it sees
	}
	return checker.CheckNamedValue(v)
}

// unwrap hands out the driver's connection, which counts as use. It returns nil if
// there is none to be had.
func (c *conn) unwrap() driver.Conn {
	var k call
	if c.start(context.Background(), &k) == nil && k.enter() == nil {
		c.s.Leave(0)
		c.s.NoteUnwrapped()
	}
	if !c.lent {
		return nil
	}
	return c.s.Driver.Conn
}

// Dialect is how a sqlkeep above this one recognises it.
func (c *conn) Dialect() dialect.Dialect {
	c.hasOuterWrapper = true
	return dialect.Stacked(c.s.Traits, func() dialect.Cache {
		if !c.lent {
			return &dialect.Basic{}
		}
		return c.s.Dialect
	})
}

// IsValid is the return. It does no I/O, and refusing a connection here costs the
// next caller none of its three tries.
func (c *conn) IsValid() bool {
	p := c.pool
	if !c.isReturn() { // the application or a wrapper is only asking
		return c.s != nil && !c.s.Doomed() && (!c.lent || !c.s.Broken())
	}
	var fit bool
	if c.lent {
		if c.isConn || c.endedAt == 0 {
			c.endedAt = p.clock.Now()
		}
		fit = c.s.Return(c.endedAt)
	} else {
		fit = c.putDown()
	}
	c.loan = loan{}
	if fit && p.queue.Wanted() {
		c.passOn()
		return false
	}
	return fit
}

// isReturn reports whether IsValid was called to end the borrow. It reads the
// stack only where the answer could be no.
func (c *conn) isReturn() bool {
	visible := &c.pool.monitor.ReturnsVisible
	if c.lent && c.s.Activity().HasOpen() {
		return false
	}
	if !c.isConn && visible.Load() {
		return true
	}
	doing := c.pool.sites.Doing()
	if doing.Has(callsite.Returning) && !visible.Load() {
		visible.Store(true)
	}
	withoutSQLPackage := doing == callsite.SettingUp|callsite.Wrapped
	return withoutSQLPackage || doing.Has(callsite.Returning)
}

func (c *conn) Close() error {
	if c.lent {
		c.s.Doom(session.Unused)
		c.s.Return(c.pool.clock.Now())
	}
	c.loan = loan{refusal: driver.ErrBadConn}
	return c.discard()
}
