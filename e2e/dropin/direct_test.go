package dropin_test

import (
	"context"
	"database/sql/driver"
	"testing"

	"github.com/ngrok/sqlmw"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	known "github.com/sqlkeep/sqlkeep/internal/dialect"
)

// answering runs no Exec, and says that each has changed 42 rows.
type answering struct{ sqlmw.NullInterceptor }

func (answering) ConnExecContext(context.Context, driver.ExecerContext, string, []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(42), nil
}

func TestMySQLPreparesAStatementWithArgumentsOnlyWhereItWouldBare(t *testing.T) {
	t.Parallel()
	d := servers.MySQL
	target := newDatabase(t, d)
	conn, err := d.Connector(t, target).Connect(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	mysql, _ := known.Inspect(conn)
	assert.True(t, mysql.Traits().PreparesArgs, "the driver's setting is found")

	beneath, err := sqlmw.Driver(d.Connector(t, target).Driver(), answering{}).(driver.DriverContext).OpenConnector(d.DSN(target))
	require.NoError(t, err)
	for name, c := range map[string]struct {
		connector           driver.Connector
		interceptors        []sqlmw.Interceptor
		asPrepared, changed int64
	}{
		"by default":                      {connector: d.Connector(t, target), asPrepared: 1},
		"with interpolateParams":          {connector: d.Connector(t, target.With("interpolateParams", "true"))},
		"with an interceptor":             {connector: d.Connector(t, target), interceptors: []sqlmw.Interceptor{answering{}}, changed: 42},
		"with another wrapper beneath it": {connector: beneath, changed: 42},
	} {
		t.Run(name, func(t *testing.T) {
			db := openOne(t, wrap(t, c.connector, sqlkeep.Config{Interceptors: c.interceptors}))
			result, err := db.ExecContext(t.Context(), "DO ?", 1)
			require.NoError(t, err)
			changed, err := result.RowsAffected()
			require.NoError(t, err)
			var counter string
			var asPrepared int64
			require.NoError(t, db.QueryRowContext(t.Context(), "SHOW SESSION STATUS LIKE 'Com_stmt_execute'").Scan(&counter, &asPrepared))
			assert.Equal(t, []int64{c.asPrepared, c.changed}, []int64{asPrepared, changed})
		})
	}
}
