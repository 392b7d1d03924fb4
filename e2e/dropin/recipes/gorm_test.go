package recipes_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
	"github.com/sqlkeep/sqlkeep/examples/recipes"
)

// A widerOrder is a later version of the model.
type widerOrder struct {
	recipes.Order
	Note string
}

func (widerOrder) TableName() string { return "orders" }

func openGORM(t *testing.T, pool gorm.ConnPool, prepare bool) *gorm.DB {
	db, err := recipes.OpenGORM(pool, &gorm.Config{PrepareStmt: prepare, TranslateError: true, Logger: logger.Discard})
	require.NoError(t, err)
	return db
}

func limit(t *testing.T, pool *sql.DB, wait time.Duration) *sqlkeep.DB {
	limited, err := sqlkeep.Limit(pool, sqlkeep.Limits{MaxConns: 1, AcquireTimeout: wait})
	require.NoError(t, err)
	return limited
}

func TestGORMMigratesRepeatedlyAndNamesTheApplication(t *testing.T) {
	for _, c := range []struct {
		name             string
		prepare, limited bool
	}{
		{name: "default"},
		{name: "prepared statements", prepare: true},
		{name: "limited", limited: true},
		{name: "limited with prepared statements", prepare: true, limited: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newEmptyShop(t)
			pool := s.open(s.config())
			var connPool gorm.ConnPool = pool
			if c.limited {
				connPool = limit(t, pool, observe.Patience)
			}
			db := openGORM(t, connPool, c.prepare)
			ctx := sqlkeep.WithTag(t.Context(), "route", "/orders")

			for run := 1; run <= 3; run++ {
				orders, err := recipes.GORM(ctx, db, ada)
				require.NoError(t, err)
				assert.Len(t, orders, run)
			}
			s.assertSentFrom(`CREATE TABLE "orders"`, "recipes.GORM", "AutoMigrate")
			s.assertSentFrom(`INSERT INTO "orders"`, "recipes.GORM", "db.Create")
			tags := s.assertSentFrom("WHERE customer = $1", "recipes.GORM", "Find(")
			assert.Equal(t, !c.prepare, tags["route"] != "", "a cached statement has no context tags")

			// A cached SELECT * would now fail with "cached plan must not change result type".
			for range 3 {
				require.NoError(t, db.WithContext(sqlkeep.WithRequestTag(ctx, "request_id", "r-1")).AutoMigrate(&widerOrder{}))
			}
			assert.ErrorIs(t, db.Create(&recipes.Order{ID: 1}).Error, gorm.ErrDuplicatedKey)
			s.assertNoLibraryIsNamed()

			behind, err := db.DB()
			require.NoError(t, err)
			assert.Same(t, pool, behind)
		})
	}
}

// GORM prepares a statement in the first transaction that needs it, and keeps it.
func TestGORMPreparedStatementNeverCarriesAnotherRequestsTags(t *testing.T) {
	s := newShop(t)
	db := openGORM(t, s.open(s.config()), true)

	for _, route := range []string{"first", "second", "third"} {
		require.NoError(t, db.WithContext(sqlkeep.WithTag(t.Context(), "route", route)).Create(&recipes.Order{Customer: route}).Error)
	}

	inserts := s.received(`INSERT INTO "orders"`)
	require.Len(t, inserts, 3)
	assert.Contains(t, []string{"", "second"}, observe.Tags(t, inserts[1])["route"])
	assert.Contains(t, []string{"", "third"}, observe.Tags(t, inserts[2])["route"])
}

func TestGORMStopsWaitingForAFullPool(t *testing.T) {
	s := newShop(t)
	pool := s.open(s.config())
	require.NoError(t, pool.Ping())
	limited := limit(t, pool, 200*time.Millisecond)
	db, preparing := openGORM(t, limited, false), openGORM(t, limited, true)
	require.NoError(t, preparing.Find(new([]recipes.Order)).Error)
	held, err := pool.Conn(t.Context())
	require.NoError(t, err)
	defer held.Close()
	ctx, cancel := context.WithTimeout(t.Context(), observe.Patience)
	defer cancel()

	assert.ErrorIs(t, db.WithContext(ctx).Find(new([]recipes.Order)).Error, sqlkeep.ErrAcquireTimeout)
	assert.ErrorIs(t, db.WithContext(ctx).Create(&recipes.Order{}).Error, sqlkeep.ErrAcquireTimeout)
	assert.ErrorIs(t, preparing.WithContext(limited.Context(ctx)).Find(new([]recipes.Order)).Error, sqlkeep.ErrAcquireTimeout)
}
