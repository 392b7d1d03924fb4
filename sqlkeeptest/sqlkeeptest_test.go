package sqlkeeptest_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
	"github.com/sqlkeep/sqlkeep/sqlkeeptest"
)

type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Error(args ...any)                 { r.failures = append(r.failures, fmt.Sprint(args...)) }
func (r *recorder) Errorf(format string, args ...any) { r.Error(fmt.Sprintf(format, args...)) }

// failures runs body as a user's test would, and returns what NoLeaks said.
func failures(t *testing.T, body func(ctx context.Context, db *sql.DB)) []string {
	r := &recorder{TB: t}
	synctest.Test(t, func(t *testing.T) {
		c, err := sqlkeep.WrapConnector(&fakedb.DB{}, sqlkeep.Config{LeakThreshold: sqlkeep.Off})
		require.NoError(t, err)
		db := sql.OpenDB(c)
		defer db.Close()
		defer sqlkeeptest.NoLeaks(r, db)
		body(t.Context(), db)
	})
	return r.failures
}

func forgetRows(ctx context.Context, db *sql.DB) { _, _ = db.QueryContext(ctx, "SELECT n") }

func TestLeakFailsTheTestWithItsStack(t *testing.T) {
	got := failures(t, forgetRows)
	require.Len(t, got, 1)
	assert.Regexp(t, `(?s)Rows.*forgetRows\n\t\S+sqlkeeptest_test.go:\d+`, got[0])
}

func TestConnectionOnItsWayBackIsNoLeak(t *testing.T) {
	assert.Empty(t, failures(t, func(ctx context.Context, db *sql.DB) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		forgetRows(ctx, db)
	}))
}

func TestDBWithoutSqlkeepFailsTheTest(t *testing.T) {
	db, r := sql.OpenDB(&fakedb.DB{}), &recorder{TB: t}
	defer db.Close()
	sqlkeeptest.NoLeaks(r, db)
	assert.Len(t, r.failures, 1)
}
