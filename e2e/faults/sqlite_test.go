package faults

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/sqlkeep/sqlkeep"
)

func TestInMemorySQLiteKeepsItsData(t *testing.T) {
	t.Parallel()
	const (
		short        = 20 * time.Millisecond
		endlessQuery = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT max(n) FROM up"
		endlessWrite = "INSERT INTO kept " + endlessQuery
	)
	timed := sqlkeep.WithQueryTimeout(t.Context(), short)
	idle := func(*testing.T, *sql.DB) { time.Sleep(pastValidateAfter) }
	type event struct {
		label
		config sqlkeep.Config
		happen func(*testing.T, *sql.DB)
	}
	each(t, []event{
		{label: "exec timeout", happen: func(t *testing.T, db *sql.DB) {
			require.ErrorIs(t, errOf(db.ExecContext(timed, endlessWrite)), context.DeadlineExceeded)
		}},
		{label: "query timeout", happen: func(t *testing.T, db *sql.DB) {
			require.ErrorIs(t, expect(db.QueryRowContext(timed, endlessQuery), 0), context.DeadlineExceeded)
		}},
		{label: "deadline", happen: func(t *testing.T, db *sql.DB) {
			ctx, _ := deadlineIn(t, short)
			require.Error(t, errOf(db.ExecContext(ctx, endlessWrite)))
		}},
		{label: "cancelled transaction", happen: func(t *testing.T, db *sql.DB) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			require.NoError(t, errOf(tx.Exec("DELETE FROM kept")))
		}},
		{label: "timeout in a transaction", happen: func(t *testing.T, db *sql.DB) {
			tx, err := db.Begin()
			require.NoError(t, err)
			require.ErrorIs(t, errOf(tx.ExecContext(timed, endlessWrite)), context.DeadlineExceeded)
			// SQLite has rolled back by itself, and would commit this at once.
			assert.Error(t, errOf(tx.Exec("DELETE FROM kept")))
			assert.Error(t, tx.Commit())
		}},
		{"shorter deadline in a transaction", sqlkeep.Config{QueryTimeout: time.Hour}, func(t *testing.T, db *sql.DB) {
			tx, err := db.Begin()
			require.NoError(t, err)
			defer tx.Rollback()
			ctx, _ := deadlineIn(t, 10*short)
			require.Error(t, errOf(tx.ExecContext(ctx, endlessWrite)))
			assert.Error(t, errOf(tx.Exec("DELETE FROM kept")))
		}},
		{label: "idleness", happen: idle},
		{"impossible validation timeout", sqlkeep.Config{KeepAlive: short, ValidateTimeout: time.Nanosecond}, idle},
		{"MaxIdleTime", sqlkeep.Config{MaxIdleTime: short}, idle},
		{"MaxLifetime", sqlkeep.Config{MaxLifetime: short}, idle},
		{label: "Evict", happen: func(_ *testing.T, db *sql.DB) { sqlkeep.PoolOf(db).Evict() }},
	}, func(t *testing.T, e event) {
		db, err := register(&sqlite.Driver{}, ":memory:", e.config)
		require.NoError(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		require.NoError(t, errOf(db.Exec("CREATE TABLE kept AS SELECT 42 AS n")))

		e.happen(t, db)

		assert.NoError(t, expect(db.QueryRow("SELECT sum(n) FROM kept"), 42))
	})
}
