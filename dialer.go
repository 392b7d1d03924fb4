package sqlkeep

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// connectGrace lets a driver that heeds its context give its own error.
	connectGrace = 50 * time.Millisecond
	admitPoll    = 5 * time.Millisecond

	// Past these numbers of connects with no success among them, a pool tries one
	// more at a time, with pauses that double from firstPause to longestPause. A
	// cap with no way out would outlast the fault, since they may never end.
	maxAbandoned  = 8
	maxUnfinished = 32 // for a driver that ignores its context
	firstPause    = time.Second
	longestPause  = 30 * time.Second
)

// A dialer runs connects that it may have to abandon, and limits how many of
// those pile up.
type dialer struct {
	// handoff takes a session that its own caller no longer waits for to one that
	// is still connecting.
	handoff chan *session

	mu       sync.Mutex
	streak   *streak
	detached int
}

// A streak is the connects begun since the last success.
type streak struct {
	unfinished, abandoned int
	pause                 time.Duration
	nextTry               time.Time
}

// An attempt is one connect.
type attempt struct {
	open   func() (*session, error)
	cancel context.CancelFunc // of open's context; run sees to it
	deaf   bool               // open ignores its context

	// When patience runs out, up to maxDetached attempts go on without their
	// callers. late gets the outcome, unless another caller takes the session.
	patience    time.Duration
	maxDetached int
	late        func(*session, error)
}

type dialResult struct {
	s        *session
	err      error
	panicked any
}

var (
	errGoexit        = errors.New("sqlkeep: the driver ended its goroutine while connecting")
	errOutOfPatience = errors.New("sqlkeep: stopped waiting")
)

// run makes the attempt, and waits for it until ctx ends or its patience does.
func (d *dialer) run(ctx context.Context, a attempt) (*session, error) {
	impatient, poll := time.NewTimer(a.patience), time.NewTicker(admitPoll)
	defer impatient.Stop()
	defer poll.Stop()
	var f *flight
	defer func() {
		if a.cancel(); f != nil {
			d.abandon(f)
		}
	}()

	for {
		var done chan dialResult
		if f == nil {
			f = d.start(a)
		}
		if f != nil {
			done = f.done
			poll.Stop()
		}
		select {
		case <-poll.C:
		case r := <-done:
			f = nil
			return r.outcome()
		case s := <-d.handoff:
			return s, nil
		case <-impatient.C:
			if f != nil && d.detach(ctx, f, a) {
				f, a.cancel = nil, func() {}
			}
			return nil, errOutOfPatience
		case <-ctx.Done():
			if r, ok := f.within(connectGrace); ok {
				f = nil
				return r.outcome()
			}
			return nil, ctx.Err()
		}
	}
}

func (r dialResult) outcome() (*session, error) {
	if r.panicked != nil {
		panic(r.panicked) // in the goroutine where the bare driver would have
	}
	return r.s, r.err
}

// A flight is an attempt under way.
type flight struct {
	streak *streak
	done   chan dialResult
}

// start returns nil if the attempt must wait.
func (d *dialer) start(a attempt) *flight {
	st := d.admit(a.deaf)
	if st == nil {
		return nil
	}
	f := &flight{st, make(chan dialResult, 1)}
	go func() {
		r := dialResult{err: errGoexit}
		defer func() {
			r.panicked = recover()
			d.finish(st, r.err == nil)
			f.done <- r
		}()
		r.s, r.err = a.open()
	}()
	return f
}

func (f *flight) within(d time.Duration) (r dialResult, ok bool) {
	if f != nil {
		select {
		case r, ok = <-f.done:
		case <-time.After(d):
		}
	}
	return r, ok
}

// admit returns the streak that a new connect joins, or nil if it must wait.
func (d *dialer) admit(deaf bool) *streak {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.streak == nil {
		d.streak = &streak{pause: firstPause}
	}
	st := d.streak
	if st.abandoned >= maxAbandoned || deaf && st.unfinished >= maxUnfinished {
		if time.Now().Before(st.nextTry) {
			return nil
		}
		st.nextTry, st.pause = time.Now().Add(st.pause), min(2*st.pause, longestPause)
	}
	st.unfinished++
	return st
}

func (d *dialer) finish(st *streak, success bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if st.unfinished--; success {
		d.streak = nil
	}
}

// add changes one of the dialer's counts, and returns the result.
func (d *dialer) add(count *int, n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	*count += n
	return *count
}

// abandon closes the session if it arrives after all.
func (d *dialer) abandon(f *flight) {
	d.add(&f.streak.abandoned, 1)
	go func() {
		defer d.add(&f.streak.abandoned, -1)
		if r := <-f.done; r.s != nil {
			_ = r.s.closeInner()
		}
	}()
}

// detach lets f go on, if there is room for that.
func (d *dialer) detach(ctx context.Context, f *flight, a attempt) bool {
	if d.add(&d.detached, 1) > a.maxDetached {
		d.add(&d.detached, -1)
		return false
	}
	go func() {
		defer d.add(&d.detached, -1)
		defer a.cancel()
		var r dialResult
		select {
		case r = <-f.done:
		case <-ctx.Done():
			d.abandon(f)
			r.err = ctx.Err()
		}
		if r.s != nil {
			select {
			case d.handoff <- r.s:
				return
			default:
			}
		}
		a.late(r.s, r.err)
	}()
	return true
}
