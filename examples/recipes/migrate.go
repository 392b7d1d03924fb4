package recipes

import (
	"database/sql"
	"errors"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database/postgres"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/lib/pq"

	"github.com/sqlkeep/sqlkeep"
)

// Migrate applies migrations with golang-migrate. It takes no context, so the
// limits are lifted on a pool of its own.
func Migrate(dsn string, cfg sqlkeep.Config, migrations source.Driver) error {
	cfg.LeakThreshold, cfg.QueryTimeout = sqlkeep.Off, sqlkeep.Off
	plain, err := pq.NewConnector(dsn) // the driver whose errors package postgres reads
	if err != nil {
		return err
	}
	connector, err := sqlkeep.WrapConnector(plain, cfg)
	if err != nil {
		return err
	}
	pool := sql.OpenDB(connector)
	defer pool.Close()
	database, err := postgres.WithInstance(pool, &postgres.Config{})
	if err != nil {
		return err
	}
	defer database.Close()
	m, err := migrate.NewWithInstance("migrations", migrations, "postgres", database)
	if err != nil {
		return err
	}
	if err := m.Up(); !errors.Is(err, migrate.ErrNoChange) {
		return err
	}
	return nil
}
