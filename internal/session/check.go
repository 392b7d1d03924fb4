package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/dialect"
)

// work is the set of things that a check does to make a session fit for its next
// borrower.
type work uint8

const (
	flush     work = 1 << iota // close the statements that the application has closed
	askStatus                  // find out whether a failed call has left a transaction open
	clean                      // run OnReuse
	askRole                    // ask whether the server has turned read-only
	askID                      // ask for the session's id, in place of the ping
	ping
	pending // the ping is for bytes that arrived unasked
)

// has reports whether w has any of the others.
func (w work) has(others work) bool { return w&others != 0 }

// proves reports whether the work's success is as good as a ping.
func (w work) proves(env *Env) bool {
	return w.has(ping) || env.ValidateQuery == "" && w.has(askStatus|clean|askRole|askID)
}

// owedWork returns the work that cannot wait past the next borrow. It needs s.mu.
func (s *Session) owedWork(now time.Duration) work {
	h := &s.health
	if now >= s.statements.expireAt {
		s.statements.expire(now)
	}
	w := h.owed &^ askID
	if len(s.statements.closing) > 0 {
		w |= flush
	}
	if s.owesRole() {
		w |= askRole
	}
	if h.openTx != nil && !w.has(askStatus) {
		w &^= askRole
	}
	return w
}

func (s *Session) owesRole() bool {
	return s.health.owed.has(askRole) || s.health.roleEpoch != s.env.RoleEpoch.Load()
}

// A Check is work on a session in a goroutine of its own, so that a borrower can
// stop waiting for it and a hung one can be abandoned. Its context has no values
// of any caller's.
type Check struct {
	// Done is closed when the session is fit, or will never be.
	Done    chan struct{}
	Started time.Duration
	// These are for whoever races the check against a new connection.
	Raced    atomic.Bool
	Lost     atomic.Bool
	NextRace time.Duration // when a race may next start; only a borrower touches it
	Joined   chan struct{} // likewise; closed when a later borrower joins the race

	work  work
	end   func() // closes Done
	abort func()
}

// beginCheck needs s.mu, and a session that can be lent.
func (s *Session) beginCheck(w work) *Check {
	s.state.change(beginCheck)
	c := &Check{Done: make(chan struct{}), Started: s.env.Clock.Now(), work: w}
	c.end = sync.OnceFunc(func() { close(c.Done) })
	c.abort, s.check = c.end, c
	return c
}

// startCheck is beginCheck, and starts the goroutine.
func (s *Session) startCheck(w work) {
	c := s.beginCheck(w)
	ctx, cancel := context.Background(), context.CancelFunc(func() {})
	switch {
	case s.Traits.HasLink: // an ended context would cost the server a cancel request
		c.abort = func() { c.end(); go s.Dialect.Sever() }
	case !s.Traits.Embedded: // where an interrupt could cost the database
		ctx, cancel = context.WithCancel(ctx)
		c.abort = func() { c.end(); cancel() }
	}
	go func() {
		defer cancel()
		if limit := s.env.ValidateTimeout; limit > 0 && s.Remote() {
			defer time.AfterFunc(limit, func() { s.Abandon(c, func() {}) }).Stop()
		}
		s.endCheck(c, s.do(ctx, w))
	}()
}

// Abandon closes the session if c is still running, and reports whether it was.
// first runs once that is decided.
func (s *Session) Abandon(c *Check, first func()) bool {
	s.mu.Lock()
	hung := s.check == c && s.state.life == open
	if hung {
		s.doom(Unanswered)
	}
	s.mu.Unlock()
	if hung {
		first()
		_ = s.Close(Unanswered)
	}
	return hung
}

// endCheck takes the reason to close the session, or 0.
func (s *Session) endCheck(c *Check, why Reason) {
	s.mu.Lock()
	if why == OpenTransaction {
		s.doomLeftOpen()
	} else if why != 0 {
		s.doom(why)
	}
	s.state.change(endCheck)
	s.check = nil
	fit := s.state.life == open
	s.mu.Unlock()

	if !fit {
		s.env.Host.Gone(s) // now, since the driver's Close may hang too
		defer s.Close(why)
	}
	c.end()
	s.env.wake()
}

// do returns the reason to close the session, or 0. The ping comes last, since any
// answer before it makes it needless.
func (s *Session) do(ctx context.Context, w work) Reason {
	h, failure := &s.health, FailedCheck
	if w.has(pending) {
		failure = ClosedByServer
	}
	if w.has(flush) {
		s.flushStatements()
		if s.Broken() {
			return failure
		}
	}
	if w.has(askStatus) {
		if s.Driver.own.Pinger == nil || s.Driver.own.Pinger.Ping(ctx) != nil {
			return failure
		}
		h.owed &^= askStatus
		if s.Dialect.InTransaction() {
			return OpenTransaction
		}
	}
	if w.has(clean) {
		if s.run(ctx, s.Driver.cleanUp) != nil {
			return FailedReset
		}
		h.owed &^= clean
	}
	if w.has(askStatus|clean) && !s.Dialect.InTransaction() {
		s.endOpenTx()
	}
	if w.has(askRole) && s.leftBehind(ctx) {
		return Failover
	}
	if w.has(askID) && s.identify(ctx) != nil {
		return failure
	}
	if w.has(ping) && !(w &^ ping).proves(s.env) && s.Ping(ctx) != nil {
		return failure
	}
	if w.proves(s.env) {
		if s.Broken() {
			return failure
		}
		s.answered(s.env.Clock.Now())
	}
	return 0
}

// leftBehind reports whether the session has been left behind by a failover.
func (s *Session) leftBehind(ctx context.Context) bool {
	h, epoch := &s.health, s.env.RoleEpoch.Load()
	var role dialect.Role
	err := s.timeTrip(func() (err error) {
		role, err = s.Dialect.Role(ctx)
		return err
	})
	readOnly, writableElsewhere := err == nil && role == dialect.ReadOnlyServer, h.roleEpoch != epoch
	h.owed, h.roleEpoch, h.refusedAgain = h.owed&^askRole, epoch, false
	if readOnly && !writableElsewhere {
		s.env.Host.FoundReadOnly()
	}
	return readOnly && writableElsewhere
}

func (s *Session) identify(ctx context.Context) error {
	return s.timeTrip(func() error {
		again, err := s.Dialect.Identify(ctx)
		if !again {
			s.health.owed &^= askID
		}
		return err
	})
}

// Rival pings a fresh session that races c, after as much work as c gives the server. Its login
// has run OnReuse already, which leaves the role: MySQL can take long to list its settings.
func (s *Session) Rival(ctx context.Context, c *Check) error {
	if c.work.has(askRole) {
		_, _ = s.Dialect.Role(ctx) // a refusal is an answer too
	}
	return s.Ping(ctx)
}

// Ping validates a session that the caller has to itself.
func (s *Session) Ping(ctx context.Context) error {
	switch query := s.env.ValidateQuery; {
	case query != "":
		s.env.Validations.Add(1)
		s.health.validatedAt = s.env.Clock.Now()
		return s.Driver.own.Run(ctx, query)
	case s.Driver.own.Pinger == nil:
		return nil
	}
	s.env.Validations.Add(1)
	return s.timeTrip(func() error { return s.Driver.own.Pinger.Ping(ctx) })
}

func (s *Session) timeTrip(call func() error) error {
	trip := s.env.StartTrip()
	err := call()
	if err == nil {
		s.env.EndTrip(trip)
	}
	return err
}
