package recipes_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	"github.com/sqlkeep/sqlkeep/examples/recipes"
)

func TestSlowLogNamesEachSlowStatementWithoutItsArguments(t *testing.T) {
	const slowAfter = 20 * time.Millisecond
	for _, d := range servers.Drivers {
		t.Run(d.Name, func(t *testing.T) {
			var log, patientLog observe.Log
			cfg := recipes.WithSlowLog(recipes.WithSlowLog(sqlkeep.Config{}, log.Logger(), slowAfter), patientLog.Logger(), time.Hour)
			connector, err := sqlkeep.WrapConnector(d.Connector(t, servers.Shared(t, d.Kind).NewDatabase(t)), cfg)
			require.NoError(t, err)
			db := sql.OpenDB(connector)
			defer db.Close()
			slow := d.Sleep(2*slowAfter) + " WHERE '' <> " + d.Placeholder(1)

			_, err = db.Exec(slow, "secret")
			require.NoError(t, err)
			require.NoError(t, db.QueryRow(slow, "secret").Scan(new(int)))
			stmt, err := db.Prepare(slow)
			require.NoError(t, err)
			defer stmt.Close()
			_, err = stmt.Exec("secret")
			require.NoError(t, err)
			require.NoError(t, stmt.QueryRow("secret").Scan(new(int)))

			records, lines := log.Records(t, "slow query"), []string{"db.Exec(", "db.QueryRow(", "db.Prepare(", "db.Prepare("}
			require.Len(t, records, len(lines))
			for i, r := range records {
				assert.Contains(t, r.Statement, slow)
				assert.Contains(t, observe.SourceLine(t, ".", observe.Tags(t, r.Statement)["file"]), lines[i])
			}
			assert.NotContains(t, log.String(), "secret")
			assert.Empty(t, patientLog.String())
		})
	}
}
