// Package tracing_test follows tags from an HTTP request to the logs and process
// lists of real servers.
package tracing_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// patience bounds what should take milliseconds, on a machine under any load.
const patience = 20 * time.Second

func open(t *testing.T, d servers.Driver, target servers.Target, cfg sqlkeep.Config) *sql.DB {
	t.Helper()
	connector, err := sqlkeep.WrapConnector(d.Connector(t, target), cfg)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// build compiles the program in a folder of the repository.
func build(t *testing.T, dir string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(dir))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".")
	cmd.Dir = filepath.Join("..", "..", dir)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

type group struct {
	Tags    map[string]string
	Count   int
	TotalMS float64 `json:"total_ms"`
}

// report returns the groups that `sqlkeep report` finds, most time first.
func report(t *testing.T, program string, args ...string) []group {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, append([]string{"report", "--format", "json"}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	assert.Empty(t, stderr.String())
	var answer struct{ Groups []group }
	require.NoError(t, json.Unmarshal(output, &answer))
	return answer.Groups
}

// countsBy returns a report's counts by the value of one tag.
func countsBy(t *testing.T, program, key string, args ...string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, g := range report(t, program, append([]string{"--by", key}, args...)...) {
		counts[g.Tags[key]] = g.Count
	}
	return counts
}
