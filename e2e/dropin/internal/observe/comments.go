// Package observe reads what sqlkeep leaves behind: comments and log records.
package observe

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const pair = `[\w.~%-]+='[\w.~%-]*'`

var comment = regexp.MustCompile(`/\*(` + pair + `(?:,` + pair + `)*)\*/`)

// Comments returns the well-formed SQLCommenter comments in text.
func Comments(text string) []string { return comment.FindAllString(text, -1) }

// Tags decodes the one comment that the statement must have.
func Tags(tb testing.TB, statement string) map[string]string {
	tb.Helper()
	found := Comments(statement)
	require.Len(tb, found, 1, "comments in %q", statement)
	decode := func(s string) string {
		plain, err := url.PathUnescape(strings.Trim(s, "'"))
		require.NoError(tb, err)
		return plain
	}
	tags := map[string]string{}
	for p := range strings.SplitSeq(strings.Trim(found[0], "/*"), ",") {
		key, value, _ := strings.Cut(p, "=")
		tags[decode(key)] = decode(value)
	}
	return tags
}

// SourceLine returns the line of code that a file tag names in the folder dir.
func SourceLine(tb testing.TB, dir, fileTag string) string {
	tb.Helper()
	name, number, _ := strings.Cut(fileTag, ":")
	source, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(tb, err, "the tag %q names no file of the application", fileTag)
	n, err := strconv.Atoi(number)
	require.NoError(tb, err)
	lines := strings.Split(string(source), "\n")
	require.LessOrEqual(tb, n, len(lines))
	return lines[n-1]
}
