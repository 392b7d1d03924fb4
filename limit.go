package sqlkeep

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/envvar"
	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/private"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// Limits holds the size of a pool and the bound on waiting for it. Zero means
// the default. Variables such as SQLKEEP_MAX_CONNS override them.
type Limits struct {
	// MaxConns is the limit on open connections, and on idle ones. The default
	// is 10.
	MaxConns int
	// MinConns connections are opened ahead and replaced in the background.
	MinConns int
	// AcquireTimeout bounds queueing, validating and connecting together, but not
	// the statement that follows. The default is 5 s; [Off] lifts it.
	AcquireTimeout time.Duration
}

// A DB is a [database/sql.DB] under [Limit]. The embedded DB is the one that was
// given, and is bounded just the same. Only its own Stats is misleading: that counts
// handles, of which a waiting caller has one too.
type DB struct {
	*sql.DB
	pool *pool
}

// limit is what Limit leaves with the pool.
type limit struct {
	db             *sql.DB
	minConns       int
	acquireTimeout time.Duration // 0 if off
	lifetime       func() time.Duration
	fromEnv        []string // the names of the fields that it has set
}

// unlimited is a size that no pool reaches.
const unlimited = math.MaxInt32

// Limit gives db a fixed size and one queue, which is first come first served unless
// callers are missing their deadlines. From then on every caller of db fails with
// [ErrAcquireTimeout] instead of waiting long for a connection. db must have been
// opened through sqlkeep, and can be limited once.
func Limit(db *sql.DB, l Limits) (*DB, error) {
	public := PoolOf(db)
	if public == nil {
		return nil, errors.New("sqlkeep: the DB given to Limit is not ours: open it through Open, Register or WrapConnector")
	}
	fromEnv, err := envvar.Apply(&l, limitFields())
	if err != nil {
		return nil, err
	}
	if slices.Contains(fromEnv, "MaxConns") {
		if l.MaxConns == 0 { // which an operator may take for no limit
			return nil, errors.New("sqlkeep: SQLKEEP_MAX_CONNS is 0: use 1 or more, or unset it")
		}
		l.MinConns = min(l.MinConns, l.MaxConns) // an operator who shrinks the pool need not know the minimum
	}
	l.MaxConns = cmp.Or(l.MaxConns, 10)
	if l.MaxConns < 0 {
		return nil, fmt.Errorf("sqlkeep: Limits.MaxConns is %d: use a positive number, or 0 for the default", l.MaxConns)
	}
	if l.MinConns < 0 || l.MinConns > l.MaxConns {
		name := "Limits.MinConns"
		if slices.Contains(fromEnv, "MinConns") {
			name = "SQLKEEP_MIN_CONNS"
		}
		return nil, fmt.Errorf("sqlkeep: %s is %d: use 0 to MaxConns, which is %d", name, l.MinConns, l.MaxConns)
	}
	if err := checkDuration("Limits.AcquireTimeout", l.AcquireTimeout); err != nil {
		return nil, err
	}

	p := public.pool
	if err := p.seesReturns(db); err != nil {
		return nil, err
	}
	lim := &limit{db, l.MinConns, zeroIfOff(l.AcquireTimeout, 5*time.Second), p.lifetimeOf(db), fromEnv}
	db.SetMaxOpenConns(0) // before followDB can take it for a new size
	if !p.limit.CompareAndSwap(nil, lim) {
		return nil, fmt.Errorf("sqlkeep: pool %q is already limited: share the DB that Limit returned", p.name)
	}
	p.resize(l.MaxConns)
	p.followDB()
	return &DB{db, p}, nil
}

// seesReturns fails if a wrapper above us hides IsValid. The queue would then never
// get a session back.
func (p *pool) seesReturns(db *sql.DB) error {
	if p.monitor.ReturnsVisible.Load() {
		return nil
	}
	before := db.Stats().MaxOpenConnections
	db.SetMaxOpenConns(0) // so that the probe need not wait
	defer db.SetMaxOpenConns(before)
	if err := borrowNothing(db); err != nil {
		return err
	}
	if !p.monitor.ReturnsVisible.Load() {
		return errors.New("sqlkeep: a wrapper above sqlkeep hides IsValid, so Limit would never see a connection come back: put sqlkeep above it")
	}
	return nil
}

// borrowNothing takes a handle and returns it, without touching any session.
func borrowNothing(db *sql.DB) error {
	c, err := db.Conn(&scope{Context: context.Background(), probing: true})
	if err != nil {
		return err
	}
	return c.Close()
}

// resize moves the limit on connections from database/sql to the queue.
func (p *pool) resize(maxConns int) {
	l := p.limit.Load()
	p.monitor.MinConns.Store(int64(min(l.minConns, maxConns)))
	p.queue.Resize(maxConns, l.minConns)
	l.db.SetMaxOpenConns(0)
	l.db.SetMaxIdleConns(unlimited)
}

// followDB applies to the sessions what the application has set on the plain DB.
func (p *pool) followDB() {
	l := p.limit.Load()
	if l == nil {
		p.warnOfUnusedLimits()
		return
	}
	if n := l.db.Stats().MaxOpenConnections; n > 0 {
		p.resize(n)
		_ = borrowNothing(l.db) // a return wakes the callers that have queued in database/sql meanwhile
	}
	p.env.DBLifetime.Store(int64(l.lifetime()))
}

// warnOfUnusedLimits is for a pool that is in use without Limit. It leaves the
// application time to call that after a first query.
func (p *pool) warnOfUnusedLimits() {
	const startUp = 5 * time.Second
	if len(p.limitsInEnv) > 0 && p.clock.Now() > startUp {
		p.log.Post(events.NeedsLimit, events.Attrs(slog.String("settings", strings.Join(p.limitsInEnv, ",")),
			slog.String("hint", "they have no effect on this pool until the code calls sqlkeep.Limit")))
	}
}

// lifetimeOf returns the way to read what SetConnMaxLifetime has set. database/sql
// applies that to handles, and a busy pool's sessions outlive any number of those.
func (p *pool) lifetimeOf(db *sql.DB) func() time.Duration {
	mu := private.Pointer[sync.Mutex](reflect.ValueOf(db), "mu")
	lifetime := private.Pointer[time.Duration](reflect.ValueOf(db), "maxLifetime")
	if mu == nil || lifetime == nil {
		p.log.Lose("SetConnMaxLifetime on a busy pool under Limit: set Config.MaxLifetime")
		mu, lifetime = new(sync.Mutex), new(time.Duration)
	}
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return *lifetime
	}
}

func (p *pool) acquireTimeout() time.Duration {
	if l := p.limit.Load(); l != nil {
		return l.acquireTimeout
	}
	return 0
}

// timedOut counts an acquire timeout and returns its error, which applications may
// show to their clients. dial is the last dial's, or nil.
func (p *pool) timedOut(r *session.Request, dial error) error {
	p.acquireTimeouts.Add(1)
	err := fmt.Errorf("%w after %v", ErrAcquireTimeout, (p.clock.Now() - r.Asked).Round(time.Millisecond))
	switch {
	case dial == nil:
		return err
	case errors.Is(dial, driver.ErrBadConn) || errors.Is(dial, context.DeadlineExceeded):
		dial = errors.New(dial.Error()) // database/sql would retry the one, and the caller take the other for its own
	}
	return fmt.Errorf("%w; the last connect failed: %w", err, dial)
}

// SetMaxOpenConns changes Limits.MaxConns. Connections beyond a lower limit close
// as they are returned. As in database/sql, 0 or less means no limit.
func (db *DB) SetMaxOpenConns(n int) {
	if n <= 0 {
		n = unlimited
	}
	db.pool.resize(n)
}

// Stats is [database/sql.DB.Stats] for the real connections and the queue.
func (db *DB) Stats() sql.DBStats {
	stats, waits, plain := (&Pool{db.DB, db.pool}).Stats(), db.pool.queue.Waits(), db.DB.Stats()
	return sql.DBStats{
		MaxOpenConnections: stats.MaxConns, OpenConnections: stats.InUse + stats.Idle, InUse: stats.InUse, Idle: stats.Idle,
		WaitCount: int64(waits.Count), WaitDuration: waits.Time,
		MaxIdleClosed:     plain.MaxIdleClosed,
		MaxIdleTimeClosed: plain.MaxIdleTimeClosed + int64(stats.Closed[session.Idle.Key()]),
		MaxLifetimeClosed: plain.MaxLifetimeClosed + int64(stats.Closed[session.Lifetime.Key()]),
	}
}

// GetDBConn returns the embedded DB. GORM looks for this method.
func (db *DB) GetDBConn() (*sql.DB, error) { return db.DB, nil }
