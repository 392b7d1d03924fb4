package sqlkeep

import (
	"context"
	"database/sql/driver"
	"sync"
	"time"
)

const (
	// minPatience is the least that a borrower waits for a check before it takes
	// the connection for dead.
	minPatience = 100 * time.Millisecond
	// settleAfter is how long an idle session keeps deferred work for its next
	// borrower, before locks and statements are freed in the background.
	settleAfter = 50 * time.Millisecond
	// sleepAfter ends keep-alive pings in an unused pool, so that a serverless
	// database can sleep.
	sleepAfter = 10 * time.Minute
)

// A chore is a job running in a goroutine of its own, so that a borrower can
// stop waiting for it and a hung one can be abandoned.
type chore struct {
	abort   context.CancelFunc
	verdict chan struct{} // closed once session.reason tells the outcome
}

// startChore needs s.mu. The chore keeps ctx's values but outlives its caller.
func (s *session) startChore(ctx context.Context, j job) *chore {
	ctx, abort := context.WithTimeout(context.WithoutCancel(ctx), s.policy.checkLimit)
	s.chore = &chore{abort: abort, verdict: make(chan struct{})}
	go s.runChore(ctx, s.chore, j)
	return s.chore
}

func (s *session) runChore(ctx context.Context, c *chore, j job) {
	defer c.abort()
	decide := sync.OnceFunc(func() { close(c.verdict) })
	defer decide()

	started := s.pool.now()
	sweep := func() { s.pool.sweep(started) }
	late := time.AfterFunc(s.policy.checkLimit/5, sweep)
	inTime := context.AfterFunc(ctx, func() {
		if s.fail(closedValidation) {
			sweep()
		}
		decide()
		s.info.Socket.Sever()
	})

	why := alive
	if j.retire {
		late.Stop()
	} else if why = s.do(ctx, j); why != alive {
		s.fail(why)
	}
	late.Stop()
	if ctx.Err() != nil {
		s.info.Socket.Sever() // or pgx would go on waiting for a goodbye
	}
	if j.retire || why != alive {
		s.discard() // before the verdict, unless Close hangs too
	}
	if !inTime() {
		s.fail(closedValidation)
	}

	s.mu.Lock()
	dropped := s.reason != alive
	if !dropped {
		s.jobDone(j)
		s.chore = nil
	}
	s.mu.Unlock()
	if dropped {
		s.discard()
		s.mu.Lock()
		s.chore = nil
		s.mu.Unlock()
	}
	s.pool.watchdog.poke()
}

// discard closes the driver's connection at once. database/sql goes on counting
// it until a borrower is refused.
func (s *session) discard() {
	_ = s.closeInner()
	s.pool.remove(s)
}

// await waits for a chore's verdict, and leaves the caller time to try another
// connection.
func (s *session) await(ctx context.Context, c *chore, wait *acquisition) error {
	left := wait.left()
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, time.Until(deadline))
	}
	var impatient <-chan time.Time
	if patience := max(left/2, minPatience); patience < s.policy.checkLimit && s.policy.checkLimit != never {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		impatient = timer.C
	}
	select {
	case <-c.verdict:
	case <-ctx.Done():
		return ctx.Err()
	case <-impatient:
		c.abort()
		<-c.verdict
	}
	return s.badIfDropped()
}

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
			s.startChore(context.Background(), job{ping: true})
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

func (s *session) closeStmts() {
	s.mu.Lock()
	closing := s.closing
	s.closing = nil
	s.mu.Unlock()
	for _, st := range closing {
		_ = st.Close() // database/sql ignores these errors too
	}
}
