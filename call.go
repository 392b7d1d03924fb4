package sqlkeep

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/bound"
	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/private"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A call is one operation of the application on a session. Every statement
// takes this path, whether direct, prepared or in a transaction.
type call struct {
	c       *conn
	s       *session.Session
	ctx     context.Context // the caller's
	scope   *scope
	tx      *tx
	timeout *bound.Timeout // nil unless a query timeout comes before ctx's deadline

	stack     *callsite.Stack // nil for a call that only frees something
	start     time.Duration
	prepare   time.Duration // that the statement took before this, its first execution
	plain     string        // as given, for a statement without a prepare
	query     string        // as sent, for a statement that may still be running
	published uint64        // conn.published when the watchdog was told of it

	// once means that database/sql must not repeat the call, although the driver
	// may ask for that.
	once       bool
	perRequest bool // query has tags that change with every request
	routed     bool // through the driver's statement cache
	buffered   bool // the driver may answer without asking the server
	unattended bool // no caller waits for it
	hasFailed  bool
}

// start fills in k, and fails if the call must not reach the driver.
func (c *conn) start(ctx context.Context, k *call) error {
	k.stack, k.start, c.next = c.next, c.nextStart, nil
	noted := k.stack != nil
	// With an ended context lib/pq would still run the statement.
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.ownerless && !c.s.Activity().HasOpen() && !c.pool.sites.Doing().Has(callsite.SettingUp) {
		c.loan = loan{refusal: c.refused()}
		c.s.Disown()
	}
	if !c.lent && c.refusal == nil {
		// There was no ResetSession, as on a connection from the opener goroutine, or
		// it gave up on a check. The caller has no state in the session yet.
		var r session.Request
		c.request(ctx, &r)
		if err := c.borrow(&r, true); err != nil {
			return err
		}
		k.stack, k.start, c.next = r.Hold.Stack, r.Hold.Since, nil
	}
	sc := c.borrowScope
	if !private.Identical(ctx, c.borrowCtx) {
		sc, c.borrowCtx = scopeOf(ctx), nil
	}
	if t := c.tx; t != nil {
		if t.refusal != nil {
			return t.refusal
		}
		if sc == noScope {
			sc = t.scope
		}
	}
	if err := c.refused(); err != nil {
		return err
	}
	k.init(ctx, c, sc)
	if k.stack == nil {
		k.locate()
		c.borrowCtx = nil
	}
	if !noted && k.stack.Doing.Has(callsite.SettingUp) {
		c.tied = true // a wrapper above prepares the session, as with SET ROLE
	}
	return nil
}

func (k *call) init(ctx context.Context, c *conn, sc *scope) {
	k.c, k.s, k.ctx, k.scope, k.tx, c.endedAt = c, c.s, ctx, sc, c.tx, 0
	if d := session.Resolve(sc.queryTimeout, c.pool.queryTimeout); d != never {
		k.timeout = bound.NewTimeout(ctx, c.pool.clock, d)
	}
}

// locate notes where and when the call is made.
func (k *call) locate() {
	k.start = k.c.pool.clock.Now()
	k.stack, _ = k.c.pool.sites.Capture()
}

// refused gives the error for a new statement on a session that we have ended.
func (c *conn) refused() error {
	if c.refusal == nil && c.s.Activity().CutOff() {
		// A retry is safe, since this statement was never sent.
		if c.refusal = c.s.CutError(); !errors.Is(c.refusal, ErrReclaimed) {
			c.refusal = driver.ErrBadConn
		}
	}
	return c.refusal
}

// publish tells the watchdog what bounds the session's next steps.
func (k *call) publish() {
	b := session.Bounds{Ctx: k.ctx, Limit: k.timeout.End(), Unattended: k.unattended}
	if k.tx != nil {
		b.TxCtx = k.tx.ctx
	}
	threshold := k.scope.leakThreshold
	if k.c.hasOuterWrapper {
		threshold = Off
	}
	k.s.Publish(b, k.stack, k.scope.holderTags(), threshold)
	k.c.borrowCtx = nil
	k.c.published++
	k.published = k.c.published
}

// enter comes just before a call into the driver, and puts it under the
// watchdog's eye. result comes just after.
func (k *call) enter() error {
	k.published = k.c.published
	if k.c.borrowCtx == nil || k.timeout != nil || k.stack == nil {
		k.publish()
	}
	if k.s.Enter() {
		k.s.Leave(0)
		return k.c.refused()
	}
	return nil
}

// send is enter for a call that may take effect. A driver that has already given
// the connection up sends nothing, so its request for a retry is then sound.
func (k *call) send() error {
	k.once = k.s.Traits.RetriesUnsafely && !k.s.Broken()
	return k.enter()
}

// sendDirect is send for a statement without a prepare. It does not ask a driver that
// is sure to want one, since mysql would first wake its watcher goroutine twice.
func (k *call) sendDirect(args []driver.NamedValue) error {
	if k.s.Traits.PreparesArgs && len(args) > 0 && !slices.ContainsFunc(args, func(v driver.NamedValue) bool { return v.Name != "" }) {
		return k.skip()
	}
	return k.send()
}

// skip has database/sql prepare the statement, as part of the same call.
func (k *call) skip() error {
	c := k.c
	c.next, c.nextStart = k.stack, k.start
	c.skipped.plain, c.skipped.commented = k.plain, k.query
	return driver.ErrSkip
}

// cleanUp makes a call that frees something in the driver, and so goes ahead on
// a session that has been cut off.
func (k *call) cleanUp(f func() error) error {
	k.publish()
	k.s.Enter()
	return k.leave(f(), 0)
}

// ended is the last step of a call that has no rows. It counts the call, unless
// database/sql is going to make it again.
func (k *call) ended(err error) error {
	k.timeout.Stop()
	if err != nil {
		doing := k.stack.Doing
		repeats := errors.Is(err, driver.ErrBadConn) && doing.Has(callsite.Retrying) && !doing.Has(callsite.LastTry)
		if repeats || err == driver.ErrSkip { //nolint:errorlint // database/sql compares it the same way
			return err
		}
		k.hasFailed = true
	}
	k.record()
	return err
}

func (k *call) queried(inner driver.Rows, cause error) (driver.Rows, error) {
	err := k.result(cause, session.Opened)
	if err == nil {
		return newRows(k, inner), nil
	}
	if cause == nil {
		_ = k.cleanUp(inner.Close)
	}
	return nil, k.ended(err)
}

// result is leave for a call whose success is an answer from the server. opened
// counts only then.
func (k *call) result(err error, opened session.Activity) error {
	if k.routed {
		if stale := k.s.Dialect.Sent(err == nil && opened != 0); stale != nil {
			err = stale
		}
	}
	if err != nil {
		return k.failedToStart(err)
	}
	if k.s.Leave(opened) {
		k.s.Count(-opened)
		return k.failed(nil, true)
	}
	k.s.Answered(k.start)
	return nil
}

func (k *call) failedToStart(err error) error {
	c := k.c
	if err == driver.ErrSkip { //nolint:errorlint // database/sql compares it the same way
		k.s.Leave(0)
		return k.skip()
	}
	if c.openRows > 0 && k.s.Traits.HasLink && k.ctx.Err() == nil && k.stack != nil {
		c.pool.log.Post(events.RowsOpen, events.Attrs(
			slog.String("statement", k.stack.Name().String()), slog.String("rows", c.rowsFrom.Name().String()),
			slog.String("hint", "a connection runs one statement at a time: read or close the rows first")))
	}
	return k.leave(err, 0)
}

// leave ends a call into the driver, and judges its error. A call that has cost
// its session fails, whatever the driver says.
func (k *call) leave(err error, change session.Activity) error {
	if cut := k.s.Leave(change); err != nil || cut {
		return k.failed(err, cut)
	}
	return nil
}

// failed decides what a driver's error means for the session and the caller. It
// passes the error on untouched unless we caused it or it would repeat a write.
func (k *call) failed(err error, cut bool) error {
	s, bad := k.s, errors.Is(err, driver.ErrBadConn)
	// A known driver can say whether it has given up, and a lower sqlkeep will.
	// pgx also answers driver.ErrBadConn while a healthy connection is busy.
	gone := bad && !s.Traits.HasInnerWrapper
	if s.Traits.HasLink {
		gone = cut || s.Broken()
	}
	k.hasFailed = true
	if k.routed && !bad {
		s.Dialect.Failed(err)
	}
	if !gone {
		s.Failed(k.query, err)
	} else if interrupted := s.DoomBroken(); (interrupted || cut) && s.Traits.RunsOn && k.query != "" {
		k.c.pool.prober.Stop(s, k.query, k.c.pool.clock.Time(k.start))
		k.query = ""
	}

	switch {
	case k.timeout.Passed():
		if gone {
			k.c.refusal = driver.ErrBadConn
		}
		return k.expire()
	case cut:
		return s.CutError()
	case bad && k.once:
		return cmp.Or(k.ctx.Err(), ErrConnLost)
	case s.Traits.Embedded && k.ctx.Err() != nil && session.Resolve(k.scope.queryTimeout, k.c.pool.queryTimeout) != never:
		k.c.refuseRestOfTx() // the caller's deadline stood in for the query timeout
	}
	return err
}

// startTrip and endTrip go around a call that gives the server next to no work.
func (k *call) startTrip() (t session.Trip) {
	if k.s.Traits.HasLink {
		t = k.c.pool.env.StartTrip()
	}
	return t
}

func (k *call) endTrip(t session.Trip) {
	if t != (session.Trip{}) {
		k.c.pool.env.EndTrip(t)
	}
}

// record counts a statement or commit that has ended.
func (k *call) record() {
	took := k.took()
	k.c.endedAt = k.start + took
	k.stack.Record(took+k.prepare, k.hasFailed)
	if !k.hasFailed && !k.buffered {
		k.c.pool.env.NoteAtLeastOneTrip(took)
	}
}

// took returns the time since the call began, and logs it if that is slow.
func (k *call) took() time.Duration {
	took := max(k.c.pool.clock.Now()-k.start, 0)
	if took >= k.c.pool.slowQuery && !k.c.hasOuterWrapper {
		k.logSlow(took)
	}
	return took
}

// expire returns the error of a call that the query timeout has ended.
func (k *call) expire() error {
	k.hasFailed = true
	if !k.timeout.Counted {
		k.timeout.Counted = true
		k.c.pool.queryTimeouts.Add(1)
		k.c.refuseRestOfTx()
	}
	return fmt.Errorf("sqlkeep: query timeout of %v: %w", k.timeout.Length, context.DeadlineExceeded)
}

// refuseRestOfTx follows an interrupted statement. SQLite has then silently
// rolled back, and would autocommit what follows.
func (c *conn) refuseRestOfTx() {
	if c.tx != nil {
		c.tx.refusal = fmt.Errorf("sqlkeep: a statement in this transaction timed out: roll it back: %w", context.DeadlineExceeded)
	}
}
