package session

import (
	"time"

	"github.com/sqlkeep/sqlkeep/internal/dialect"
)

// settleAfter is how long an idle session keeps owed work for its next borrower,
// before locks and statements are freed in the background.
const settleAfter = 50 * time.Millisecond

// steadyUse is for how long after its last borrow a session is spared the ping that
// confirms a round trip, which its next caller would have to wait for.
const steadyUse = time.Second

// Care is what the pool allows for an idle session at the moment.
type Care struct {
	Now time.Duration
	// Surplus means that the session may be closed for being unused.
	Surplus bool
	// KeepAliveUntil is when the pool will have been unused for too long to ping.
	KeepAliveUntil time.Duration
}

// Tend starts the background work that is due if the session is idle, and says
// when more will be. It reports whether it has closed the session.
func (s *Session) Tend(c Care) (due time.Duration, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != (state{}) || s.awaited || s.Traits.Embedded {
		return never, false
	}
	h, w := &s.health, s.owedWork(c.Now)
	due, workAt := s.statements.expireAt, never
	if w != 0 {
		workAt = h.usedAt + settleAfter
	}
	if h.openTx == nil { // a ping would keep the server from ending it
		s.retire(c.Now)
		if c.Surplus {
			idleAt := h.usedAt + Resolve(s.env.MaxIdleTime, never)
			due = min(due, idleAt)
			if c.Now >= idleAt {
				s.doom(Idle)
			}
		}
		due = min(due, s.retireAt())
		pingAt := max(h.answeredAt+s.limits.keepAlive, time.Duration(s.env.hurriedUntil.Load()))
		if s.KeepsAlive() {
			pingAt = min(pingAt, max(s.env.remeasureAt(), h.usedAt+steadyUse))
		}
		if pingAt < workAt && max(pingAt, c.Now) < c.KeepAliveUntil {
			w, workAt = w|ping, pingAt
		}
	}
	// What has broken a sibling has often closed this socket too.
	if epoch := s.env.failureEpoch.Load(); h.peekEpoch != epoch {
		h.peekEpoch = epoch
		switch s.Dialect.Peek() {
		case dialect.Dead:
			s.doom(ClosedByServer)
		case dialect.Pending:
			w, workAt = w|ping|pending, c.Now
		}
	}

	if s.state.life != open {
		go s.Close(Idle)
		return never, true
	}
	if c.Now >= workAt {
		if w.has(ping) {
			s.env.nextMeasure.Store(int64(never)) // until a trip ends
		}
		s.startCheck(w)
		return due, false // the check's end wakes the watchdog
	}
	return min(due, workAt), false
}
