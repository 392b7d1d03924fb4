// Package docs_test keeps the README and the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
)

var project = os.DirFS("../..")

// files returns the project's files with the given extension, by path.
func files(t *testing.T, ext string) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(project, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ext {
			return err
		}
		text, err := fs.ReadFile(project, name)
		found[name] = string(text)
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestEveryGoSnippetStandsInCompiledCode(t *testing.T) {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(squeeze(text))
	}
	for page, text := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			for part := range strings.SplitSeq(block[1], "\n\n") {
				assert.True(t, strings.Contains(code.String(), squeeze(part)), "%s:\n%s", page, part)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	notInAnchor := regexp.MustCompile(`[^\w\s#-]`)
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			_, err := fs.Stat(project, target)
			if assert.NoError(t, err, page) && link[2] != "" {
				headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(pages[target]), ""), " ", "-")
				assert.True(t, strings.Contains(headings, "#-"+link[2]+"\n"), "%s: %s", page, link[0])
			}
		}
	}
}

func TestEverySettingAndPageIsListed(t *testing.T) {
	pages := files(t, ".md")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[sqlkeep.Config]()) {
		assert.True(t, strings.Contains(pages["docs/settings.md"], "| `"+field.Name+"` |"), field.Name)
	}
	for page := range pages {
		assert.True(t, path.Dir(page) != "docs" || strings.Contains(pages["README.md"], "("+page+")"), page)
	}
}

func TestModulesAskForTheGoThatTheReadmeNames(t *testing.T) {
	named := regexp.MustCompile(`Go (1\.\d+) or newer`).FindStringSubmatch(files(t, ".md")["README.md"])
	require.NotNil(t, named)
	for name, text := range files(t, ".mod") {
		assert.Regexp(t, `(?m)^go `+regexp.QuoteMeta(named[1])+`(\.0)?$`, text, name)
	}
}
