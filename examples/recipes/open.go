package recipes

import (
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlkeep/sqlkeep"
)

// Open returns an ordinary pool with sqlkeep in front of pgx.
func Open(dsn string, cfg sqlkeep.Config) (*sql.DB, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	connector, err := sqlkeep.WrapConnector(stdlib.GetConnector(*config), cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
