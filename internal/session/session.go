// Package session holds one real connection of a driver: its state, its borrows,
// its checks and its prepared statements.
package session

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/dialect"
	"github.com/sqlkeep/sqlkeep/internal/metrics"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const never = metrics.Never

// The defaults of Policy. That of KeepAlive is for drivers whose socket is known.
const (
	DefaultValidateAfter = 500 * time.Millisecond
	DefaultKeepAlive     = 30 * time.Second
)

// A Session is one connection of the real driver. One party at a time may call
// the driver: a borrower or a check.
type Session struct {
	Dialect dialect.Dialect
	Traits  dialect.Traits
	Driver  Driver
	Pad     sqltext.Pad // the borrower's

	env      *Env
	limits   limits
	activity atomic.Uint64 // see activity.go

	// health belongs to whoever has the session. While nobody does, mu guards it.
	health health

	mu         sync.Mutex // the last in the lock order; never held during I/O
	state      state
	handle     *Handle // nil while the queue has the session
	awaited    bool    // the handle's caller waits for check
	check      *Check  // while the owner is a checker
	borrow     borrow  // while the owner is a borrower
	statements statements
	times      Times
}

// A Handle stands for one of database/sql's connections, by its address.
type Handle struct{ _ byte }

// Driver is the ways into the real connection.
type Driver struct {
	Conn    driver.Conn
	Calls   adapt.Conn // for the application, through its interceptors
	Checker driver.NamedValueChecker

	own       adapt.Conn // for our checks
	resetter  driver.SessionResetter
	validator driver.Validator
	cleanUp   []string // OnReuse and then OnConnect
}

// HasHooks reports whether the driver has both ResetSession and IsValid.
func (d *Driver) HasHooks() bool { return d.resetter != nil && d.validator != nil }

// Times is how long a session's borrowers have waited for it and held it.
type Times struct{ Waits, Holds metrics.Histogram }

// limits is the pool's policy as it applies to one session.
type limits struct {
	openedAt      time.Duration
	evictions     uint64 // Env.Evictions before the dial
	validateAfter time.Duration
	keepAlive     time.Duration
	retireAt      time.Duration
}

// health is what is known about the server's side, and what the next check owes.
type health struct {
	answeredAt   time.Duration
	failureEpoch uint64        // Env's at answeredAt
	peekEpoch    uint64        // Env's failure epoch when idle care last peeked
	roleEpoch    uint64        // Env's when the session was last asked for its role
	validatedAt  time.Duration // by Policy.ValidateQuery
	usedAt       time.Duration
	used         bool // by a borrower
	manualCommit bool // autocommit was off before the present borrow
	refusedAgain bool // a write, while the question of its role was waiting
	owed         work
	// openTx is the borrow that left a transaction open, while that lasts.
	openTx *Hold
}

// Open connects, and makes the session ready for a borrower. deadline is that of
// the caller that waits for it, or zero.
func Open(ctx context.Context, deadline time.Time, env *Env, connector driver.Connector) (*Session, error) {
	for {
		// A connect under way may be to the old primary.
		evictions, roleEpoch, start := env.Evictions.Load(), env.RoleEpoch.Load(), env.Clock.Now()
		conn, err := connector.Connect(ctx)
		if err != nil {
			return nil, err
		}
		s := newSession(env, conn)
		s.limits.evictions, s.health.roleEpoch = evictions, roleEpoch
		env.noteLogin(env.Clock.Now() - start)

		stop := context.AfterFunc(ctx, s.Dialect.Sever)
		// pgxpool hands out old sessions, which may have died while they waited.
		stale := s.Traits.Pooled && s.Dialect.Peek() != dialect.Quiet && s.Ping(ctx) != nil
		if !stale {
			err = s.initialize(ctx, deadline)
		}
		if !stop() && s.Traits.HasLink {
			err = ctx.Err()
		}
		if err == nil && !stale {
			s.answered(env.Clock.Now())
			s.health.manualCommit = s.Dialect.ManualCommit()
			return s, nil
		}
		_ = s.Close(Unused)
		if err != nil {
			return nil, err
		}
	}
}

func newSession(env *Env, conn driver.Conn) *Session {
	s := &Session{env: env, Driver: Driver{Conn: conn}}
	d := &s.Driver
	s.Dialect, d.own = dialect.Inspect(conn)
	s.Traits = s.Dialect.Traits()
	d.Calls = adapt.NewConn(conn).Intercept(env.Interceptors)
	if len(env.Interceptors) > 0 {
		s.Traits.PreparesArgs = false // they see every call, and may answer it
	}
	d.Checker, _ = conn.(driver.NamedValueChecker)
	d.resetter, _ = conn.(driver.SessionResetter)
	d.validator, _ = conn.(driver.Validator)
	for _, lost := range s.Traits.Lost {
		env.Log.Lose(lost)
	}

	now := env.Clock.Now()
	validateAfter, keepAlive := DefaultValidateAfter, never
	if s.Traits.HasLink {
		keepAlive = DefaultKeepAlive
	}
	if s.Traits.Mock && env.ValidateQuery == "" {
		validateAfter = never
	}
	s.limits = limits{
		openedAt:      now,
		validateAfter: Resolve(env.ValidateAfter, validateAfter),
		keepAlive:     jitter(Resolve(env.KeepAlive, keepAlive), 5),
		retireAt:      now + jitter(Resolve(env.MaxLifetime, never), 10),
	}
	if !s.Remote() {
		s.limits.keepAlive = never
	}
	if env.ValidateQuery == "" && (!s.Remote() || d.own.Pinger == nil) {
		if s.Remote() && s.Validates() {
			env.Log.Lose("validation: the driver has no ping, so set Config.ValidateQuery")
		}
		s.limits.validateAfter, s.limits.keepAlive = never, never
	}
	s.health.usedAt = now
	if s.Traits.AsksForID {
		s.health.owed = askID
	}
	s.statements.expireAt = never
	return s
}

// Remote reports whether it is for this sqlkeep to guard against the network.
func (s *Session) Remote() bool { return !s.Traits.Embedded && !s.Traits.HasInnerWrapper }

// Validates reports whether the session is pinged after a silence.
func (s *Session) Validates() bool { return s.limits.validateAfter != never }

// KeepsAlive reports whether it is pinged while idle.
func (s *Session) KeepsAlive() bool { return s.limits.keepAlive != never }

// jitter takes up to one part in n off d, so that connections made together do
// not all fall due together.
func jitter(d, n time.Duration) time.Duration {
	if d == never {
		return never
	}
	return d - rand.N(d/n+1)
}

// initialize brings a new session to the state that every borrower starts from.
func (s *Session) initialize(ctx context.Context, deadline time.Time) error {
	env, postgres := s.env, s.Traits.Syntax == sqltext.Postgres
	var restore []string
	// A pgxpool's session may hold what its last user left.
	if env.RestoresState && postgres && !s.Traits.Pooled {
		// A server that only speaks PostgreSQL's protocol may not know the question.
		state, err := dialect.PostgresState(ctx, s.Driver.own, s.Dialect)
		if err != nil && ctx.Err() == nil && !s.Broken() {
			env.Log.Lose("settings made while connecting do not survive PostgresReset: the server does not list them")
		} else if state != "" {
			restore = []string{state}
		}
	}
	s.Driver.cleanUp = slices.Concat(env.OnReuse, restore, env.OnConnect)
	if err := s.run(ctx, s.Driver.cleanUp); err != nil {
		return fmt.Errorf("sqlkeep: a statement of Config.OnReuse or Config.OnConnect failed: %w", err)
	}
	if env.ValidateQuery != "" {
		if err := s.Ping(ctx); err != nil {
			return &RejectedError{err}
		}
	}
	if s.health.owed.has(askID) && env.Affords(deadline, env.RoundTrip()) {
		return s.identify(ctx)
	}
	return nil
}

// A RejectedError is the failure of ValidateQuery on a new connection.
type RejectedError struct{ cause error }

func (e *RejectedError) Unwrap() error { return e.cause }

func (e *RejectedError) Error() string {
	return "sqlkeep: Config.ValidateQuery failed on a new connection: " + e.cause.Error()
}

// run sends the application's start-up or clean-up statements.
func (s *Session) run(ctx context.Context, statements []string) error {
	if s.Traits.Syntax == sqltext.Postgres && len(statements) > 1 {
		statements = []string{strings.Join(statements, "\n;")} // the line break ends any comment
	}
	for _, statement := range statements {
		if err := s.Driver.own.Run(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Broken asks the driver, without I/O, whether it has given the connection up.
func (s *Session) Broken() bool {
	return s.Driver.validator != nil && !s.Driver.validator.IsValid() || s.Traits.HasLink && s.Dialect.Closed()
}

// Close ends a session that no borrower has, for the given reason unless it is
// doomed already. It does not wait for a check, which may be hung: the check
// closes the driver's connection when it can.
func (s *Session) Close(why Reason) error {
	s.mu.Lock()
	s.doom(why)
	check, ours, why := s.check, s.state.change(finish), s.state.reason
	var statements []*Statement
	if ours {
		statements = s.statements.takeAll()
	}
	s.mu.Unlock()

	if check != nil {
		s.env.Host.Gone(s)
		check.abort()
	}
	if !ours {
		return nil
	}
	s.endOpenTx()
	if s.Traits.Pooled && len(statements) > 0 {
		go s.closeDriver(why, statements) //nolint:errcheck // closing them can hang, and pgxpool gives no error
		return nil
	}
	return s.closeDriver(why, statements)
}

func (s *Session) closeDriver(why Reason, statements []*Statement) error {
	defer s.env.Host.Gone(s)
	if s.Traits.HasLink && !s.Traits.Pooled {
		// Statements end with the session. Afterwards, closing them costs no round
		// trip that could hang.
		defer closeAll(statements)
	} else {
		closeAll(statements)
	}
	s.Dialect.Release(why.healthy())
	return s.Driver.Conn.Close()
}
