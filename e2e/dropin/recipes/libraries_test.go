package recipes_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
	"github.com/sqlkeep/sqlkeep/examples/recipes"
	"github.com/sqlkeep/sqlkeep/examples/recipes/store"
)

func TestSQLXStatementsNameTheApplication(t *testing.T) {
	s := newShop(t)

	orders, err := recipes.SQLX(t.Context(), s.open(s.config()), ada)

	require.NoError(t, err)
	assert.Equal(t, adasOrders, orders)
	s.assertSentFrom("INSERT INTO orders", "recipes.SQLX", "NamedExecContext")
	s.assertSentFrom("WHERE customer = $1", "recipes.SQLX", "SelectContext")
}

func TestSQLXKnowsThePlaceholdersOfABoundName(t *testing.T) {
	s := newShop(t)
	db, err := recipes.ConnectSQLX(t.Context(), s.dsn)
	require.NoError(t, err)
	defer db.Close()

	_, err = db.NamedExec("INSERT INTO orders (customer) VALUES (:customer)", ada)

	require.NoError(t, err)
	assert.Contains(t, observe.Tags(t, s.received("VALUES ($1)")[0])["file"], "libraries_test.go:")
}

func TestBunStatementsNameTheApplication(t *testing.T) {
	s := newShop(t)

	orders, err := recipes.Bun(sqlkeep.WithTag(t.Context(), "route", "/orders?all"), s.open(s.config()), ada)

	require.NoError(t, err)
	assert.Equal(t, adasOrders, orders)
	s.assertSentFrom(`INSERT INTO "orders"`, "recipes.Bun.func1", "NewInsert")
	assert.Equal(t, "/orders?all", s.assertSentFrom(`FROM "orders"`, "recipes.Bun", "NewSelect")["route"])
}

func TestGeneratedStatementNamesItsMethod(t *testing.T) {
	s := newShop(t)

	id, err := recipes.SQLC(t.Context(), store.New(s.open(s.config())), ada)

	require.NoError(t, err)
	assert.EqualValues(t, 1, id)
	statement := s.received("-- name: CreateOrder")[0]
	assert.Regexp(t, `^/\*application=`, statement)
	tags := observe.Tags(t, statement)
	assert.Equal(t, "store.Queries.CreateOrder", tags["func"])
	assert.Contains(t, observe.SourceLine(t, filepath.Join(recipesDir, "store"), tags["file"]), "QueryRowContext(ctx, createOrder")
}

func TestGeneratedStatementNamesItsCallerWhenThePackageIsSkipped(t *testing.T) {
	s := newShop(t)
	queries, err := recipes.LimitedQueries(s.open(recipes.SkipGenerated(s.config())), 1, observe.Patience)
	require.NoError(t, err)

	_, err = recipes.SQLC(t.Context(), queries, ada)

	require.NoError(t, err)
	s.assertSentFrom("-- name: CreateOrder", "recipes.SQLC", "queries.CreateOrder")
}

func TestGeneratedQueriesStopWaitingForAFullPool(t *testing.T) {
	s := newShop(t)
	pool := s.open(s.config())
	held, err := pool.Conn(t.Context())
	require.NoError(t, err)
	defer held.Close()
	queries, err := recipes.LimitedQueries(pool, 1, 50*time.Millisecond)
	require.NoError(t, err)

	_, err = recipes.SQLC(t.Context(), queries, ada)

	require.ErrorIs(t, err, sqlkeep.ErrAcquireTimeout)
	assert.Zero(t, s.orderCount())
}
