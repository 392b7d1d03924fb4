package recipes

import (
	"database/sql"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlkeep/sqlkeep"
)

// OpenFromPgxPool takes the place of stdlib.OpenDBFromPool.
func OpenFromPgxPool(pool *pgxpool.Pool, cfg sqlkeep.Config) (*sql.DB, error) {
	connector, err := sqlkeep.WrapConnector(stdlib.GetPoolConnector(pool), cfg)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0) // idle connections belong in pgxpool
	return db, nil
}
