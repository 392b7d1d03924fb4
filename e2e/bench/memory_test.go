package bench

import (
	"fmt"
	osexec "os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMemoryStaysFlatOverAMillionQueriesFromAThousandLines(t *testing.T) {
	program := generate(t, "sites.go", 1000)
	out, err := osexec.CommandContext(t.Context(), "go", "run", program).Output()
	require.NoError(t, err, "%s", out)

	var early, late, queries int
	_, err = fmt.Sscan(string(out), &early, &late, &queries)
	require.NoError(t, err, "%s", out)
	t.Logf("live heap: %d bytes after 100,000 queries, %d after 1,000,000", early, late)
	assert.Equal(t, 1_000_000, queries)
	assert.InDelta(t, early, late, 64<<10)
}
