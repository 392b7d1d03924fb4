package recipes

import (
	"context"
	"database/sql"
	"time"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/examples/recipes/store"
)

// LimitedQueries returns generated queries that wait for a connection no longer
// than wait.
func LimitedQueries(pool *sql.DB, size int, wait time.Duration) (*store.Queries, error) {
	db, err := sqlkeep.Limit(pool, sqlkeep.Limits{MaxConns: size, AcquireTimeout: wait})
	if err != nil {
		return nil, err
	}
	return store.New(db), nil
}

// SkipGenerated makes comments name the caller of a generated method.
func SkipGenerated(cfg sqlkeep.Config) sqlkeep.Config {
	cfg.SkipPackages = append(cfg.SkipPackages, "github.com/sqlkeep/sqlkeep/examples/recipes/store")
	return cfg
}

// SQLC stores an order through generated code.
func SQLC(ctx context.Context, queries *store.Queries, order Order) (id int64, err error) {
	return queries.CreateOrder(ctx, order.Customer)
}
