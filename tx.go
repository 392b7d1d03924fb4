package sqlkeep

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

const (
	txOpen int32 = iota
	txInterrupted
	txCommitting
)

type tx struct {
	s       *session
	inner   driver.Tx
	ctx     context.Context // as given to BeginTx
	scope   *scope          // for statements whose context has none
	refusal error           // set once a statement has timed out

	state     atomic.Int32
	interrupt context.CancelCauseFunc // ends the driver's context, if it can end
	unfollow  func() bool
}

// A txContext is what the driver gets in place of BeginTx's context. lib/pq and
// pgx apply that one to the commit, where a cancellation must not reach.
type txContext struct {
	context.Context
	caller context.Context
}

func (c *txContext) Deadline() (time.Time, bool) { return c.caller.Deadline() }
func (c *txContext) Err() error                  { return context.Cause(c.Context) }

func begin(k *call, opts driver.TxOptions) (driver.Tx, error) {
	if err := k.enter(); err != nil {
		return nil, err
	}
	s := k.s
	t := &tx{s: s, ctx: k.ctx, scope: k.scope}
	ctx := k.ctx
	if cancellable := ctx.Done() != nil; cancellable || k.timeout != nil {
		ctx, t.interrupt = context.WithCancelCause(context.WithoutCancel(ctx))
		ctx = &txContext{Context: ctx, caller: k.ctx}
		if cancellable {
			t.unfollow = context.AfterFunc(k.ctx, t.follow)
		}
	}
	if k.timeout != nil {
		defer k.timeout.then(t.timeOut).Stop()
	}
	inner, err := s.calls.Beginner.BeginTx(ctx, opts)
	if err = k.result(err, oneOpen); err != nil {
		t.stopFollowing()
		return nil, err
	}
	t.inner, s.tx = inner, t
	return t, nil
}

// follow passes the end of the caller's context on to the driver.
func (t *tx) follow() {
	err := t.ctx.Err()
	if t.state.CompareAndSwap(txOpen, txInterrupted) || errors.Is(err, context.DeadlineExceeded) {
		t.interrupt(err)
	}
}

func (t *tx) stopFollowing() {
	if t.unfollow != nil {
		t.unfollow()
	}
}

func (t *tx) timeOut() {
	if t.interrupt != nil {
		t.interrupt(context.DeadlineExceeded)
	}
}

func (t *tx) Commit() error {
	s := t.s
	var k call
	k.init(context.Background(), s, t.scope)
	refusal := cmp.Or(t.refusal, s.refused())
	if refusal == nil && !t.state.CompareAndSwap(txOpen, txCommitting) {
		refusal = t.ctx.Err()
	}
	if refusal == nil {
		refusal = k.send()
	}
	if refusal != nil {
		_ = t.Rollback()
		return refusal
	}

	defer t.end()
	if k.timeout != nil {
		defer k.timeout.then(t.timeOut).Stop()
	}
	cause := t.inner.Commit()
	err := k.result(cause, 0)
	switch {
	case err == nil || s.info.Embedded:
	case k.timeout != nil && k.timeout.expired:
		return outcomeUnknown(err, cause)
	case pastDeadline(t.ctx) && (s.info.Socket == nil || s.dropped()):
		return outcomeUnknown(context.DeadlineExceeded, cause)
	}
	return err
}

// outcomeUnknown is the error of a commit that ran out of time. It keeps the
// driver's own, unless that asks for a retry.
func outcomeUnknown(timeout, cause error) error {
	if errors.Is(cause, driver.ErrBadConn) {
		return fmt.Errorf("%w: %w", ErrConnLost, timeout)
	}
	return fmt.Errorf("%w: %w: %w", ErrConnLost, timeout, cause)
}

func (t *tx) Rollback() error {
	defer t.end()
	s := t.s
	refusal, timedOut := s.refused(), t.refusal != nil
	var k call
	k.init(context.Background(), s, t.scope)
	if k.timeout != nil {
		defer k.timeout.then(t.timeOut).Stop()
	}
	err := k.cleanUp(t.inner.Rollback)

	// database/sql discards such a driver's connection after a cancelled
	// transaction, but sees only our methods.
	if t.ctx.Err() != nil && (s.resetter == nil || s.validator == nil) && (err != nil || !s.info.Embedded) {
		s.drop(closedCancelled)
		s.refusal = driver.ErrBadConn
		// Only this ends a sql.Conn, and nobody sees the error of its own rollback.
		if s.pool.resolver.Capture(&s.scratch, 1); s.scratch.Doing&stack.Abandon != 0 && s.trace.Doing&stack.Conn != 0 {
			return driver.ErrBadConn
		}
	}
	switch {
	case errors.Is(refusal, ErrReclaimed):
		return refusal
	case timedOut && s.info.Socket != nil:
		return nil // the session is being closed, and the server rolls back
	}
	return err
}

func (t *tx) end() {
	t.stopFollowing()
	t.s.tx = nil
	t.s.step.Add(oneClosed)
}

func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}
