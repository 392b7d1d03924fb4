package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/queue"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// request describes the caller's wish for a session.
func (c *conn) request(ctx context.Context, r *session.Request) {
	p := c.pool
	now := p.clock.Now() // first, since the processor would wait for the walk to end
	stack, goroutine := p.sites.Capture()
	sc := scopeOf(ctx)
	last, tags, threshold := stack, sc.holderTags(), session.Resolve(sc.leakThreshold, p.leakThreshold)
	if stack.Doing.Has(callsite.Conn) {
		last = nil
	}
	if c.hasOuterWrapper {
		threshold = never
	}
	h := &r.Hold
	c.borrowScope, r.Ctx, r.Handle, r.Asked = sc, ctx, &c.handle, now
	h.Since, h.Stack, h.Last, h.Goroutine, h.Tags, h.Threshold = now, stack, last, goroutine, tags, threshold
	if p.retries.pending.Load() {
		p.retries.resume(r)
	}
}

// borrow validates the handle's session, and starts the loan. If that is gone, closed or
// retired, it takes an idle one. With replace set, it waits for another whatever was wrong.
// Failing that, the error is driver.ErrBadConn.
//
// If the caller runs out of time during a check, the check goes on and the handle
// keeps the session.
func (c *conn) borrow(r *session.Request, replace bool) error {
	for failures := r.Failures; ; {
		if c.s != nil {
			check, err := c.s.Borrow(r)
			switch {
			case err != nil:
				_ = c.discard()
			case check == nil:
				c.begin(r)
				return nil
			default:
				if err := c.await(r, check); err != nil {
					return err
				}
				r.After, r.Hold.Since = check, c.pool.clock.Now()
				continue
			}
		}
		if c.tied || !replace && r.Failures > failures { // the idle ones may all be as bad
			return driver.ErrBadConn
		}
		if replace {
			if err := c.take(r); err != nil {
				return err
			}
		} else if s, ok := c.pool.queue.TakeIdle(); ok {
			c.attach(r, s, false)
		} else {
			return driver.ErrBadConn
		}
		if c.unchecked && c.checker != nil { // the connector has switched to another driver
			c.passOn()
			return driver.ErrBadConn
		}
	}
}

// begin starts the loan of a session that has been lent for r.
func (c *conn) begin(r *session.Request) {
	doing := r.Hold.Stack.Doing
	c.lent, c.isConn, c.ownerless = true, doing.Has(callsite.Conn), doing.Ownerless()
	if !c.isConn { // the call that follows comes from the same line
		c.next, c.nextStart, c.borrowCtx = r.Hold.Stack, r.Hold.Since, r.Ctx
	}
}

// take waits in the queue for a session.
func (c *conn) take(r *session.Request) error {
	p := c.pool
	s, own, err := p.queue.Take(r.Ctx, queue.Request{
		Asked: p.clock.Time(r.Asked), Timeout: p.acquireTimeout(), Goroutine: r.Hold.Goroutine,
		Fresh: needsFresh(r),
	})
	if err == nil {
		c.attach(r, s, own)
	} else if timeout, ok := errors.AsType[*queue.TimeoutError](err); ok {
		err = p.timedOut(r, timeout.Dial)
	}
	return err
}

// attach gives the handle a session from the queue. Unless that was dialled with
// the caller's context, the driver's ResetSession must see that.
func (c *conn) attach(r *session.Request, s *session.Session, own bool) {
	s.Attach(&c.handle)
	c.s, c.checker = s, s.Driver.Checker
	r.Own, r.Reset, r.After, r.Hold.Since = own, !own, nil, c.pool.clock.Now()
}

// await waits for a check, within the caller's deadline and the acquire timeout.
func (c *conn) await(r *session.Request, check *session.Check) error {
	p, giveUpAt := c.pool, never
	if timeout := p.acquireTimeout(); timeout > 0 {
		giveUpAt = r.Asked + timeout
	}
	if p.prober.Await(r.Ctx, giveUpAt, c.s, check) {
		return nil
	}
	if err := r.Ctx.Err(); err != nil {
		return err
	}
	return p.timedOut(r, nil)
}

// putDown leaves the session idle behind a handle that has not borrowed it, and
// reports whether there is one that can be lent.
func (c *conn) putDown() bool { return c.s != nil && c.s.StopWaiting(&c.handle) }

// passOn gives a session that is not borrowed to the queue.
func (c *conn) passOn() {
	switch s := c.s; {
	case s == nil:
	case s.Doomed():
		_ = c.discard()
	case s.Detach(&c.handle):
		c.pool.queue.Put(s)
	}
	c.s = nil
}

// discard closes a session that is not borrowed, unless a waiter has taken it.
func (c *conn) discard() error {
	s := c.s
	c.s = nil
	if s == nil || !s.Detach(&c.handle) {
		return nil
	}
	return s.Close(session.Unused)
}
