package tracing_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// The walk-through's sample output has statements far below a millisecond.
func TestTheDocumentedSettingsLogEvenFastStatements(t *testing.T) {
	program := build(t, "cmd/sqlkeep")
	for _, c := range []struct {
		driver      servers.Driver
		after, isOn string
		readLog     func(*testing.T, *servers.Server) string
	}{{
		servers.PQ, "For PostgreSQL:", "SELECT current_setting('log_min_duration_statement') <> '-1'",
		func(t *testing.T, s *servers.Server) string { return s.Output(t) },
	}, {
		servers.MySQL, "For MySQL and MariaDB,", "SELECT @@global.slow_query_log",
		func(t *testing.T, s *servers.Server) string {
			return readFile(t, filepath.Join(s.LogDir(), "slow.log"))
		},
	}} {
		t.Run(c.driver.Kind.String(), func(t *testing.T) {
			t.Parallel()
			server := servers.Start(t, c.driver.Kind)
			for statement := range strings.Lines(documentedSQL(t, c.after)) {
				_, err := server.Admin().Exec(statement)
				require.NoError(t, err, statement)
			}
			// PostgreSQL reloads its settings in the background.
			require.Eventually(t, func() bool {
				var on bool
				return server.Admin().QueryRow(c.isOn).Scan(&on) == nil && on
			}, patience, 10*time.Millisecond)

			db := open(t, c.driver, server.NewDatabase(t), sqlkeep.Config{})
			db.SetMaxOpenConns(1)
			// A server may log a statement after its reply, but does so before it runs the next.
			for _, route := range []string{"fast", "fast", "next"} {
				_, err := db.ExecContext(sqlkeep.WithTag(t.Context(), "route", route), "SELECT 1")
				require.NoError(t, err)
			}
			log := filepath.Join(t.TempDir(), "server.log")
			require.NoError(t, os.WriteFile(log, []byte(c.readLog(t, server)), 0o600))
			assert.Equal(t, map[string]int{"fast": 2}, countsBy(t, program, "route", "--tag", "route=fast", log))
		})
	}
}

func TestMariaDBsGeneralLogIsRefused(t *testing.T) {
	t.Parallel()
	server := servers.Start(t, servers.MariaDB, "general_log=1")
	_, err := server.Admin().Exec("SELECT '\n# Query_time: 9.0  Lock_time: 0.0\nSELECT 9;\n'")
	require.NoError(t, err)

	log := filepath.Join(server.LogDir(), "general.log")
	output, err := exec.CommandContext(t.Context(), build(t, "cmd/sqlkeep"), "report", log).CombinedOutput()
	require.Error(t, err, "%s", output)
	assert.Regexp(t, "general log.*slow_query_log = ON", string(output))
}
