package monitor

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

const (
	// longGrace is for a call that no deadline presses: one in a cancelled
	// transaction, or one that nobody waits for.
	longGrace = 10*time.Second - 4*tick
	// probeAfter is how long a call runs before its host is asked for signs of life.
	probeAfter = time.Second
	// DeadAfter is how long a host may then go without one.
	DeadAfter = 15 * time.Second
)

// A watch is what the watchdog remembers about one session between rounds.
type watch struct {
	session   *session.Session
	gone      chan struct{} // closed when the session leaves the list
	seen      session.Activity
	heldSince time.Duration
	changedAt time.Duration // when either of those last changed

	// These are about the running call.
	overdueAt time.Duration // when it was first seen to be, or 0
	over      chan struct{} // ends the goroutine that waits on its contexts

	asking atomic.Bool  // a hook is running for this session
	usedAt atomic.Int64 // of an unwrapped connection, by its socket
}

func (w *watch) look(now time.Duration) session.View {
	v := w.session.View()
	if v.Activity != w.seen || v.Since != w.heldSince {
		w.stopWaiting()
		w.seen, w.heldSince, w.changedAt, w.overdueAt = v.Activity, v.Since, now, 0
	}
	return v
}

func (w *watch) stopWaiting() {
	if w.over != nil {
		close(w.over)
		w.over = nil
	}
}

// wakeAtEnd has a round made when either context of a long call ends, so that none
// is needed before.
func (m *Monitor) wakeAtEnd(call, tx, over, gone <-chan struct{}) {
	for call != nil || tx != nil {
		select {
		case <-call:
			call = nil
		case <-tx:
			tx = nil
		case <-over:
			return
		case <-gone:
			return
		}
		m.Wake()
	}
}

// ask runs f in the background, unless that is under way already.
func (m *Monitor) ask(w *watch, f func()) {
	if !w.asking.Swap(true) {
		go func() {
			defer m.Wake()
			defer w.asking.Store(false)
			f()
		}()
	}
}

// watchCall cuts off a call that its driver lets hang, and says when to look again.
func (m *Monitor) watchCall(w *watch, v *session.View, now time.Duration) (due time.Duration) {
	s := w.session
	switch {
	case !s.Traits.HasLink || v.Activity.CutOff():
		return never
	case w.changedAt == now:
		return now // most calls are over by the next round
	case w.over == nil:
		w.over = make(chan struct{})
		go m.wakeAtEnd(v.Call.Done, v.Tx.Done, w.over, w.gone)
	}

	due = v.Limit
	if grace, err := m.overdue(v, now); err != nil {
		if w.overdueAt == 0 {
			w.overdueAt = now
		}
		why := session.Timeout
		if errors.Is(err, context.Canceled) {
			why = session.Cancelled
		}
		if due = w.overdueAt + grace; now >= due {
			s.Cut(v.Activity, why, err)
		}
	}

	running := now - w.changedAt
	if running < probeAfter {
		return min(due, w.changedAt+probeAfter)
	}
	if silence := s.Dialect.Unacknowledged(); min(silence, running) >= DeadAfter {
		view := *v
		m.ask(w, func() { m.hooks.Silent(view) })
	}
	return min(due, now+heartbeat)
}

// overdue returns why a call should have ended, and how long to let it go on.
func (m *Monitor) overdue(v *session.View, now time.Duration) (grace time.Duration, err error) {
	err, txErr := v.Call.Err(), v.Tx.Err()
	switch {
	case now >= v.Limit || errors.Is(txErr, context.DeadlineExceeded):
		err = context.DeadlineExceeded
	case err == nil:
		return longGrace, txErr
	}
	if v.Unattended {
		return longGrace, err
	}
	// The driver's own way to cancel takes a connect and a TLS handshake.
	return max(150*time.Millisecond, 100*time.Millisecond+7*m.env.SureRoundTrip()) + v.Session.Traits.Grace, err
}

// CanLeak reports whether the session is surely out, and has not been reported.
func (m *Monitor) CanLeak(v *session.View) bool {
	return (v.Borrowed || v.InTx) && v.Leak == nil && v.Threshold != never &&
		(v.Activity.HasOpen() || m.ReturnsVisible.Load() && !v.Stack.Doing.Ownerless() ||
			v.Stack.Doing.Has(callsite.Conn) && !m.ReturnsHidden.Load())
}

// watchHold starts the report of a leak, or else says when one could be due.
func (m *Monitor) watchHold(w *watch, v *session.View, now time.Duration) (due time.Duration) {
	if !m.CanLeak(v) {
		return never
	}
	if due = max(w.changedAt, time.Duration(w.usedAt.Load())) + v.Threshold; now < due {
		return due
	}
	view := *v
	m.ask(w, func() {
		// Work on an unwrapped connection shows only on its socket.
		if view.Unwrapped {
			if unused := w.session.Dialect.Unused(); unused < view.Threshold {
				w.usedAt.Store(int64(m.env.Clock.Now() - unused))
				return
			}
		}
		m.hooks.Leaked(view)
	})
	return never
}
