package queue

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// maxOrphans is how many late dials go on without a caller, where no limit bounds
	// them.
	maxOrphans = 8
	// With each manyHung dials that have ignored their cancellation, the next ones start
	// at longer intervals. A fixed cap would outlast the fault, since they may never end.
	manyHung = 64
	// leastLimit is the least time for a dial. net.Dialer gives the first of two
	// addresses half of it, which is also the least that it gives any.
	leastLimit = 4 * time.Second
	// pace is the time between two dials for the backlog of an outage.
	pace = 10 * time.Millisecond
	// backgroundPause is the time between two failing dials that nobody waits for.
	backgroundPause = time.Second
)

// dialer is the part of a Queue that knows about dials.
type dialer[S comparable] struct {
	dials      []*dial[S] // under way, oldest first
	ownedDials int        // of those, the ones that a waiter waits for
	hung       int        // cancelled but not returned, since the last success
	successes  uint64
	races      uint          // under a limit, since a probe last logged in
	probeTook  time.Duration // for its login, which may have waited out a pause
	login      time.Duration // how long the last success took
	leastLimit time.Duration // for a dial, by what logins have needed
	failure    error         // of the last dial, if it failed

	lastStart      time.Time
	nextDial       time.Time // the earliest
	nextBackground time.Time // the earliest for which nobody waits
	outage         *outage
	refusal        error // the last error of any outage
	refusedAt      time.Time
	recovering     bool // from an outage, whose backlog is not yet served
	// newcomers counts the callers that came during an outage's last dial. Bare, each
	// would be logging in by now, so that many dials need not keep the pace.
	newcomers int
}

type dial[S comparable] struct {
	started time.Time
	limit   time.Duration
	cancel  context.CancelFunc
	owner   *waiter[S] // nil for an orphan
	adopted bool       // the owner is not the caller whose context it has
	probe   bool       // it is beyond the limit, and holds Queue.probe
	// cancelledAt is Queue.successes plus 1 at the time, or 0.
	cancelledAt uint64
}

type panicked struct{ value any }

var errGoexit = errors.New("sqlkeep: the driver panicked or ended its goroutine while connecting")

// patience is the time after which a dial is late, and nobody else counts on it.
func (q *Queue[S]) patience() time.Duration {
	return min(max(50*time.Millisecond, 2*q.login), 10*time.Second)
}

// retryAfter is the time after which a dial is tried beside others that hang.
func (q *Queue[S]) retryAfter() time.Duration { return max(500*time.Millisecond, 2*q.patience()) }

func (q *Queue[S]) hasRoom() bool {
	dials := len(q.dials)
	if slices.ContainsFunc(q.dials, isProbe) {
		dials--
	}
	return q.max == 0 || len(q.members)+dials < q.max
}

func isProbe[S comparable](d *dial[S]) bool { return d.probe }

func (*Queue[S]) notBefore(t *time.Time, d time.Duration) {
	if at := time.Now().Add(d); at.After(*t) {
		*t = at
	}
}

// startDials starts those that are called for, and returns when to look again.
func (q *Queue[S]) startDials(now time.Time) (next time.Time) {
	next = q.reviewDials(now)
	for {
		w := q.firstWithoutDial()
		if w == nil {
			q.recovering = false
			return earliest(next, q.dialInBackground(now))
		}
		if i := slices.IndexFunc(q.dials, func(d *dial[S]) bool { return d.owner == nil && !q.isLate(d, now) }); i >= 0 {
			q.dials[i].adopted = true
			q.own(q.dials[i], w)
			next = earliest(next, q.dials[i].started.Add(q.patience()))
			continue
		}
		at, room, prober := q.nextDial, q.hasRoom(), q.prober()
		// A server that has stopped refusing, and is slow instead, is dialled as it is bare.
		refusing := q.outage != nil && (prober == nil || now.Sub(prober.started) < q.retryAfter())
		unpaced := !refusing && q.newcomers > 0
		if unpaced {
			at = now
		}
		switch {
		case !room && len(q.dials) == 0:
			return next
		case !room || prober != nil && !unpaced || q.hung+len(q.dials)-q.ownedDials > q.waiters.Len():
			// A later dial that succeeds shows the earlier ones to be hung.
			at = q.lastStart.Add(q.retryAfter() * time.Duration(1+q.hung/manyHung))
		}
		if now.Before(at) {
			return earliest(next, at)
		}
		if !room && !q.takeProbe() {
			return earliest(next, now.Add(q.patience()))
		}
		q.start(w, !room, now)
		if unpaced {
			q.newcomers--
		} else if q.recovering {
			q.nextDial = now.Add(pace)
		}
	}
}

func (q *Queue[S]) isLate(d *dial[S], now time.Time) bool { return now.Sub(d.started) >= q.patience() }

// reviewDials frees the waiters of adopted dials that are late, and cancels the
// orphans that are too many.
func (q *Queue[S]) reviewDials(now time.Time) (next time.Time) {
	var excess []*dial[S]
	orphans := 0
	for _, d := range q.dials {
		switch late := q.isLate(d, now); {
		case d.owner != nil && !d.adopted:
		case q.closed:
			if d.owner == nil {
				excess = append(excess, d)
			}
		case !late:
			next = earliest(next, d.started.Add(q.patience()))
		default:
			q.disown(d)
			orphans++
			if q.max == 0 && orphans > maxOrphans {
				excess = append(excess, d)
			}
		}
	}
	for _, d := range excess {
		q.cancel(d)
	}
	return next
}

func (q *Queue[S]) firstWithoutDial() *waiter[S] {
	if q.waiters.Len() == q.ownedDials {
		return nil
	}
	e, next := q.waiters.Front(), (*list.Element).Next
	if q.overloaded() { // the newest has most time for a login
		e, next = q.waiters.Back(), (*list.Element).Prev
	}
	for waiterAt[S](e).dial != nil {
		e = next(e)
	}
	return waiterAt[S](e)
}

// dialInBackground opens one session at a time, for the minimum or to learn that
// an outage is over.
func (q *Queue[S]) dialInBackground(now time.Time) (next time.Time) {
	if q.outage != nil && q.waiters.Len() == 0 && (now.Sub(q.outage.asked) > spareFor && q.min == 0 || !q.hasRoom() && len(q.dials) == 0) {
		q.outage = nil // nobody cares any more
	}
	if q.closed || len(q.dials) > 0 || !q.hasRoom() || q.outage == nil && len(q.members) >= q.min {
		return next
	}
	if now.Before(q.nextBackground) {
		return q.nextBackground
	}
	q.start(nil, false, now)
	return next
}

// takeProbe gets the right to one connection beyond the limit, from an earlier
// dial if need be.
func (q *Queue[S]) takeProbe() bool {
	if i := slices.IndexFunc(q.dials, isProbe); i >= 0 {
		q.cancel(q.dials[i])
	}
	select {
	case q.probe <- struct{}{}:
		return true
	default:
		return false
	}
}

func (q *Queue[S]) own(d *dial[S], w *waiter[S]) {
	d.owner, w.dial = w, d
	q.ownedDials++
}

func (q *Queue[S]) disown(d *dial[S]) {
	if d.owner != nil {
		d.owner.dial, d.owner = nil, nil
		q.ownedDials--
	}
}

// start dials for w, or in the background if that is nil.
func (q *Queue[S]) start(w *waiter[S], probe bool, now time.Time) {
	d, values, deadline := &dial[S]{started: now, probe: probe}, &callerValues{}, time.Time{}
	if w != nil {
		if w.values == nil {
			w.values = &callerValues{ctx: w.ctx}
		}
		values, deadline = w.values, w.deadline
		q.own(d, w)
	}
	q.dials, q.lastStart = append(q.dials, d), now
	if q.prober() == d {
		q.newcomers = 0
	}
	// The deadline lets net.Dialer move on from an address that is silent. It is the
	// caller's, as on the bare driver, unless that leaves no time for a login.
	d.limit = q.cfg.ConnectTimeout
	if !deadline.IsZero() {
		d.limit = min(d.limit, max(deadline.Sub(now), q.leastLimit, leastLimit))
	}
	ctx, cancel := context.WithTimeout(values, d.limit)
	// This also ends the wait for a driver that ignores its context.
	stop := context.AfterFunc(ctx, func() { q.update(func() { q.timeOut(d) }) })
	d.cancel = func() { stop(); cancel() }
	q.dial(ctx, deadline, func(r result[S]) { q.update(func() { q.finish(d, r) }) })
}

// dial calls Config.Dial in a goroutine, and gives done the result.
func (q *Queue[S]) dial(ctx context.Context, deadline time.Time, done func(result[S])) {
	go func() {
		r := result[S]{err: errGoexit}
		defer func() {
			if value := recover(); value != nil {
				r.panicked = &panicked{value}
			}
			done(r)
		}()
		r.session, r.err = q.cfg.Dial(ctx, deadline)
	}()
}

// remove takes d off the list, and reports whether it was there.
func (q *Queue[S]) remove(d *dial[S]) bool {
	i := slices.Index(q.dials, d)
	if i < 0 {
		return false
	}
	q.dials = slices.Delete(q.dials, i, i+1)
	d.cancel()
	if d.probe {
		<-q.probe
	}
	q.disown(d)
	return true
}

// cancel gives d up. If it succeeds after all, its session is closed.
func (q *Queue[S]) cancel(d *dial[S]) bool {
	if !q.remove(d) {
		return false
	}
	d.cancelledAt = q.successes + 1
	q.hung++
	return true
}

func (q *Queue[S]) timeOut(d *dial[S]) {
	w, err := d.owner, context.DeadlineExceeded
	if !q.cancel(d) {
		return
	}
	if d.limit == q.cfg.ConnectTimeout {
		err = q.cfg.ErrConnectTimeout
	} else {
		q.leastLimit = max(q.leastLimit, 2*d.limit) // logins may simply take longer
	}
	q.failed(d, w, result[S]{err: err}, "")
}

func (q *Queue[S]) finish(d *dial[S], r result[S]) {
	if r.err != nil && time.Since(d.started) >= d.limit {
		q.timeOut(d)
	}
	w := d.owner
	switch {
	case q.remove(d) && r.err == nil:
		q.succeeded(d, w, r.session)
	case d.cancelledAt == 0:
		q.failed(d, w, r, q.cfg.Outage(r.err))
	default:
		if d.cancelledAt == q.successes+1 {
			q.hung--
		}
		if r.err == nil {
			q.login = max(q.login, time.Since(d.started)) // it was slow and not hung, so be more patient
			q.dismiss(r.session)
		}
	}
}

func (q *Queue[S]) succeeded(d *dial[S], w *waiter[S], s S) {
	for _, older := range slices.Clone(q.dials) {
		if older.owner == nil && d.started.Sub(older.started) >= q.retryAfter() {
			q.cancel(older)
		}
	}
	if !q.hasRoom() && len(q.dials) > 0 && len(q.members) < q.max {
		q.cancel(q.dials[0]) // d was the probe, and takes the slot of a dial that it has beaten
	}
	q.login, q.failure, q.hung = time.Since(d.started), nil, 0
	q.leastLimit = q.login * 3 / 2
	q.successes++
	q.endOutage()

	switch {
	case !q.hasRoom():
		q.dismiss(s)
	case w != nil && !q.failIfTooLate(w, d):
		q.join(s)
		q.lend(s, w, !d.adopted)
	case q.max == 0 && q.waiters.Len() == 0 && len(q.spares) > 0:
		q.dismiss(s) // database/sql's own limit does not count spares, so one is enough
	default:
		q.join(s)
		q.place(s)
		if len(q.spares) > 1 {
			// The last one used goes out first, as one-connection programs expect.
			newest := q.spares[len(q.spares)-1]
			q.spares = slices.Insert(q.spares[:len(q.spares)-1], 0, newest)
		}
	}
}

func (q *Queue[S]) failed(d *dial[S], w *waiter[S], r result[S], cause string) {
	q.cfg.Failed()
	q.failure = r.err
	q.notBefore(&q.nextBackground, backgroundPause)
	if cause != "" && q.successes > 0 && q.cfg.ReconnectWait > 0 && !q.closed {
		q.noteOutage(d, cause)
		return
	}
	q.outage = nil
	if w != nil && !d.adopted {
		q.answer(w, r)
	}
}

// Login returns how long the last successful dial took.
func (q *Queue[S]) Login() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.login
}
