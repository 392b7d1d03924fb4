package httpkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
)

// A nullDriver gives connections that can be held, and no more.
type nullDriver struct{}

func (d nullDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d nullDriver) Open(string) (driver.Conn, error)             { return d, nil }
func (d nullDriver) Driver() driver.Driver                        { return d }
func (nullDriver) Ping(context.Context) error                     { return nil }
func (nullDriver) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (nullDriver) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (nullDriver) Close() error                                   { return nil }

func open(t *testing.T, cfg sqlkeep.Config) *sql.DB {
	t.Helper()
	connector, err := sqlkeep.WrapConnector(nullDriver{}, cfg)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// keep returns a function that holds the result of DB.Conn until the test ends,
// so that the call site stays the test's own line.
func keep(t *testing.T) func(*sql.Conn, error) {
	return func(conn *sql.Conn, err error) {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
}
