package sqlkeep

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/drivers"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A Pool shows the state of one [database/sql.DB]. Its methods need no
// connection, and are safe for concurrent use.
type Pool struct {
	db   *sql.DB
	from *connector
}

// PoolOf returns the pool behind db, or nil if sqlkeep is not among db's
// drivers.
func PoolOf(db *sql.DB) *Pool {
	outermost, ok := drivers.Inside[driver.Connector](db)
	if !ok {
		return nil
	}
	c, ok := layerOf[*connector](outermost)
	if !ok {
		return nil
	}
	return &Pool{db: db, from: c}
}

// Name returns Config.Name, made unique among the open pools.
func (p *Pool) Name() string { return p.from.pool.name }

// Evict retires every connection, as after a failover: the idle ones now, the
// others when they are returned. It leaves those to an embedded engine alone.
func (p *Pool) Evict() {
	p.from.pool.evictions.Add(1)
	p.from.pool.watchdog.run()
}

// Stats is a snapshot of a pool. Counters and histograms run from its opening.
type Stats struct {
	// MaxConns is the DB's limit on open connections, or 0 if it has none.
	MaxConns int
	InUse    int
	Idle     int

	// Limited tells whether the pool is under [Limit]. The rest of this group is
	// zero otherwise, and counts the calls made through a [DB] or with
	// [DB.Context].
	Limited         bool
	MinConns        int
	Waiting         int       // callers queued for a connection right now
	Wait            Histogram // from asking for a connection to having it
	AcquireTimeouts uint64

	Hold            Histogram // from taking a connection to returning it
	Connect         Histogram // dial, TLS, login and OnConnect
	ConnectFailures uint64
	QueryTimeouts   uint64
	Validations     uint64 // pings and runs of ValidateQuery by sqlkeep
	Leaks           uint64

	// Closed counts connections by why they were closed. It always has the keys
	// "pool" (database/sql had no more use for it), "broken" (a call failed),
	// "validation", "reset", "timeout", "cancelled", "lifetime", "idle",
	// "evicted" and "reclaimed".
	Closed map[string]uint64
}

type closeReason uint8

const (
	alive closeReason = iota
	closedByPool
	closedBroken
	closedValidation
	closedReset
	closedTimeout
	closedCancelled
	closedLifetime
	closedIdle
	closedEvicted
	closedReclaimed
)

var closeReasons = [...]string{
	closedByPool: "pool", closedBroken: "broken", closedValidation: "validation", closedReset: "reset",
	closedTimeout: "timeout", closedCancelled: "cancelled", closedLifetime: "lifetime", closedIdle: "idle",
	closedEvicted: "evicted", closedReclaimed: "reclaimed",
}

// Stats returns the pool's figures as they are now.
func (p *Pool) Stats() Stats {
	pool := p.from.pool
	stats := Stats{
		MaxConns:        p.db.Stats().MaxOpenConnections,
		ConnectFailures: pool.connectFailures.Load(),
		QueryTimeouts:   pool.queryTimeouts.Load(),
		Validations:     pool.validations.Load(),
		Leaks:           pool.leaks.Load(),
		Closed:          make(map[string]uint64, len(closeReasons)),
	}
	var waits histogram
	if l := pool.limiter.Load(); l != nil {
		stats.Limited, stats.MaxConns, stats.MinConns = true, l.MaxConns, l.MinConns
		stats.Waiting, stats.AcquireTimeouts = int(l.waiting.Load()), l.timeouts.Load()
		l.waitsMu.Lock()
		waits = l.waits
		l.waitsMu.Unlock()
	}

	pool.mu.Lock()
	holds, connects, closes := pool.pastHolds, pool.connects, pool.closes
	pool.eachLocked(func(s *session) {
		holds.merge(&s.holds)
		switch {
		case s.held:
			stats.InUse++
		case s.reason == alive:
			stats.Idle++
		}
	})
	pool.mu.Unlock()

	stats.Wait, stats.Hold, stats.Connect = waits.snapshot(), holds.snapshot(), connects.snapshot()
	for why := closedByPool; int(why) < len(closeReasons); why++ {
		stats.Closed[closeReasons[why]] = closes[why]
	}
	return stats
}

// A Holder describes one connection that is out of the pool.
type Holder struct {
	// Kind is "Conn", "Tx" or "Rows" for what keeps the connection out, or
	// "call" for a statement that returns it by itself.
	Kind string
	// File, Func and Stack tell what took the connection, in the form of the
	// file and func tags and of a panic. They are empty if comments, leak
	// detection and Limit all have no use for them.
	File, Func, Stack string
	// Tags are the fixed tags and those of the holder's context.
	Tags map[string]string
	Held time.Duration
	// Running tells whether a call into the driver is under way.
	Running bool
	// Leaked tells whether the hold has been reported.
	Leaked bool
}

// Holders returns the connections that are out, longest held first.
func (p *Pool) Holders() []Holder {
	records := p.from.pool.holders()
	holders := make([]Holder, len(records))
	for i, record := range records {
		holders[i] = record.resolve()
	}
	return holders
}

// A holderRecord is a Holder without the parts that are slow to build under a
// lock.
type holderRecord struct {
	Holder
	pcs  []uintptr
	tags [2]sqltext.Tags
}

func (p *pool) holders() (records []holderRecord) {
	p.each(func(s *session) {
		if s.held {
			records = append(records, s.holder(p.now()))
		}
	})
	slices.SortFunc(records, func(a, b holderRecord) int { return cmp.Compare(b.Held, a.Held) })
	return records
}

// holder needs s.mu.
func (s *session) holder(now time.Duration) holderRecord {
	r := holderRecord{
		Holder: Holder{
			Kind:    s.kind(),
			Held:    now - s.hold.since,
			Running: s.step.Load()&running != 0 || s.chore != nil,
			Leaked:  s.hold.report != nil,
		},
		pcs:  slices.Clone(s.trace.PCs()),
		tags: [2]sqltext.Tags{s.pool.tags, s.hold.scope.tags},
	}
	if caller := s.trace.Caller; caller != nil {
		r.File, r.Func = caller.File, caller.Func
	}
	return r
}

// kind needs s.mu.
func (s *session) kind() string {
	switch {
	case s.trace.Doing&stack.Conn != 0:
		return "Conn"
	case s.trace.Doing&stack.Begin != 0 || s.watched.tx != nil:
		return "Tx"
	case s.hasOpen():
		return "Rows"
	}
	return "call"
}

func (r holderRecord) resolve() Holder {
	r.Stack, r.Tags = stack.Format(r.pcs), map[string]string{}
	for _, tag := range slices.Concat(r.tags[:]...) {
		r.Tags[tag.Key] = tag.Value
	}
	return r.Holder
}
