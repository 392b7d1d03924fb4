package sqlkeep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// minPatience is the least that a borrower waits for a check before it takes the
// connection for dead.
const minPatience = 100 * time.Millisecond

// A chore is a job running in a goroutine of its own, so that a borrower can
// stop waiting for it and a hung one can be abandoned.
type chore struct {
	abort   context.CancelFunc
	verdict chan struct{} // closed once session.reason tells the outcome
	// forsaken means that the borrower has dropped the session to try another. The
	// ping goes on, since an answer teaches the pool that the server is only slow.
	forsaken atomic.Bool
	started  time.Duration
}

// startChore needs s.mu. The chore keeps ctx's values but outlives its caller.
func (s *session) startChore(ctx context.Context, j job) *chore {
	ctx, abort := context.WithTimeout(context.WithoutCancel(ctx), s.policy.checkLimit)
	s.chore = &chore{abort: abort, verdict: make(chan struct{}), started: s.pool.now()}
	go s.runChore(ctx, s.chore, j)
	return s.chore
}

func (s *session) runChore(ctx context.Context, c *chore, j job) {
	defer c.abort()
	decide := sync.OnceFunc(func() { close(c.verdict) })
	defer decide()

	sweep := func() {
		if !j.swept { // or slow pings would set each other off for good
			s.pool.sweep(c.started)
		}
	}
	late := time.AfterFunc(s.policy.checkLimit/5, sweep)
	inTime := context.AfterFunc(ctx, func() {
		if s.fail(closedValidation) {
			sweep()
		}
		decide()
		s.info.Socket.Sever()
	})

	why := s.do(ctx, j)
	if why != alive {
		s.fail(why)
	} else if j.ping || j.proves {
		s.pool.roundTrip.note(s.pool.now() - c.started)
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
// connection. If the caller's time runs out first, the chore goes on.
func (s *session) await(ctx context.Context, c *chore, wait *acquisition) error {
	budget := wait.left()
	left := budget
	if wait.hasQueued() {
		left = never // queueing has used the time up, which is no sign against the server
	}
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, time.Until(deadline))
	}
	patience := max(left/2, minPatience, 2*s.pool.roundTrip.recent())
	if patience >= s.policy.checkLimit || s.policy.checkLimit == never {
		patience = never
	}
	timer := time.NewTimer(min(patience, budget))
	defer timer.Stop()
	select {
	case <-c.verdict:
	case <-ctx.Done():
		s.gaveUp = ctx.Err()
		return s.gaveUp
	case <-timer.C:
		if budget <= patience {
			s.gaveUp = wait.expire()
			return s.gaveUp
		}
		s.forsake(c)
	}
	return s.badIfDropped()
}

func (s *session) forsake(c *chore) {
	c.forsaken.Store(true)
	s.fail(closedValidation)
	s.pool.sweep(c.started)
	go func() {
		select {
		case <-c.verdict:
		case <-s.pool.life.Done():
			c.abort()
		}
	}()
}
