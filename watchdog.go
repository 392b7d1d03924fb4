package sqlkeep

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tick is the time between rounds while calls are being made.
	tick = 25 * time.Millisecond
	// grace is the time that a driver gets to end an overdue call its own way,
	// which also stops the server's work.
	grace = 100 * time.Millisecond
	// rollbackGrace replaces it in a cancelled transaction, where no deadline
	// presses and a rollback can save the session.
	rollbackGrace = time.Second
)

// A session's step is one word, so that a row costs two atomic additions and the
// watchdog can cut a call off by one compare-and-swap. From the bottom: cutOff,
// a count of the starts and ends of calls, whose lowest bit is running, and the
// number of unclosed rows and unfinished transactions.
const (
	cutOff    = 1
	running   = 2
	oneOpen   = 1 << 47
	oneClosed = 1<<64 - oneOpen
)

func (s *session) hasOpen() bool { return s.step.Load() >= oneOpen }

// A watchdog looks over a pool's sessions for overdue calls, leaks and idle
// work, so that no query needs a timer or goroutine of its own. It is a timer
// that runs only when something can fall due, and it never blocks.
type watchdog struct {
	pool  *pool
	alert atomic.Bool // a round is due within a tick

	lastRound atomic.Int64

	timerMu sync.Mutex // takes no other lock
	timer   *time.Timer
	due     time.Duration

	roundMu  sync.Mutex // before pool.mu
	sessions []*session
	usedAt   time.Duration
}

// A round is one look at every session.
type round struct {
	now     time.Duration
	usedAt  time.Duration // when the pool was last used
	surplus int           // sessions above Limits.MinConns
	closed  bool
}

// poke says that something has changed since the last round.
func (w *watchdog) poke() {
	if !w.alert.Load() {
		w.alert.Store(true)
		w.schedule(0)
	}
}

// schedule brings the next round forward to due, but no nearer than a tick.
func (w *watchdog) schedule(due time.Duration) {
	now := w.pool.now()
	due = max(due, now+tick)
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	if due >= w.due {
		return
	}
	w.due = due
	if w.timer == nil {
		w.timer = time.AfterFunc(due-now, w.run)
	} else {
		w.timer.Reset(due - now)
	}
}

func (w *watchdog) run() {
	w.roundMu.Lock()
	defer w.roundMu.Unlock()
	w.timerMu.Lock()
	w.due = never
	w.timerMu.Unlock()
	w.alert.Store(false)

	p := w.pool
	p.mu.Lock()
	w.sessions = slices.AppendSeq(w.sessions[:0], maps.Keys(p.sessions))
	r := round{now: p.now(), usedAt: w.usedAt, surplus: len(w.sessions), closed: p.closed}
	p.mu.Unlock()

	w.lastRound.Store(int64(r.now))

	due := never
	if l := p.limiter.Load(); l != nil && p.life.Err() == nil {
		if r.surplus -= l.MinConns; r.surplus < 0 {
			due = l.refill(r.now)
		}
	}
	for _, s := range w.sessions {
		due = min(due, s.watch(&r))
	}
	clear(w.sessions)
	if r.usedAt >= w.usedAt+sleepAfter {
		due = 0 // sessions seen earlier in the round took the pool for asleep
	}
	w.usedAt = r.usedAt
	w.schedule(due)
}

// watched is what bounds a session's current call.
type watched struct {
	ctx   context.Context
	tx    *tx
	limit time.Duration
	stmt  bool
}

// enter marks the start of a call into the driver, and reports whether the
// session has been cut off.
func (s *session) enter() (cut bool) {
	step := s.step.Add(running)
	if step&running == 0 { // the call before ended in a panic
		step = s.step.Add(running)
	}
	s.pool.watchdog.poke()
	return step&cutOff != 0
}

// leave is enter's counterpart. open is 0, oneOpen or oneClosed.
func (s *session) leave(open uint64) (cut bool) { return s.step.Add(running+open)&cutOff != 0 }

// leaveOnPanic ends a call that a panic has cut short, as one in the
// application's driver.Valuer can.
func (s *session) leaveOnPanic() {
	if s.step.Load()&running != 0 {
		s.leave(0)
	}
}

// observe notes any activity since the last look. It needs s.mu.
func (s *session) observe(now time.Duration) (step uint64) {
	step = s.step.Load()
	if step != s.seenStep || step&running != 0 || s.chore != nil {
		s.seenStep, s.activeAt = step, now
	}
	return step
}

// watch does what is due on the session, and says when to look again.
func (s *session) watch(r *round) (due time.Duration) {
	due = never
	s.mu.Lock()
	step, w := s.observe(r.now), s.watched
	busy := s.held && step&running != 0
	r.usedAt = max(r.usedAt, s.usedAt)
	switch {
	case busy:
		r.usedAt = r.now
	case r.closed:
	case s.held:
		due = s.watchHold(r.now)
	case s.idle():
		due = s.tend(r)
	}
	s.mu.Unlock()
	if busy {
		s.enforce(w, step, r.now)
		return r.now
	}
	return due
}

// enforce closes the socket under a call that has been overdue for too long.
func (s *session) enforce(w watched, step uint64, now time.Duration) {
	if s.info.Socket == nil {
		return
	}
	wait, err := w.overdue(now)
	if err == nil {
		return
	}
	if s.overdueStep != step {
		s.overdueStep, s.overdueAt = step, now
	}
	if now-s.overdueAt < wait {
		return
	}
	why := closedTimeout
	if errors.Is(err, context.Canceled) {
		why = closedCancelled
	}
	s.mu.Lock()
	cut := s.cut(step, why, err)
	s.mu.Unlock()
	if cut && why == closedTimeout {
		s.pool.warnings.Add(1)
	}
	if cut && w.stmt {
		s.info.Socket.DetachCancel()
	}
}

// overdue returns why the call should have ended, and how long to let it go on.
func (w watched) overdue(now time.Duration) (time.Duration, error) {
	if now >= w.limit || w.tx != nil && pastDeadline(w.tx.ctx) {
		return grace, context.DeadlineExceeded
	}
	if w.ctx == nil {
		return 0, nil
	}
	if err := w.ctx.Err(); err != nil || w.tx == nil || w.tx.state.Load() == txCommitting {
		return grace, err
	}
	return rollbackGrace, w.tx.ctx.Err()
}

// cut closes the socket, unless the borrower has moved on from step. It needs
// s.mu.
func (s *session) cut(step uint64, why closeReason, err error) bool {
	if step&cutOff != 0 || !s.step.CompareAndSwap(step, step|cutOff) {
		return false
	}
	s.cutErr = err
	if s.reason == alive {
		s.reason = why
	}
	go s.info.Socket.Sever() // a tunnel's Close may block
	return true
}

func (s *session) whyCut() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutErr
}
