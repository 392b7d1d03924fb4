package recipes_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/database/postgres"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	"github.com/sqlkeep/sqlkeep/examples/recipes"
)

const createOrders = "CREATE TABLE orders (id bigserial PRIMARY KEY, customer text NOT NULL);\n"

var longStatement = "INSERT INTO orders (customer) " + servers.PGX.Sleep(longHold) + ";\n"

func files(contents map[string]string) fstest.MapFS {
	dir := fstest.MapFS{}
	for name, text := range contents {
		dir[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return dir
}

func TestGooseOutlastsThePoolsLimits(t *testing.T) {
	s := newEmptyShop(t)
	pool := s.open(s.strictConfig())
	migrations := files(map[string]string{
		"1_create.sql": "-- +goose Up\n" + createOrders,
		"2_long.sql":   "-- +goose Up\n" + longStatement,
		"3_index.sql":  "-- +goose NO TRANSACTION\n-- +goose Up\nCREATE INDEX CONCURRENTLY ON orders (customer);\n",
		"4_empty.sql":  "-- +goose Up\n",
	})
	idle := goose.NewGoMigration(5, &goose.GoFunc{RunTx: func(context.Context, *sql.Tx) error {
		time.Sleep(longHold)
		return nil
	}}, nil)
	locker, err := lock.NewPostgresSessionLocker()
	require.NoError(t, err)

	for range 2 {
		require.NoError(t, recipes.Goose(t.Context(), pool, migrations, goose.WithGoMigrations(idle), goose.WithSessionLocker(locker)))
	}

	assert.Equal(t, 1, s.orderCount())
	s.assertSentFrom("application='", "recipes.Goose", "provider.Up")
	s.assertSentFrom("CREATE INDEX CONCURRENTLY", "recipes.Goose", "provider.Up")
}

func TestMigrateOutlastsTheApplicationsLimits(t *testing.T) {
	s := newEmptyShop(t)
	migrations, err := iofs.New(files(map[string]string{
		"1_create.up.sql": createOrders + "CREATE INDEX ON orders (customer);",
		"2_long.up.sql":   longStatement,
		"3_index.up.sql":  "CREATE INDEX CONCURRENTLY ON orders (id, customer)",
		"4_empty.up.sql":  "-- nothing to do\n",
	}), ".")
	require.NoError(t, err)

	t.Setenv("SQLKEEP_QUERY_TIMEOUT", (longHold / 4).String())
	for range 2 {
		require.NoError(t, recipes.Migrate(s.dsn, migrations))
	}
	assert.Equal(t, 1, s.orderCount())
}

func TestMigrateOnAWrappedPoolNamesNoLibraryAndCountsTheCommentInLineNumbers(t *testing.T) {
	lineOfError := func(cfg sqlkeep.Config) uint {
		s := newEmptyShop(t)
		pool := must(sqlkeep.Open("postgres", s.dsn, cfg))(t)
		defer pool.Close()
		target := must(postgres.WithInstance(pool, &postgres.Config{}))(t)
		defer target.Close()
		migrations := must(iofs.New(files(map[string]string{"1_bad.up.sql": "SELECT 1;\nSELECT FROM WHERE;\n" + strings.Repeat("SELECT 1;\n", 30)}), "."))(t)
		var failure database.Error
		require.ErrorAs(t, must(migrate.NewWithInstance("files", migrations, "postgres", target))(t).Up(), &failure)
		if !cfg.OmitComments {
			s.assertNoLibraryIsNamed()
		}
		return failure.Line
	}

	assert.EqualValues(t, 2, lineOfError(sqlkeep.Config{OmitComments: true}))
	assert.Greater(t, lineOfError(sqlkeep.Config{}), uint(2))
}
