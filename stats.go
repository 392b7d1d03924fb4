package sqlkeep

import (
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
	"github.com/sqlkeep/sqlkeep/internal/private"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A Pool shows the state of one [database/sql.DB]. Its methods need no
// connection, and are safe for concurrent use.
type Pool struct {
	db   *sql.DB
	pool *pool
}

// PoolOf returns the pool behind db, or nil if sqlkeep is not among db's
// drivers.
func PoolOf(db *sql.DB) *Pool {
	outermost, ok := private.Inside[driver.Connector](db)
	if !ok {
		return nil
	}
	c, ok := layerOf[*connector](outermost)
	if !ok {
		return nil
	}
	return &Pool{db, c.pool}
}

// Name returns Config.Name, made unique among the open pools.
func (p *Pool) Name() string { return p.pool.name }

// Evict retires every connection: the idle ones now, the others when they are
// returned. It leaves those to an embedded engine alone.
func (p *Pool) Evict() {
	p.pool.env.Evictions.Add(1)
	p.pool.monitor.Round()
}

// Stats is a snapshot of a pool. Counters and histograms run from its opening.
type Stats struct {
	// MaxConns is the limit on open connections, or 0 if there is none.
	MaxConns int
	InUse    int
	Idle     int

	// Limited tells whether the pool is under [Limit]. The rest of this group is
	// zero otherwise.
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
	// "evicted", "reclaimed", "transaction" (one was left open) and "failover".
	Closed map[string]uint64

	// Degraded says what sqlkeep cannot do for this pool, and why.
	Degraded []string
}

// A Histogram is a distribution of durations.
type Histogram struct {
	Count uint64
	Sum   time.Duration
	// Buckets ascend, and are the same in every histogram. Each duration counts
	// in one of them.
	Buckets []Bucket
}

// A Bucket holds the durations above the Max of the one before it.
type Bucket struct {
	// Max is the longest that belongs here; in the last bucket, the longest
	// there is.
	Max   time.Duration
	Count uint64
	Sum   time.Duration
}

func newHistogram(h *metrics.Histogram) Histogram {
	out := Histogram{Buckets: make([]Bucket, len(h))}
	for i, b := range h {
		out.Buckets[i] = Bucket{Max: metrics.BucketMax[i], Count: b.Count, Sum: b.Sum}
		out.Count += b.Count
		out.Sum += b.Sum
	}
	return out
}

// Stats returns the pool's figures as they are now.
func (p *Pool) Stats() Stats {
	pool := p.pool
	pool.followDB()
	totals := pool.monitor.Totals()
	stats := Stats{
		MaxConns: p.db.Stats().MaxOpenConnections, InUse: totals.InUse, Idle: totals.Idle,
		Limited: pool.limit.Load() != nil,
		Hold:    newHistogram(&totals.Holds), Connect: newHistogram(&totals.Connects),

		ConnectFailures: pool.connectFailures.Load(),
		QueryTimeouts:   pool.queryTimeouts.Load(),
		Validations:     pool.env.Validations.Load(),
		Leaks:           pool.leaks.Load(),
		Closed:          map[string]uint64{},
		Degraded:        pool.log.Lost(),
	}
	if stats.Limited {
		stats.MaxConns, stats.MinConns = pool.queue.Size()
		if stats.MaxConns == unlimited {
			stats.MaxConns = 0
		}
		stats.Waiting, stats.AcquireTimeouts = pool.queue.Waits().Now, pool.acquireTimeouts.Load()
	} else {
		totals.Waits = metrics.Histogram{} // they leave out the wait in database/sql
	}
	stats.Wait = newHistogram(&totals.Waits)
	for why := session.Unused; why < session.Reasons; why++ {
		stats.Closed[why.Key()] += totals.Closes[why]
	}
	return stats
}

// A Holder describes one connection that is out of the pool.
type Holder struct {
	// Kind is "Conn", "Tx" or "Rows" for what keeps the connection out, or
	// "call" for a statement that returns it by itself.
	Kind string
	// File, Func and Stack tell what took the connection, in the form of the
	// file and func tags and of a panic.
	File, Func, Stack string
	// LastFile and LastFunc tell where the holder last used it, if it has.
	LastFile, LastFunc string
	// SessionID is the server's id for the session, or 0 if that is not known or
	// a pooler has made it up.
	SessionID int64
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
	holds, now := p.pool.monitor.Holds(), p.pool.clock.Now()
	holders := make([]Holder, len(holds))
	for i, v := range holds {
		holders[i] = Holder{
			Kind: v.Kind(), File: v.Stack.Name().File, Func: v.Stack.Name().Func, Stack: v.Stack.String(),
			SessionID: v.Session.Dialect.SessionID(), Tags: p.pool.tagMap(v.Tags),
			Held: now - v.Since, Running: v.Activity.Running(), Leaked: v.Leak != nil,
		}
		if v.Last != nil {
			holders[i].LastFile, holders[i].LastFunc = v.Last.Name().File, v.Last.Name().Func
		}
	}
	return holders
}
