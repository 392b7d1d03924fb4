package sqltext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

func TestNestedCommentsAreReadByTheServersRule(t *testing.T) {
	const nests, flat = "/* a /* b */ c */ SELECT 1", "/* a /* b */ SELECT 1"
	for _, c := range []struct {
		query  string
		nested bool
		ok     bool
	}{{nests, true, true}, {nests, false, false}, {flat, true, false}, {flat, false, true}} {
		at, ok := sqltext.Place(c.query, c.nested)
		if assert.Equal(t, c.ok, ok, c) && ok {
			assert.Equal(t, " SELECT 1", c.query[at:])
		}
	}
}

func TestCommentStaysBehindAHintThatPostgresWouldRead(t *testing.T) {
	for _, head := range []string{"INSERT INTO t2 (a, b) SELECT", "WITH x_1 AS (SELECT", "SELECT DISTINCT", "EXPLAIN (ANALYZE) SELECT"} {
		query := head + " /*+ SeqScan(a) */ 1"
		at, ok := sqltext.Place(query, true)
		require.True(t, ok)
		assert.Equal(t, " 1", query[at:])
	}
	at, ok := sqltext.Place("SELECT '/*+ text */'", true)
	assert.True(t, ok && at == 0)
}

func FuzzCommentGoesFirstOrAfterABlockComment(f *testing.F) {
	for _, seed := range []string{"", "#", "#\n", "--\n(", "/*/", "/**/select/*+", "SELECT /*+ a */ 1", "/*!'*/ DO 1", "\xff"} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, query string, nested bool) {
		at, ok := sqltext.Place(query, nested)
		require.True(t, !ok || at == 0 || strings.HasSuffix(query[:at], "*/"))
	})
}
