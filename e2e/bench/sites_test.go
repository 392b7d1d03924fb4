package bench

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	osexec "os/exec"
	"path/filepath"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"
)

// generate fills in a template of testdata with n, and returns the path of the Go file.
func generate(tb testing.TB, name string, n int) string {
	var source bytes.Buffer
	require.NoError(tb, template.Must(template.ParseFiles("testdata/"+name+".tmpl")).Execute(&source, n))
	path := filepath.Join(tb.TempDir(), name)
	require.NoError(tb, os.WriteFile(path, source.Bytes(), 0o600))
	return path
}

// withManySites runs go test on this package together with generated code for 100,000 sites.
func withManySites(tb testing.TB, args ...string) []byte {
	const side = 317 // so many lines, each under so many handlers
	generated, overlayFile := generate(tb, "many_test.go", side), filepath.Join(tb.TempDir(), "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {"many_test.go": generated}})
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(overlayFile, overlay, 0o600))
	out, err := osexec.CommandContext(tb.Context(), "go", append([]string{"test", "-overlay", overlayFile}, args...)...).CombinedOutput()
	require.NoError(tb, err, "%s", out)
	return out
}

func TestSitesPastTheLimitCountAsOtherAndKeepTheirStacks(t *testing.T) {
	require.Contains(t, string(withManySites(t, "-v", "-run", "TestGenerated")), "--- PASS: TestGenerated")
}

// BenchmarkCostOfManySites prints one more row of BenchmarkCost.
func BenchmarkCostOfManySites(b *testing.B) {
	same := func(name string) string { return "-" + name + "=" + flag.Lookup("test."+name).Value.String() }
	fmt.Printf("%s", withManySites(b, "-run", "^$", "-bench", "Generated", same("benchtime"), same("count")))
	b.SkipNow()
}
