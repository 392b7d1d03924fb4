// Package scenario fills a PostgreSQL pool with slow calls, and measures what
// that does to fast ones.
package scenario

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"

	"github.com/sqlkeep/sqlkeep"
)

// What all cases share.
const (
	Size           = 4 // of each pool; also the number of slow calls, and of fast ones
	SlowCall       = 5 * time.Second
	AcquireTimeout = 2 * time.Second
)

// A Case is one way to set the pool up.
type Case struct {
	Name         string
	QueryTimeout time.Duration
	OwnPool      bool // for the slow calls
}

// The three cases.
var (
	OnePool      = Case{Name: "one pool"}
	QueryTimeout = Case{Name: "0.5 s query timeout", QueryTimeout: 500 * time.Millisecond}
	OwnPool      = Case{Name: "slow calls on their own pool", OwnPool: true}
)

// A Result tells how the calls of one case fared.
type Result struct {
	Slow, Fast  [Size]error
	Queued      int64 // fast calls that found no free connection
	LongestWait time.Duration
}

// Measure starts the slow calls, and makes the fast ones as soon as those hold
// their connections.
func Measure(ctx context.Context, postgres driver.Connector, c Case) (Result, error) {
	var r Result
	fastDB, err := open(postgres, sqlkeep.Config{Name: "api", QueryTimeout: c.QueryTimeout})
	if err != nil {
		return r, err
	}
	defer fastDB.Close()
	if err := fastDB.PingContext(ctx); err != nil {
		return r, err
	}
	slowDB := fastDB
	if c.OwnPool {
		if slowDB, err = open(postgres, sqlkeep.Config{Name: "reports"}); err != nil {
			return r, err
		}
		defer slowDB.Close()
	}

	var calls sync.WaitGroup
	ended := make(chan struct{}, Size)
	for i := range Size {
		calls.Go(func() {
			r.Slow[i] = slowReport(ctx, slowDB)
			ended <- struct{}{}
		})
	}
	for pool := sqlkeep.PoolOf(slowDB.DB); pool.Stats().InUse < Size && len(ended) == 0; {
		time.Sleep(time.Millisecond)
	}

	queuedBefore := fastDB.Stats().WaitCount
	var waits [Size]time.Duration
	for i := range Size {
		calls.Go(func() { waits[i], r.Fast[i] = fastLookup(ctx, fastDB) })
	}
	calls.Wait()
	r.Queued = fastDB.Stats().WaitCount - queuedBefore
	for _, wait := range waits {
		r.LongestWait = max(r.LongestWait, wait)
	}
	return r, nil
}

func open(postgres driver.Connector, cfg sqlkeep.Config) (*sqlkeep.DB, error) {
	connector, err := sqlkeep.WrapConnector(postgres, cfg)
	if err != nil {
		return nil, err
	}
	return sqlkeep.Limit(sql.OpenDB(connector), sqlkeep.Limits{MaxConns: Size, AcquireTimeout: AcquireTimeout})
}

func slowReport(ctx context.Context, db *sqlkeep.DB) error {
	_, err := db.ExecContext(ctx, "SELECT pg_sleep($1)", SlowCall.Seconds())
	return err
}

// fastLookup takes its connection in a step of its own, to time the wait apart
// from the query.
func fastLookup(ctx context.Context, db *sqlkeep.DB) (wait time.Duration, err error) {
	start := time.Now()
	conn, err := db.Conn(ctx)
	wait = time.Since(start)
	if err != nil {
		return wait, err
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, "SELECT 1")
	return wait, err
}
