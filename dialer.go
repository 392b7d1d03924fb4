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
	mu     sync.Mutex
	streak *streak
}

// A streak is the connects begun since the last success.
type streak struct {
	unfinished, abandoned int
	pause                 time.Duration
	nextTry               time.Time
}

// An attempt is one connect.
type attempt struct {
	open func() (*session, error)
	// late gets the session, or nil, of a connect that nobody waits for any more.
	late     func(*session)
	patience time.Duration
	deaf     bool // open ignores its context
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
	impatient := time.NewTimer(a.patience)
	defer impatient.Stop()
	st := d.admit(a.deaf)
	for ; st == nil; st = d.admit(a.deaf) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-impatient.C:
			a.late(nil)
			return nil, errOutOfPatience
		case <-time.After(admitPoll):
		}
	}

	done := make(chan dialResult, 1)
	go func() {
		r := dialResult{err: errGoexit}
		defer func() {
			r.panicked = recover()
			d.finish(st, r.err == nil)
			done <- r
		}()
		r.s, r.err = a.open()
	}()

	var r dialResult
	select {
	case r = <-done:
	case <-impatient.C:
		d.abandon(st, done, a.late)
		return nil, errOutOfPatience
	case <-ctx.Done():
		select {
		case r = <-done:
		case <-time.After(connectGrace):
			d.abandon(st, done, a.late)
			return nil, ctx.Err()
		}
	}
	if r.panicked != nil {
		panic(r.panicked) // in the goroutine where the bare driver would have
	}
	return r.s, r.err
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

func (d *dialer) abandon(st *streak, done <-chan dialResult, late func(*session)) {
	count := func(n int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		st.abandoned += n
	}
	count(1)
	go func() {
		defer count(-1)
		late((<-done).s)
	}()
}
