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

// withManySites runs go test on this package together with generated code for 100,000 sites.
func withManySites(tb testing.TB, args ...string) []byte {
	const side = 317 // so many lines, each under so many handlers
	var source bytes.Buffer
	require.NoError(tb, template.Must(template.ParseFiles("testdata/many_test.go.tmpl")).Execute(&source, side))
	dir := tb.TempDir()
	generated, overlayFile := filepath.Join(dir, "many_test.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {"many_test.go": generated}})
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(generated, source.Bytes(), 0o600))
	require.NoError(tb, os.WriteFile(overlayFile, overlay, 0o600))
	out, err := osexec.CommandContext(tb.Context(), "go", append([]string{"test", "-overlay", overlayFile}, args...)...).CombinedOutput()
	require.NoError(tb, err, "%s", out)
	return out
}

func TestSitesPastTheLimitCountAsOtherAndKeepTheirNames(t *testing.T) {
	require.Contains(t, string(withManySites(t, "-v", "-run", "TestGenerated")), "--- PASS: TestGenerated")
}

// BenchmarkCostOfManySites prints one more row of BenchmarkCost.
func BenchmarkCostOfManySites(b *testing.B) {
	fmt.Printf("%s", withManySites(b, "-run", "^$", "-bench", "Generated", "-benchtime", flag.Lookup("test.benchtime").Value.String()))
	b.SkipNow()
}
