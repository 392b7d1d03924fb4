package sqlkeep

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/bound"
	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

type tx struct {
	c         *conn
	inner     driver.Tx
	ctx       context.Context // as given to BeginTx
	scope     *scope          // for statements whose context has none
	refusal   error           // set once a statement has timed out
	driverCtx bound.TxContext
}

func begin(k *call, opts driver.TxOptions) (driver.Tx, error) {
	if err := k.enter(); err != nil {
		return nil, err
	}
	t := &tx{c: k.c, ctx: k.ctx, scope: k.scope}
	ctx := t.driverCtx.Follow(k.ctx, k.timeout != nil)
	if k.timeout != nil {
		defer k.timeout.Then(t.driverCtx.TimeOut).Stop()
	}
	trip := k.startTrip()
	inner, err := k.s.Driver.Calls.Beginner.BeginTx(ctx, opts)
	if err = k.result(err, session.Opened); err != nil {
		t.driverCtx.Stop()
		return nil, err
	}
	k.endTrip(trip)
	t.inner, k.c.tx, k.c.borrowCtx = inner, t, nil
	return t, nil
}

func (t *tx) Commit() error {
	c := t.c
	var k call
	k.init(context.Background(), c, t.scope)
	k.locate()
	k.buffered = true
	refusal := cmp.Or(t.refusal, c.refused())
	if refusal == nil && !t.driverCtx.BeginCommit() {
		refusal = t.ctx.Err()
	}
	if refusal == nil {
		refusal = k.send()
	}
	if refusal != nil {
		_ = t.Rollback()
		return k.ended(refusal)
	}

	defer t.end()
	if k.timeout != nil {
		defer k.timeout.Then(t.driverCtx.TimeOut).Stop()
	}
	cause := t.inner.Commit()
	err := k.result(cause, 0)
	k.record()
	switch {
	case err == nil || k.s.Traits.Embedded:
	case k.timeout != nil && k.timeout.Counted:
		return outcomeUnknown(err, cause)
	case k.s.Traits.HasLink && !k.s.Doomed(): // the server has answered
	case pastDeadline(t.ctx):
		return outcomeUnknown(context.DeadlineExceeded, cause)
	case t.ctx.Err() != nil && (k.s.Activity().CutOff() || t.driverCtx.Err() != nil):
		return outcomeUnknown(t.ctx.Err(), cause)
	}
	return err
}

// outcomeUnknown is the error of a commit that ran out of time. It keeps the
// driver's own, unless that asks for a retry.
func outcomeUnknown(timeout, cause error) error {
	if cause == nil || errors.Is(cause, driver.ErrBadConn) {
		return fmt.Errorf("%w: %w", ErrConnLost, timeout)
	}
	return fmt.Errorf("%w: %w: %w", ErrConnLost, timeout, cause)
}

func (t *tx) Rollback() error {
	defer t.end()
	c, s := t.c, t.c.s
	refusal := c.refused()
	var k call
	k.init(context.Background(), c, t.scope)
	if k.timeout != nil {
		defer k.timeout.Then(t.driverCtx.TimeOut).Stop()
	}
	// database/sql rolls back by itself when the context ends. Only the Close of a
	// sql.Conn waits for that.
	abandoned := t.ctx.Err() != nil && c.pool.sites.Doing().Has(callsite.Abandon)
	k.unattended = abandoned && !c.isConn
	err := k.cleanUp(t.inner.Rollback)
	if err == nil {
		s.KnowsStatus()
	}

	// database/sql discards such a driver's connection after a cancelled
	// transaction, but sees only our methods.
	if t.ctx.Err() != nil && !s.Driver.HasHooks() && (err != nil || abandoned && !s.Traits.Embedded) {
		s.Doom(session.Cancelled)
		// Only this ends a sql.Conn, and nobody sees the error of its own rollback.
		c.refusal = driver.ErrBadConn
		if abandoned && c.isConn {
			return driver.ErrBadConn
		}
	}
	switch {
	case errors.Is(refusal, ErrReclaimed):
		return refusal
	case t.refusal != nil && s.Traits.HasLink && s.Doomed():
		return nil // the session is being closed, and the server rolls back
	}
	return err
}

func (t *tx) end() {
	t.driverCtx.Stop()
	t.c.tx = nil
	t.c.s.Count(session.Closed)
}

func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}
