// Package queue is where callers wait for a connection, oldest first unless overloaded:
// for a free slot, for a dial, or for the end of an outage.
package queue

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed has database/sql's words for a wait that the DB's Close ends.
var ErrClosed = errors.New("sql: database is closed")

// spareFor is how long a pool without a limit keeps a session that nobody asks for.
const spareFor = time.Minute

// longWait is the part of a caller's time, one in so many, from which its wait may be
// what makes it miss its deadline.
const longWait = 32

// Config is how a Queue reaches its pool. S is a session.
type Config[S comparable] struct {
	// Dial opens a session. It may ignore ctx. ctx has the values of the caller that
	// it is for, while that waits, and deadline is that caller's or zero.
	Dial func(ctx context.Context, deadline time.Time) (S, error)
	// Outage gives the cause of a dial's error if waiting can cure that, or "".
	Outage func(error) string
	// Close ends a session that is no longer a member, or never was. It may block.
	Close func(S)

	// These run under the queue's lock.

	// Join says that a session has become a member.
	Join func(S)
	// Steal takes a member that is idle outside the queue, if there is one.
	Steal func() (S, bool)
	// Shared reports whether others could use a session if the queue closed it.
	Shared func(S) bool
	// Failed says that a dial has failed.
	Failed func()
	// Exhausted says that a waiter is about to run out of time. waiting gives the
	// Request.Goroutine of every waiter, this one included.
	Exhausted func(waiting func() []uintptr)
	// OutageBegan may return a function to call when it ends.
	OutageBegan func(cause string) (ended func())

	ConnectTimeout time.Duration
	// ErrConnectTimeout is the error of a dial that takes that long.
	ErrConnectTimeout error
	// ReconnectWait is how long callers wait out an outage, or 0.
	ReconnectWait time.Duration
}

// A Queue counts the sessions of one pool, and hands out those that it has.
type Queue[S comparable] struct {
	cfg    Config[S]
	wanted atomic.Bool

	waitCount, waitTime atomic.Int64
	idleWaiters         sync.Pool

	probe      chan struct{} // full while the one connection beyond the limit is in use
	probeLogin atomic.Pointer[probeLogin]

	mu       sync.Mutex // before the monitor's and a session's
	max, min int        // max is 0 without a limit
	members  map[S]loan
	spares   []spare[S]   // members that nobody has, the next to go out last
	waiters  list.List    // of *waiter[S], by the time that they asked
	lots     []*waiter[S] // the same, in no order
	random   *rand.Rand
	lastLoss time.Time     // the last deadline that a borrower has missed by its wait
	inTime   time.Time     // when the latest borrower that waited long and met its deadline had asked
	excused  time.Time     // the last missed deadline that has not counted
	longest  time.Duration // that a recent borrower has needed, and met its deadline
	neededAt time.Time     // when that one returned
	timer    *time.Timer
	closed   bool
	dialer[S]
}

// A loan describes a member's borrower if that has waited long, and is zero otherwise.
type loan struct{ asked, lent, deadline time.Time }

type spare[S any] struct {
	session S
	since   time.Time
}

// A Request is one caller's wish for a session.
type Request struct {
	// Asked fixes the caller's place.
	Asked time.Time
	// Timeout, unless 0, ends the wait that long after Asked.
	Timeout time.Duration
	// Fresh asks for a new session rather than an idle one, if a limit has room for it.
	Fresh bool
	// Goroutine is only passed on, to Config.Exhausted.
	Goroutine uintptr
}

// A TimeoutError is the end of a wait by Request.Timeout.
type TimeoutError struct {
	// Dial is the error of the last dial, if that failed.
	Dial error
}

func (*TimeoutError) Error() string { return "sqlkeep: the wait for a connection timed out" }

type result[S any] struct {
	session  S
	own      bool
	err      error
	panicked *panicked
}

// New returns an empty queue without a limit.
func New[S comparable](cfg Config[S]) *Queue[S] {
	q := &Queue[S]{cfg: cfg, members: map[S]loan{}, probe: make(chan struct{}, 1), random: rand.New(rand.NewPCG(1, 1))}
	q.timer = time.AfterFunc(time.Hour, func() { q.update(func() {}) })
	q.timer.Stop()
	return q
}

// update makes a change, and then does whatever follows from it.
func (q *Queue[S]) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	q.advance()
}

// Take waits for a session. own means that it was dialled with ctx's values.
func (q *Queue[S]) Take(ctx context.Context, r Request) (s S, own bool, err error) {
	if err := ctx.Err(); err != nil {
		return s, false, err
	}
	w := q.newWaiter(ctx, r)
	queued := q.enter(w)
	if queued {
		q.waitCount.Add(1)
	}
	var res result[S]
	select {
	case res = <-w.done:
	case <-ctx.Done():
		res = q.leave(w, ctx.Err())
	case <-w.timeout():
		res = q.leave(w, nil)
	}
	q.release(w)
	if queued {
		q.waitTime.Add(int64(time.Since(r.Asked)))
	}
	if res.panicked != nil {
		panic(res.panicked.value) // in the goroutine where the bare driver would have
	}
	return res.session, res.own, res.err
}

// enter gives w its place, and reports whether it has neither a session nor a dial.
func (q *Queue[S]) enter(w *waiter[S]) (queued bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.outage != nil {
		q.newcomers++
	}
	ahead := q.waiters.Back()
	for ahead != nil && waiterAt[S](ahead).Asked.After(w.Asked) {
		ahead = ahead.Prev()
	}
	if ahead == nil {
		w.place = q.waiters.PushFront(w)
	} else {
		w.place = q.waiters.InsertAfter(w, ahead)
	}
	w.lot, q.lots = len(q.lots), append(q.lots, w)
	if w.Fresh && q.max > 0 && q.hasRoom() && q.outage == nil && !q.closed && q.firstWithoutDial() == w {
		q.start(w, false, time.Now())
		w.insistsOn = w.dial
	}
	q.advance()
	return w.place != nil && w.dial == nil
}

// leave ends a wait by the context's error, or by the timeout if that is nil. A
// result that came first stands.
func (q *Queue[S]) leave(w *waiter[S], err error) result[S] {
	q.update(func() {
		if w.place == nil {
			return
		}
		if len(q.members) >= q.max && q.max > 0 && !errors.Is(err, context.Canceled) {
			q.cfg.Exhausted(q.goroutines)
		}
		switch {
		case err == nil:
			err = &TimeoutError{q.failure}
		case q.outage != nil: // the bare driver's error would have come sooner
			err = fmt.Errorf("%w: %w", err, q.failure)
		}
		q.answer(w, result[S]{err: err})
	})
	return <-w.done
}

// answer ends a wait. A dial for the waiter goes on, and serves another.
func (q *Queue[S]) answer(w *waiter[S], r result[S]) {
	q.waiters.Remove(w.place)
	last := len(q.lots) - 1
	q.lots[w.lot], q.lots[last].lot = q.lots[last], w.lot
	w.place, q.lots = nil, slices.Delete(q.lots, last, last+1)
	if w.dial != nil {
		q.disown(w.dial)
	}
	w.done <- r
}

// TakeIdle returns a session that Take would give without a wait or a dial, if there is one.
func (q *Queue[S]) TakeIdle() (s S, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.spares) > 0 {
		return q.popSpare(), true
	}
	if q.max == 0 || q.wantsReturns() {
		return s, false
	}
	s, ok = q.cfg.Steal()
	return s, ok && q.endBorrow(s)
}

func (q *Queue[S]) popSpare() S {
	last := len(q.spares) - 1
	s := q.spares[last].session
	q.spares = slices.Delete(q.spares, last, last+1)
	return s
}

// Wanted reports whether a session that has just gone idle should be Put here. The
// caller must first make it available to Config.Steal, so that a waiter who comes
// in between finds it one way or the other.
func (q *Queue[S]) Wanted() bool { return q.wanted.Load() }

// Put takes a member that its borrower has returned.
func (q *Queue[S]) Put(s S) {
	q.update(func() {
		if q.endBorrow(s) {
			q.place(s)
		}
	})
}

// endBorrow notes whether s came too late for its borrower, and reports whether it is
// a member. A borrower that a later one has overtaken, also after a long wait, may have been
// stuck for reasons of its own. It was if it had s for most of its time, and for longer than
// others need. Or else it must be the only one, since short statements also overtake long
// ones that the wait costs every deadline.
func (q *Queue[S]) endBorrow(s S) (member bool) {
	l, member := q.members[s]
	if l.deadline.IsZero() {
		return member
	}
	q.members[s] = loan{}
	if time.Since(q.neededAt) > l.deadline.Sub(l.asked) {
		q.longest = 0
	}
	switch {
	case time.Until(l.deadline) > 0:
		if l.asked.After(q.inTime) {
			q.inTime = l.asked
		}
		if needed := time.Since(l.lent); needed >= q.longest {
			q.longest, q.neededAt = needed, time.Now()
		}
	case l.asked.Before(q.inTime) && l.deadline.Sub(l.lent) > max(q.longest, l.lent.Sub(l.asked)):
	case l.asked.Before(q.inTime) && l.asked.After(q.excused):
		q.excused = l.deadline
	case l.deadline.After(q.lastLoss):
		q.lastLoss = l.deadline
	}
	return true
}

// lend ends w's wait with a member.
func (q *Queue[S]) lend(s S, w *waiter[S], own bool) {
	if w.hasUsed(longWait) {
		q.members[s] = loan{w.Asked, time.Now(), w.deadline}
	}
	q.answer(w, result[S]{session: s, own: own})
}

// place finds the use for a member that nobody has.
func (q *Queue[S]) place(s S) {
	switch {
	case q.surplus():
		q.dismiss(s)
	case q.serve(s):
	case q.closed || q.max == 0 && q.cfg.Shared(s):
		q.dismiss(s)
	default:
		q.spares = append(q.spares, spare[S]{s, time.Now()})
	}
}

// serve gives s to a waiter, and reports whether there was one.
func (q *Queue[S]) serve(s S) bool {
	for q.takers() > 0 {
		w := q.nextServed()
		for w.insists() {
			w = waiterAt[S](cmp.Or(w.place.Next(), q.waiters.Front()))
		}
		if !q.failIfTooLate(w, w.dial) {
			if q.outage != nil {
				q.outage.progress = time.Now()
			}
			q.lend(s, w, false)
			return true
		}
	}
	return false
}

// takers counts the waiters that any session would do for.
func (q *Queue[S]) takers() int {
	n := q.waiters.Len()
	for _, d := range q.dials {
		if d.owner != nil && d.owner.insists() {
			n--
		}
	}
	return n
}

// overloaded reports whether the oldest waiter has had a long wait, and has seen another
// get a session too late. In strict order each would then get one just as its deadline
// comes, for as long as callers keep coming. Those that give up waiting do not count,
// since leaving that order makes more of them.
func (q *Queue[S]) overloaded() bool {
	w := waiterAt[S](q.waiters.Front())
	return q.lastLoss.After(w.Asked) && w.hasUsed(longWait)
}

// nextServed returns the oldest waiter, or under overload the one that the bare pool would
// serve: any at random under a limit, and otherwise the newest, since nobody would wait.
func (q *Queue[S]) nextServed() *waiter[S] {
	switch {
	case !q.overloaded():
		return waiterAt[S](q.waiters.Front())
	case q.max > 0:
		return q.lots[q.random.IntN(len(q.lots))]
	}
	return waiterAt[S](q.waiters.Back())
}

func (q *Queue[S]) surplus() bool { return q.max > 0 && len(q.members) > q.max }

func (q *Queue[S]) dismiss(s S) {
	delete(q.members, s)
	go q.cfg.Close(s)
}

func (q *Queue[S]) join(s S) {
	q.members[s] = loan{}
	q.cfg.Join(s)
}

// Gone frees the slot of a session that has been closed, or is dead. It may be
// called again, and for one that is no member.
func (q *Queue[S]) Gone(s S) {
	q.update(func() {
		if q.forget(s) {
			// The DB may be closing, which it tells us only afterwards.
			q.notBefore(&q.nextBackground, 50*time.Millisecond)
		}
	})
}

func (q *Queue[S]) forget(s S) (member bool) {
	member = q.endBorrow(s)
	delete(q.members, s)
	q.spares = slices.DeleteFunc(q.spares, func(other spare[S]) bool { return other.session == s })
	return member
}

// Replace gives the slot of a dead session to one from Probe.
func (q *Queue[S]) Replace(dead, fresh S) {
	q.update(func() {
		q.forget(dead)
		q.login = q.probeTook
		if q.hasRoom() {
			q.join(fresh)
			q.place(fresh)
		} else {
			q.dismiss(fresh)
		}
	})
}

// Resize sets the limit on sessions, which is not 0, and the number to keep open.
func (q *Queue[S]) Resize(maxConns, minConns int) {
	q.update(func() { q.max, q.min = maxConns, min(minConns, maxConns) })
}

// Size returns what Resize has set.
func (q *Queue[S]) Size() (maxConns, minConns int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.max, q.min
}

// Waits is how many callers wait now, and how many have found no room for a
// dial, and for how long those have waited.
type Waits struct {
	Now, Count int
	Time       time.Duration
}

// Waits returns those figures.
func (q *Queue[S]) Waits() Waits {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Waits{q.waiters.Len(), int(q.waitCount.Load()), time.Duration(q.waitTime.Load())}
}

func (q *Queue[S]) goroutines() []uintptr {
	goroutines := make([]uintptr, 0, q.waiters.Len())
	for e := q.waiters.Front(); e != nil; e = e.Next() {
		goroutines = append(goroutines, waiterAt[S](e).Goroutine)
	}
	return goroutines
}

// Close ends every wait but those for a caller's own dial, which the bare driver
// would finish, and closes the spare sessions.
func (q *Queue[S]) Close() {
	var spares []spare[S]
	q.update(func() {
		q.closed, q.min, q.outage = true, 0, nil
		for e := q.waiters.Front(); e != nil; {
			w := waiterAt[S](e)
			e = e.Next()
			if w.dial == nil {
				q.answer(w, result[S]{err: ErrClosed})
			}
		}
		spares, q.spares = q.spares, nil
	})
	for _, s := range spares {
		q.cfg.Close(s.session)
	}
}

// advance brings the queue to rest: no waiter could be served, and no dial could
// be started, that is not. It sets the timer for when that may change.
func (q *Queue[S]) advance() {
	for len(q.spares) > 0 && (q.takers() > 0 || q.surplus()) {
		q.place(q.popSpare())
	}
	if q.max > 0 {
		q.collect() // an idle session is better than a new one
	}
	if len(q.dials) == 0 && len(q.spares) == 0 && q.outage == nil && len(q.members) >= q.min && (q.waiters.Len() == 0 || !q.hasRoom()) {
		// Only a caller or a session can change anything, so the clock does not matter.
		if wants := q.wantsReturns(); wants != q.wanted.Load() {
			q.wanted.Store(wants)
		}
		q.recovering = q.recovering && q.waiters.Len() > 0
		q.timer.Stop()
		return
	}

	now := time.Now()
	next := q.startDials(now)
	q.collect()
	q.failOverdue(now)
	q.wanted.Store(q.wantsReturns())
	for q.max == 0 && len(q.spares) > 0 {
		expiry := q.spares[0].since.Add(spareFor)
		if now.Before(expiry) {
			next = earliest(next, expiry)
			break
		}
		q.dismiss(q.spares[0].session)
		q.spares = slices.Delete(q.spares, 0, 1)
	}
	q.timer.Stop()
	if !next.IsZero() {
		q.timer.Reset(next.Sub(now))
	}
}

// wantsReturns is false for a caller that dials as it would on the bare driver.
func (q *Queue[S]) wantsReturns() bool {
	if q.max > 0 || q.outage != nil {
		return q.takers() > 0 || q.surplus()
	}
	return q.waiters.Len() > q.ownedDials
}

// collect takes the sessions that went idle before they were wanted.
func (q *Queue[S]) collect() {
	if !q.wantsReturns() || q.wanted.Swap(true) {
		return
	}
	for q.wantsReturns() {
		s, ok := q.cfg.Steal()
		if !ok {
			return
		}
		if q.endBorrow(s) {
			q.place(s)
		}
	}
	q.wanted.Store(false)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
