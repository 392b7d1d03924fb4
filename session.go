package sqlkeep

import (
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/drivers"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A session is one connection of the real driver. One party at a time may call
// the driver: the borrower once the session is ready, or else a chore.
type session struct {
	pool      *pool
	inner     driver.Conn
	own       adapt.Conn // for our checks, which interceptors do not see
	calls     adapt.Conn // for the application
	resetter  driver.SessionResetter
	validator driver.Validator
	checker   driver.NamedValueChecker
	info      drivers.Info
	policy    policy
	stacked   bool // there is a sqlkeep beneath this one
	muted     bool // a sqlkeep above this one comments and reports leaks

	// These belong to database/sql's side, which serialises its calls.
	ready       bool          // borrowed and validated
	gaveUp      error         // why the borrower stopped waiting for that
	owesReset   bool          // the driver's ResetSession has yet to run
	resetAt     time.Duration // when it last did
	answer      answer        // the last one to a call
	traceFresh  bool          // trace also names the next call
	refusal     error         // what further statements get
	tx          *tx
	reading     *rows // the rows that watched describes
	rows        rows  // reused, unless open already
	wait        *acquisition
	resetCtx    *resetContext
	traceparent [1]sqltext.Tag
	trace       stack.Trace // who borrowed; others may read it under mu while held
	scratch     stack.Trace // who is calling

	step atomic.Uint64 // see watchdog.go

	mu        sync.Mutex // after pool.mu; never held during I/O
	held      bool       // written by database/sql's side only
	hold      hold
	watched   watched
	cutErr    error // why step has cutOff
	chore     *chore
	claimed   bool          // whileIdle is running
	reason    closeReason   // once set, the session is never handed out again
	closed    bool          // the driver's Close has begun
	dirty     bool          // OnReuse is due
	closing   []driver.Stmt // closed by the application while the session was idle
	goodAt    time.Duration // when the server last answered
	warnings  uint64        // pool.warnings at goodAt
	usedAt    time.Duration
	seenStep  uint64        // step at the watchdog's last look
	activeAt  time.Duration // when the watchdog last saw it change
	reporting bool          // reportLeak or lookForRaw is running
	holds     histogram

	// These belong to the watchdog.
	overdueStep uint64
	overdueAt   time.Duration
}

// An answer is proof that the server was there. Rows are none, since the driver
// may have buffered them long ago.
type answer struct {
	at       time.Duration
	warnings uint64
}

// answered notes one. In place of the clock it takes the watchdog's last round,
// which is a little earlier.
func (s *session) answered() {
	s.answer = answer{max(s.hold.since, time.Duration(s.pool.watchdog.lastRound.Load())), s.pool.warnings.Load()}
}

func newSession(p *pool, inner driver.Conn) *session {
	now := p.now()
	s := &session{pool: p, inner: inner, own: adapt.NewConn(inner), resetAt: -never, usedAt: now, warnings: p.warnings.Load()}
	s.calls = s.own.Intercept(p.Interceptors)
	s.resetter, _ = inner.(driver.SessionResetter)
	s.validator, _ = inner.(driver.Validator)
	s.checker, _ = inner.(driver.NamedValueChecker)

	layers := drivers.Layers(inner)
	bottom := layers[len(layers)-1]
	below, stacked := bottom.(*conn)
	if s.stacked = stacked; stacked {
		// The lower sqlkeep has the socket, and guards it.
		below.s.muted = true
		s.info = drivers.Info{Cache: below.s.info.Cache}
		s.info.Embedded, s.info.Postgres = below.s.info.Embedded, below.s.info.Postgres
	} else {
		s.info = drivers.Inspect(bottom)
	}
	if s.own.Pinger == nil && s.info.Socket != nil { // a wrapper in between hides it
		s.own.Pinger, _ = bottom.(driver.Pinger)
	}
	s.policy = newPolicy(s, now)
	return s
}

// release ends the borrow, if there is one, and reports whether the session can
// go back to the pool.
func (s *session) release() bool {
	now := s.pool.now()
	s.leaveOnPanic()
	s.mu.Lock()
	report := s.hold.report
	if s.ready {
		s.holds.add(now - s.hold.since)
		s.usedAt, s.dirty = now, len(s.pool.OnReuse) > 0
	}
	if s.answer.at > s.goodAt {
		s.goodAt, s.warnings = s.answer.at, s.answer.warnings
	}
	s.held, s.hold, s.watched = false, hold{}, watched{}
	if s.reason == alive {
		s.reason = s.retirement(now)
	}
	reusable := s.reason == alive
	s.mu.Unlock()

	s.wait.released()
	s.ready, s.reading, s.wait, s.gaveUp = false, nil, nil, nil
	s.pool.watchdog.poke()
	if report != nil {
		s.leakEnded(report, now)
	}
	return reusable
}

// whileIdle runs f with the driver's connection to itself, unless a chore has
// it. It reports whether f ran.
func (s *session) whileIdle(f func()) bool {
	s.mu.Lock()
	free := s.chore == nil
	s.claimed = free
	s.mu.Unlock()
	if free {
		defer func() {
			s.mu.Lock()
			s.claimed = false
			s.mu.Unlock()
			s.pool.watchdog.poke()
		}()
		f()
	}
	return free
}

// drop keeps the session from being handed out again, and reports whether this
// is the first reason for that.
func (s *session) drop(why closeReason) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.reason == alive
	if first {
		s.reason = why
	}
	return first
}

func (s *session) dropped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason != alive
}

// badIfDropped is the answer to a borrower once there is nothing left to check.
func (s *session) badIfDropped() error {
	if s.dropped() {
		return driver.ErrBadConn
	}
	return nil
}

// dropIfBroken asks the driver, without I/O, whether it has given up.
func (s *session) dropIfBroken() {
	if (s.ready || !s.dropped()) && s.broken() {
		s.drop(closedBroken)
	}
}

func (s *session) broken() bool {
	return s.validator != nil && !s.validator.IsValid() || s.info.Closed()
}

// close ends the session without waiting for a chore, which may be hung. The
// chore then closes the driver's connection when it can.
func (s *session) close() error {
	s.drop(closedByPool)
	s.release()
	s.pool.remove(s)
	s.mu.Lock()
	pending, unclosed := s.chore, len(s.closing)
	s.mu.Unlock()
	if pending != nil {
		if !pending.forsaken.Load() {
			pending.abort()
		}
		return nil
	}
	if s.info.Pooled && unclosed > 0 {
		go s.discard() // closing them can hang, beyond the caller's deadline
		return nil
	}
	return s.closeInner()
}

// closeInner closes the driver's connection, once.
func (s *session) closeInner() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return nil
	}
	s.info.Release(s.own.Pinger)
	if s.info.Socket == nil || s.info.Pooled {
		s.closeStmts(never)
	} else {
		// The statements end with the session; afterwards, closing them costs
		// no round trip that could hang.
		defer s.closeStmts(never)
	}
	return s.inner.Close()
}
