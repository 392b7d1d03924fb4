package recipes

import (
	"database/sql"
	"errors"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database/postgres"
	"github.com/golang-migrate/migrate/v4/source"
)

// Migrate applies migrations with golang-migrate. It takes no context that could lift
// SQLKEEP_QUERY_TIMEOUT, so it gets a pool without sqlkeep.
func Migrate(dsn string, migrations source.Driver) error {
	pool, err := sql.Open("postgres", dsn) // lib/pq, whose errors package postgres reads
	if err != nil {
		return err
	}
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
