// Package sqlkeeptest makes a test fail if it leaves a connection out of its
// pool.
package sqlkeeptest

import (
	"database/sql"
	"testing"
	"time"

	"github.com/sqlkeep/sqlkeep"
)

// patience is for connections that database/sql is returning in the background,
// as it does when their context has ended.
const patience = 500 * time.Millisecond

// NoLeaks fails t for each connection that is out of db's pool, with the stack
// that took it. Defer it:
//
//	defer sqlkeeptest.NoLeaks(t, db)
//
// It cannot serve as a t.Cleanup function, because by then t.Context has ended
// and closed whatever leaked under it. It sees all of db's connections, so a
// parallel test needs a db of its own.
func NoLeaks(t testing.TB, db *sql.DB) {
	t.Helper()
	pool := sqlkeep.PoolOf(db)
	if pool == nil {
		t.Error("sqlkeeptest: the DB is not sqlkeep's: open it through sqlkeep.Register or sqlkeep.WrapConnector")
		return
	}
	holders := pool.Holders()
	for start := time.Now(); len(holders) > 0 && time.Since(start) < patience; holders = pool.Holders() {
		time.Sleep(5 * time.Millisecond)
	}
	for _, h := range holders {
		t.Errorf("sqlkeeptest: a connection is still held by a %s, taken at\n%s", h.Kind, h.Stack)
	}
}
