package faults

import (
	"database/sql"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/proxy"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// Under pgx's pool connector, the end of a query closes its connection, and with
// it the statements, each at a round trip.
func TestReturningAPgxpoolSessionOnASilentNetworkHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	server := servers.Shared(t, servers.Postgres)
	network := proxy.New(t, server.Addr())
	pool, err := pgxpool.New(t.Context(), servers.PGX.DSN(server.NewDatabase(t).Via(network.Addr())))
	require.NoError(t, err)
	defer pool.Close()
	connector, err := sqlkeep.WrapConnector(stdlib.GetPoolConnector(pool), sqlkeep.Config{})
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	db.SetMaxIdleConns(0)

	stmt, err := db.Prepare("SELECT 1")
	require.NoError(t, err)
	rows, err := stmt.Query()
	require.NoError(t, err)
	network.Break(proxy.BlackHole)
	defer network.Break(proxy.RST)
	require.NoError(t, start(rows.Close)(hangsAfter(time.Now())))
}
