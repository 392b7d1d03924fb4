package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/drivers"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A policy is the pool's health settings as they apply to one session.
type policy struct {
	// inline means that checks run in the borrower's goroutine with no time
	// limit: there is no network, or a lower sqlkeep guards it.
	inline        bool
	validateAfter time.Duration
	checkLimit    time.Duration
	keepAlive     time.Duration
	maxIdle       time.Duration
	retireAt      time.Duration
	evictions     uint64 // pool.evictions when the session began
}

func newPolicy(s *session, now time.Duration) policy {
	p := s.pool
	validateAfter, checkLimit, keepAlive := 500*time.Millisecond, time.Second, 30*time.Second
	if s.info.Socket == nil {
		checkLimit, keepAlive = 5*time.Second, never
	}
	pol := policy{
		inline:        s.info.Embedded || s.stacked,
		validateAfter: resolve(p.ValidateAfter, validateAfter),
		checkLimit:    resolve(p.ValidateTimeout, checkLimit),
		keepAlive:     jitter(resolve(p.KeepAlive, keepAlive), 5),
		maxIdle:       resolve(p.MaxIdleTime, never),
		retireAt:      now + jitter(resolve(p.MaxLifetime, never), 10),
	}
	if p.ValidateQuery == "" && (s.stacked || s.info.Mock && p.ValidateAfter == 0) {
		pol.validateAfter = never
	}
	return pol
}

// jitter takes up to one part in n off d, so that connections made together do
// not all fall due together.
func jitter(d, n time.Duration) time.Duration {
	if d == never {
		return never
	}
	return d - rand.N(d/n+1)
}

// retirement gives the reason to close a healthy session now, if there is one.
func (s *session) retirement(now time.Duration) closeReason {
	switch {
	case s.info.Embedded: // the connection may be all that holds the data
	case s.policy.evictions != s.pool.evictions.Load():
		return closedEvicted
	case now >= s.policy.retireAt:
		return closedLifetime
	}
	return alive
}

// meet reads a borrower's context. It returns the buffer for the borrower's
// stack if that has yet to be captured.
func (s *session) meet(ctx context.Context) (*scope, *acquisition, *stack.Trace) {
	p, sc := s.pool, scopeOf(ctx)
	if s.held {
		p.blind.Store(true)
		s.release()
	}
	s.owesReset = true
	wait := p.acquisition(ctx)
	if sc.stocking || !s.wantsStack(sc) {
		s.trace.Clear()
	} else if wait == nil || !p.resolver.Adopt(&s.trace, &wait.head, leakFrames) {
		return sc, wait, &s.trace
	}
	return sc, wait, nil
}

// takeNew starts the borrow of a session that has only just connected.
func (s *session) takeNew(ctx context.Context, wait *acquisition) {
	sc, now := scopeOf(ctx), s.pool.now()
	s.mu.Lock()
	s.startHold(ctx, sc, now)
	s.mu.Unlock()
	s.traceFresh = false // a wrapper above may hide the end of this borrow
	s.becomeReady(wait, now)
}

func (s *session) becomeReady(wait *acquisition, now time.Duration) {
	s.ready, s.wait = true, wait
	wait.acquired(now)
	s.pool.watchdog.poke()
}

// take starts a borrow and validates the session. It fails if the session is
// dropped, or if ctx or the acquire timeout ends before the verdict.
func (s *session) take(ctx context.Context, sc *scope, wait *acquisition) error {
	now, limit := s.pool.now(), s.policy.checkLimit
	if wait != nil {
		limit = min(limit, max(wait.leftAt(now), minPatience))
	}
	s.mu.Lock()
	s.startHold(ctx, sc, now)
	s.watched.limit = now + limit
	if s.reason == alive {
		s.reason = s.retirement(now)
	}
	pending, dropped, j := s.chore, s.reason != alive, s.dueJob(now)
	s.mu.Unlock()

	if dropped {
		return driver.ErrBadConn
	}
	if pending != nil {
		if err := s.await(ctx, pending, wait); err != nil {
			return err
		}
		s.mu.Lock()
		j = s.dueJob(now)
		s.mu.Unlock()
	}

	if j.ping && !j.suspect && s.pool.roundTrip.fitsOnlyOnce(ctx) {
		j.ping = false
	}
	switch s.info.Socket.Peek() {
	case drivers.Dead:
		s.fail(closedValidation)
		return driver.ErrBadConn
	case drivers.Pending:
		j.ping = true
	case drivers.Unknown:
		// We stop this driver's own retry, so we must find the dead ones first.
		j.ping = j.ping || s.info.RetriesUnsafely && pending == nil && s.policy.validateAfter != never
	}
	j.reset, s.owesReset = s.owesReset && s.resetter != nil, false
	driverPings := j.reset && s.info.PingsAfter > 0 && now-s.resetAt > s.info.PingsAfter
	if s.pool.ValidateQuery == "" && (j.clean || driverPings && s.info.PingsSurely) {
		j.ping, j.proves = false, true // there is a round trip anyway
	}
	if j.reset {
		s.resetAt = now
	}

	var err error
	if (j.ping || j.clean || driverPings) && !s.policy.inline {
		s.mu.Lock()
		pending = s.startChore(ctx, j)
		s.mu.Unlock()
		err = s.await(ctx, pending, wait)
	} else if j != (job{}) {
		err = s.doInline(ctx, j)
	}
	if err != nil {
		return err
	}
	if pending != nil {
		now = s.pool.now()
	}
	s.becomeReady(wait, now)
	return nil
}

// callMustFail reports whether the current call is the one whose borrow gave up.
// A sql.Conn outlives that borrow, and its calls try again.
func (s *session) callMustFail() bool {
	if s.gaveUp == nil {
		return false
	}
	s.pool.resolver.Capture(&s.scratch, 1)
	return s.scratch.Doing&stack.Conn == 0
}

// A job is the work that makes a session fit for its next borrower.
type job struct {
	flush   bool // close the statements in session.closing
	reset   bool // call the driver's ResetSession
	clean   bool // run OnReuse
	ping    bool
	suspect bool // the ping is for more than silence
	proves  bool // success shows that the server answers, even without ping
	swept   bool // part of a sweep
	retire  bool // only close the session
}

// dueJob needs s.mu.
func (s *session) dueJob(now time.Duration) job {
	suspect := s.warnings != s.pool.warnings.Load() && s.policy.validateAfter != never
	return job{
		flush:   len(s.closing) > 0,
		clean:   s.dirty,
		suspect: suspect,
		ping:    suspect || now-s.goodAt >= s.policy.validateAfter,
	}
}

// do runs j, and gives the reason to drop the session if that fails.
func (s *session) do(ctx context.Context, j job) closeReason {
	if j.flush {
		s.closeStmts(flushFor)
		if s.broken() {
			return closedValidation
		}
	}
	// database/sql ignores every other error of ResetSession.
	if j.reset && errors.Is(s.resetter.ResetSession(ctx), driver.ErrBadConn) {
		return closedValidation
	}
	if j.clean && s.initialize(ctx) != nil {
		return closedReset
	}
	if j.ping && s.ping(ctx) != nil {
		return closedValidation
	}
	return alive
}

// doInline runs a job in the borrower's goroutine. On a network it is one that
// normally needs no answer from the server, so the watchdog's bound is enough.
func (s *session) doInline(ctx context.Context, j job) error {
	var why closeReason
	switch {
	case s.info.Socket != nil:
		s.enter()
		if why = s.do(ctx, j); s.leave(0) {
			why = closedValidation
		}
	case s.info.Embedded:
		if ctx.Done() != nil {
			ctx = context.WithoutCancel(ctx) // an interrupt could cost the database
		}
		why = s.do(ctx, j)
	case s.policy.inline:
		why = s.do(ctx, j)
	default:
		why = s.doBounded(j)
	}
	if why != alive {
		s.fail(why)
		return driver.ErrBadConn
	}
	if j.ping || j.clean {
		s.mu.Lock()
		s.jobDone(j)
		s.mu.Unlock()
	}
	return nil
}

// jobDone needs s.mu.
func (s *session) jobDone(j job) {
	if j.ping || j.clean || j.proves {
		s.goodAt, s.warnings = s.pool.now(), s.pool.warnings.Load()
	}
	s.dirty = s.dirty && !j.clean
}

// fail drops a session that has failed, and makes its siblings suspect.
func (s *session) fail(why closeReason) bool {
	first := s.drop(why)
	if first && why != closedReset {
		s.pool.warnings.Add(1)
	}
	return first
}

func (s *session) ping(ctx context.Context) error {
	p := s.pool
	if p.ValidateQuery == "" && s.own.Pinger == nil {
		p.cannotValidate.Do(func() {
			go p.logger().Info("sqlkeep: cannot validate connections", "pool", p.name,
				"hint", "the driver has no ping: set Config.ValidateQuery")
		})
		return nil
	}
	p.validations.Add(1)
	if p.ValidateQuery != "" {
		return s.own.Run(ctx, p.ValidateQuery)
	}
	return s.own.Pinger.Ping(ctx)
}

// initialize brings the session to the state that every borrower starts from.
func (s *session) initialize(ctx context.Context) error {
	statements := slices.Concat(s.pool.OnReuse, s.pool.OnConnect)
	if s.info.Postgres && len(statements) > 1 {
		statements = []string{strings.Join(statements, "\n;")} // the line break ends any comment
	}
	for _, statement := range statements {
		if err := s.own.Run(ctx, statement); err != nil {
			return fmt.Errorf("sqlkeep: a statement of Config.OnReuse or Config.OnConnect failed: %w", err)
		}
	}
	return nil
}
