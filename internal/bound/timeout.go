// Package bound makes the contexts that a driver gets in place of the caller's.
package bound

import (
	"context"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
)

// A Timeout is the query timeout of one call. A nil one never passes.
type Timeout struct {
	Length time.Duration
	// Counted is for the caller: the timeout has ended a call.
	Counted bool

	clock  *metrics.Clock
	at     time.Duration
	ctx    context.Context // the driver's, once it has one
	cancel context.CancelFunc
}

// NewTimeout returns one that starts now, or nil if ctx's deadline comes first.
func NewTimeout(ctx context.Context, clock *metrics.Clock, length time.Duration) *Timeout {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= length {
		return nil
	}
	return &Timeout{Length: length, clock: clock, at: clock.Now() + length}
}

// Apply returns ctx with the timeout, until Stop.
func (t *Timeout) Apply(ctx context.Context) context.Context {
	if t == nil {
		return ctx
	}
	return t.apply(ctx)
}

func (t *Timeout) apply(ctx context.Context) context.Context {
	t.ctx, t.cancel = context.WithTimeout(ctx, t.at-t.clock.Now())
	return t.ctx
}

// Stop ends the context that Apply gave.
func (t *Timeout) Stop() {
	if t != nil && t.cancel != nil {
		t.cancel()
	}
}

// Then runs interrupt when the timeout passes. It is for a context that the
// driver keeps beyond the call, which cannot have the timeout as its deadline.
func (t *Timeout) Then(interrupt func()) *time.Timer {
	return time.AfterFunc(t.at-t.clock.Now(), interrupt)
}

// End returns when the timeout passes.
func (t *Timeout) End() time.Duration {
	if t == nil {
		return metrics.Never
	}
	return t.at
}

// EndBy brings the end forward to that of an earlier timeout.
func (t *Timeout) EndBy(at time.Duration) {
	if t != nil {
		t.at = min(t.at, at)
	}
}

// Passed reads the clock.
func (t *Timeout) Passed() bool { return t != nil && t.clock.Now() >= t.at }

// Fired is Passed after Apply, at less cost and a moment later. t must not be nil.
func (t *Timeout) Fired() bool { return t.ctx.Err() != nil && t.Passed() }
