package queue

import (
	"container/list"
	"context"
	"time"
)

// A waiter is a caller in Take.
type waiter[S comparable] struct {
	Request
	ctx       context.Context
	deadline  time.Time
	values    *callerValues // once it has had a dial
	place     *list.Element // nil once the result is on its way
	lot       int           // its index in Queue.lots
	dial      *dial[S]      // that is under way for it, or nil
	insistsOn *dial[S]      // while that is its dial, it takes no other session

	// These serve one caller after another.
	done  chan result[S]
	timer *time.Timer // nil until one has needed it
}

func waiterAt[S comparable](e *list.Element) *waiter[S] { return e.Value.(*waiter[S]) }

func (w *waiter[S]) insists() bool { return w.dial != nil && w.dial == w.insistsOn }

// hasUsed reports whether w has waited for one part in n of the time to its deadline.
func (w *waiter[S]) hasUsed(n time.Duration) bool {
	return !w.deadline.IsZero() && time.Since(w.Asked) > w.deadline.Sub(w.Asked)/n
}

// inBubble reports whether the caller runs under testing/synctest, whose channels
// and timers nobody else may use. Only real times have a monotonic reading.
func (r Request) inBubble() bool { return r.Asked == r.Asked.Round(0) } //nolint:staticcheck // Equal ignores that reading

func (q *Queue[S]) newWaiter(ctx context.Context, r Request) (w *waiter[S]) {
	if !r.inBubble() {
		w, _ = q.idleWaiters.Get().(*waiter[S])
	}
	if w == nil {
		w = &waiter[S]{done: make(chan result[S], 1)}
	}
	w.Request, w.ctx = r, ctx
	w.deadline, _ = ctx.Deadline()
	return w
}

// timeout returns the channel for Request.Timeout, or nil if the wait needs none.
func (w *waiter[S]) timeout() <-chan time.Time {
	if w.Timeout == 0 || len(w.done) > 0 {
		return nil
	}
	if left := w.Timeout - time.Since(w.Asked); w.timer == nil {
		w.timer = time.NewTimer(left)
	} else {
		w.timer.Reset(left)
	}
	return w.timer.C
}

// release follows the receipt of w's result.
func (q *Queue[S]) release(w *waiter[S]) {
	if w.values != nil {
		w.values.end()
	}
	// Under GODEBUG=asynctimerchan=1, a timer that has fired may yet deliver.
	if w.timer != nil && !w.timer.Stop() {
		w.timer = nil
	}
	if w.ctx, w.values, w.insistsOn = nil, nil, nil; !w.inBubble() {
		q.idleWaiters.Put(w)
	}
}
