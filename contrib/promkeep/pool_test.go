package promkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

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

// hold keeps a connection out for d.
func hold(t *testing.T, db *sql.DB, d time.Duration) {
	t.Helper()
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	time.Sleep(d)
	require.NoError(t, conn.Close())
}
