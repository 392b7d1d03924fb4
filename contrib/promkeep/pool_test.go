package promkeep_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func open(t *testing.T, cfg sqlkeep.Config) *sql.DB {
	t.Helper()
	connector, err := sqlkeep.WrapConnector(&fakedb.DB{}, cfg)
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
