package sqlkeep

import (
	"context"
	"database/sql/driver"
	"time"
)

const (
	// settleAfter is how long an idle session keeps deferred work for its next
	// borrower, before locks and statements are freed in the background.
	settleAfter = 50 * time.Millisecond
	// flushFor is how long one job spends on closing statements.
	flushFor = 10 * time.Millisecond
	// sleepAfter ends keep-alive pings in an unused pool, so that a serverless
	// database can sleep.
	sleepAfter = 10 * time.Minute
)

// idle reports whether background work may start. It needs s.mu.
func (s *session) idle() bool {
	return !s.held && !s.claimed && s.chore == nil && s.reason == alive && !s.info.Embedded
}

// sweep pings all idle sessions that have not answered since a check began that
// is now late. If the network is gone they time out together instead of one
// after another, and if the server is only slow none is lost.
func (p *pool) sweep(since time.Duration) {
	p.each(func(s *session) {
		if s.idle() && s.goodAt <= since && s.policy.validateAfter != never {
			s.startChore(context.Background(), job{ping: true, swept: true})
		}
	})
}

// tend starts the background work that is due on an idle session, or else says
// when some will be. It needs s.mu.
func (s *session) tend(r *round) (due time.Duration) {
	why, due := s.retirement(r.now), s.policy.retireAt
	if r.surplus > 0 {
		idleAt := s.usedAt + s.policy.maxIdle
		if due = min(due, idleAt); why == alive && r.now >= idleAt {
			why = closedIdle
		}
	}
	if why != alive {
		r.surplus--
		s.reason = why
		s.startChore(context.Background(), job{retire: true})
		return never
	}

	j := job{flush: len(s.closing) > 0, clean: s.dirty}
	jobAt := never
	if j != (job{}) {
		jobAt = s.usedAt + settleAfter
	} else if !s.policy.inline && r.now < r.usedAt+sleepAfter {
		j.ping, jobAt = true, s.goodAt+s.policy.keepAlive
	}
	if r.now >= jobAt {
		s.startChore(context.Background(), j)
	}
	return min(due, jobAt)
}

// closeLater takes a statement that the application closed while the session
// was not borrowed. database/sql then holds the lock of the whole pool, so a
// round trip, or a wait for a ping, would stop every other caller.
func (s *session) closeLater(st driver.Stmt) (err error) {
	if s.info.Socket == nil && s.whileIdle(func() { err = st.Close() }) {
		return err
	}
	s.mu.Lock()
	s.closing = append(s.closing, st)
	s.mu.Unlock()
	s.pool.watchdog.poke()
	return nil
}

// closeStmts closes queued statements for about d. Each may take a round trip,
// and all of them together could outlast a check on a healthy session.
func (s *session) closeStmts(d time.Duration) {
	const backlogShare = 64 // keeps a session that is never idle from falling behind
	for end, closed := s.pool.now()+d, 0; ; closed++ {
		s.mu.Lock()
		if len(s.closing) == 0 || closed > len(s.closing)/backlogShare && s.pool.now() >= end {
			s.mu.Unlock()
			return
		}
		st := s.closing[0]
		s.closing[0], s.closing = nil, s.closing[1:]
		s.mu.Unlock()
		_ = st.Close() // database/sql ignores these errors too
	}
}
