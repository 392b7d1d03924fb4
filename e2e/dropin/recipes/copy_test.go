package recipes_test

import (
	"database/sql"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/examples/recipes"
)

func TestCopyInReachesTheDriverUntouched(t *testing.T) {
	s := newShop(t)
	tx, err := s.opened(sql.Open("sqlkeep/postgres", s.dsn)).BeginTx(t.Context(), nil)
	require.NoError(t, err)

	require.NoError(t, recipes.CopyIn(t.Context(), tx, slices.Repeat([]string{"Ada"}, 1000)))
	require.NoError(t, tx.Commit())

	assert.Equal(t, 1000, s.orderCount())
	assert.Equal(t, []string{`COPY "orders" ("customer") FROM STDIN`}, s.received("COPY"))
}

func TestLongCopyFromIsNeitherLeakNorTimeout(t *testing.T) {
	s := newShop(t)
	cfg := s.strictConfig()
	cfg.ReclaimLeaks = true
	customers := pgx.CopyFromSlice(2, func(int) ([]any, error) {
		time.Sleep(longHold)
		return []any{"Ada"}, nil
	})

	copied, err := recipes.CopyFrom(t.Context(), s.open(cfg), customers)

	require.NoError(t, err)
	assert.EqualValues(t, 2, copied)
	assert.Equal(t, 2, s.orderCount())
}
