package sqlkeep

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"
)

// A timeout is the query timeout of one call. A nil one never passes.
type timeout struct {
	pool    *pool
	length  time.Duration
	at      time.Duration
	ctx     context.Context // the driver's, once it has one
	cancel  context.CancelFunc
	expired bool // it has ended the call
}

func newTimeout(ctx context.Context, p *pool, length time.Duration) *timeout {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= length {
		return nil
	}
	return &timeout{pool: p, length: length, at: p.now() + length}
}

// bounded returns the caller's context with the timeout, until stop.
func (k *call) bounded() context.Context {
	t := k.timeout
	if t == nil {
		return k.ctx
	}
	t.ctx, t.cancel = context.WithTimeout(k.ctx, t.at-t.pool.now())
	return t.ctx
}

func (t *timeout) stop() {
	if t != nil && t.cancel != nil {
		t.cancel()
	}
}

// then runs interrupt when the timeout passes. It is for a context that the
// driver keeps beyond the call, which cannot have the timeout as its deadline.
func (t *timeout) then(interrupt func()) *time.Timer {
	return time.AfterFunc(t.at-t.pool.now(), interrupt)
}

func (t *timeout) end() time.Duration {
	if t == nil {
		return never
	}
	return t.at
}

func (t *timeout) passed() bool { return t != nil && t.pool.now() >= t.at }

// expire deals with a call that the query timeout has ended.
func (k *call) expire(gone bool) error {
	s := k.s
	err := fmt.Errorf("sqlkeep: query timeout of %v: %w", k.timeout.length, context.DeadlineExceeded)
	if k.timeout.expired {
		return err
	}
	k.timeout.expired = true
	s.pool.queryTimeouts.Add(1)
	s.refuseRestOfTx()
	if gone || s.info.Socket != nil {
		// A late reply or cancel request must not meet the next statement.
		s.fail(closedTimeout)
		s.refusal = driver.ErrBadConn
	}
	return err
}

// refuseRestOfTx follows an interrupted statement. SQLite has then silently
// rolled back, and would autocommit what follows.
func (s *session) refuseRestOfTx() {
	if s.tx != nil {
		s.tx.refusal = fmt.Errorf("sqlkeep: a statement in this transaction timed out: roll it back: %w", context.DeadlineExceeded)
	}
}
