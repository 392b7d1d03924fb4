package sqlkeep

import (
	"context"
	"sync/atomic"
	"time"
)

// A resetContext is the borrower's context with the validation timeout, for the
// ResetSession of a driver that has no socket for the watchdog to close. Most
// such drivers never look at it, and then it needs no timer and serves again.
type resetContext struct {
	s     *session
	timed atomic.Pointer[timedContext]
}

type timedContext struct {
	context.Context
	borrower context.Context
	cancel   context.CancelFunc
}

// doBounded is do under a resetContext.
func (s *session) doBounded(j job) closeReason {
	if s.resetCtx == nil {
		s.resetCtx = &resetContext{s: s}
	}
	why := s.do(s.resetCtx, j)
	if t := s.resetCtx.timed.Load(); t != nil {
		defer t.cancel()
		s.resetCtx = nil
		if t.Err() != nil && t.borrower.Err() == nil {
			return closedValidation
		}
	}
	return why
}

func (c *resetContext) start() context.Context {
	if t := c.timed.Load(); t != nil {
		return t
	}
	c.s.mu.Lock()
	t, limit := &timedContext{borrower: c.s.watched.ctx}, c.s.watched.limit
	c.s.mu.Unlock()
	if t.borrower == nil { // the driver has kept the context past the borrow
		return context.Background()
	}
	if t.Context, t.cancel = context.WithTimeout(t.borrower, limit-c.s.pool.now()); !c.timed.CompareAndSwap(nil, t) {
		t.cancel()
	}
	return c.timed.Load()
}

func (c *resetContext) Deadline() (time.Time, bool) { return c.start().Deadline() }
func (c *resetContext) Done() <-chan struct{}       { return c.start().Done() }
func (c *resetContext) Err() error                  { return c.start().Err() }
func (c *resetContext) Value(key any) any           { return c.start().Value(key) }
