package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A call is one operation of the application on a session. Every statement
// takes this path, whether direct, prepared or in a transaction.
type call struct {
	s     *session
	ctx   context.Context // the caller's
	scope *scope
	tx    *tx
	stmt  bool         // runs a prepared statement
	trace *stack.Trace // the caller's stack, if the borrow has captured it

	timeout time.Duration // the query timeout, if it ends before ctx's deadline
	limit   time.Duration // when it does, or never
	timed   context.Context
	cancel  context.CancelFunc // of timed
	expired bool               // the timeout has been counted

	// once means that database/sql must not repeat the call, although the driver
	// may ask for that.
	once bool
}

// start fills in k, and fails if the call must not reach the driver.
func (c *conn) start(ctx context.Context, k *call) error {
	// With an ended context lib/pq would still run the statement.
	if err := ctx.Err(); err != nil {
		return err
	}
	if !c.s.ready {
		if err := c.finishBorrow(ctx); err != nil {
			return err
		}
	}
	s, sc := c.s, scopeOf(ctx)
	if t := s.tx; t != nil {
		if t.refusal != nil {
			return t.refusal
		}
		if sc == noScope {
			sc = t.scope
		}
	}
	if err := s.refused(); err != nil {
		return err
	}
	k.init(ctx, s, sc)
	if s.traceFresh {
		k.trace, s.traceFresh = &s.trace, false
	}
	return nil
}

func (k *call) init(ctx context.Context, s *session, sc *scope) {
	k.s, k.ctx, k.scope, k.tx, k.limit = s, ctx, sc, s.tx, never
	timeout := resolve(sc.queryTimeout, s.pool.queryTimeout)
	if timeout == never {
		return
	}
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > timeout {
		k.timeout, k.limit = timeout, s.pool.now()+timeout
	}
}

// refused gives the error for a new statement on a session that we have ended.
func (s *session) refused() error {
	if s.refusal == nil && s.step.Load()&cutOff != 0 {
		// A retry is safe, since this statement was never sent.
		if s.refusal = s.whyCut(); !errors.Is(s.refusal, ErrReclaimed) {
			s.refusal = driver.ErrBadConn
		}
	}
	return s.refusal
}

// bounded returns the caller's context with the query timeout, until finish.
func (k *call) bounded() context.Context {
	if k.limit == never {
		return k.ctx
	}
	k.timed, k.cancel = context.WithTimeout(k.ctx, k.limit-k.s.pool.now())
	return k.timed
}

func (k *call) finish() {
	if k.cancel != nil {
		k.cancel()
	}
}

// atLimit is for a context that the driver keeps beyond the call, and
// that therefore cannot have the timeout as its deadline.
func (k *call) atLimit(interrupt func()) (stop func() bool) {
	return time.AfterFunc(k.limit-k.s.pool.now(), interrupt).Stop
}

func (k *call) exec(send func(context.Context) (driver.Result, error)) (res driver.Result, err error) {
	defer k.finish()
	k.atMostOnce()
	err = k.run(func() (err error) {
		res, err = send(k.bounded())
		return err
	})
	return res, err
}

func (k *call) query(send func(context.Context) (driver.Rows, error)) (driver.Rows, error) {
	k.atMostOnce()
	var inner driver.Rows
	if err := k.run(func() (err error) {
		inner, err = send(k.bounded())
		return err
	}); err != nil {
		k.finish()
		return nil, err
	}
	return newRows(k, inner), nil
}

// atMostOnce marks a call that may take effect. A driver that has already given
// the connection up sends nothing, so its request for a retry is then sound.
func (k *call) atMostOnce() { k.once = k.s.info.RetriesUnsafely && !k.s.broken() }

// run calls the driver under the watchdog's eye.
func (k *call) run(f func() error) error {
	s := k.s
	k.publish()
	if s.enter() {
		s.leave()
		return s.refused()
	}
	return k.result(f())
}

// cleanUp is run for calls that free something in the driver, and so go ahead
// on a session that has been cut off.
func (k *call) cleanUp(f func() error) error {
	k.publish()
	k.s.enter()
	return k.result(f())
}

// result ends the step that err came from.
func (k *call) result(err error) error {
	if cut := k.s.leave(); err != nil {
		return k.failed(err, cut)
	}
	return nil
}

// publish tells the watchdog what bounds the session's next steps.
func (k *call) publish() {
	s := k.s
	s.talked, s.reading = true, nil
	s.mu.Lock()
	s.watched = watched{ctx: k.ctx, tx: k.tx, limit: k.limit, stmt: k.stmt}
	s.hold.adopt(k.scope, s.muted)
	s.mu.Unlock()
}

// failed decides what a driver's error means for the session and the caller. It
// passes the error on untouched unless we caused it or it would repeat a write.
func (k *call) failed(err error, cut bool) error {
	s := k.s
	if err == driver.ErrSkip { //nolint:errorlint // database/sql compares it the same way
		s.traceFresh = k.trace != nil // the Prepare that follows is the same call
		return err
	}
	if k.timedOut() {
		return k.expire()
	}
	if cut {
		return s.whyCut()
	}
	bad := errors.Is(err, driver.ErrBadConn)
	if bad || s.info.Socket != nil && s.broken() {
		switch ended := k.ended(); {
		case errors.Is(ended, context.Canceled):
			s.drop(closedCancelled)
		case ended != nil:
			s.fail(closedTimeout)
		default:
			s.fail(closedBroken)
		}
	}
	if bad && k.once {
		if err := k.ctx.Err(); err != nil {
			return err
		}
		return ErrConnLost
	}
	return err
}

// ended returns the error of the caller's context, or else of its transaction's.
func (k *call) ended() error {
	err := k.ctx.Err()
	if err == nil && k.tx != nil {
		err = k.tx.ctx.Err()
	}
	return err
}

func (k *call) timedOut() bool { return k.limit != never && k.s.pool.now() >= k.limit }

// expire deals with a call that the query timeout has ended.
func (k *call) expire() error {
	s := k.s
	err := fmt.Errorf("sqlkeep: query timeout of %v: %w", k.timeout, context.DeadlineExceeded)
	if k.expired {
		return err
	}
	k.expired = true
	s.pool.queryTimeouts.Add(1)
	if s.tx != nil {
		// SQLite has silently rolled back, and would autocommit what follows.
		s.tx.refusal = fmt.Errorf("sqlkeep: a statement in this transaction timed out: roll it back: %w", context.DeadlineExceeded)
	}
	if s.info.Socket != nil {
		// A late reply or cancel request must not meet the next statement.
		s.fail(closedTimeout)
		s.refusal = driver.ErrBadConn
	}
	return err
}
