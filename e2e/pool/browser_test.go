package pool_test

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const missing = "chromium is not installed: run `apt-get install chromium`, or put it on PATH"
	require.NotEqual(t, "true", os.Getenv("CI"), missing)
	t.Skip(missing)
	return ""
}

func openBrowser(t *testing.T) context.Context {
	t.Helper()
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		opts = append(opts, chromedp.NoSandbox) // it will not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, opts...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func evaluate[T any](browser context.Context, t *testing.T, expression string) T {
	t.Helper()
	value, err := chromedp.Run(browser, chromedp.Evaluate[T](expression))
	require.NoError(t, err, expression)
	return value
}

// Not parallel: starting a browser would upset the timing of the other tests.
func TestThePageFollowsAnExhaustedPoolInABrowser(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'">`
	browser := openBrowser(t)
	f := newFixture(t, servers.PGX, sqlkeep.Config{}, sqlkeep.Limits{MaxConns: 3, AcquireTimeout: time.Minute})
	forgotten, err := f.db.BeginTx(sqlkeep.WithTag(t.Context(), "job", markup), nil)
	require.NoError(t, err)
	slowCtx, stopSlow := context.WithCancel(t.Context())
	defer stopSlow()
	for range 2 {
		start(func() error { return errOf(f.db.ExecContext(slowCtx, f.driver.Sleep(time.Minute))) })
	}
	f.await(t, "a full pool", func(s sqlkeep.Stats) bool { return s.InUse == 3 })
	for range 4 {
		start(func() error { return f.db.PingContext(t.Context()) })
	}
	f.awaitWaiting(t, 4)

	server := httptest.NewServer(httpkeep.Page(f.pool))
	defer server.Close()
	console := chromedp.Console(browser)
	require.NoError(t, chromedp.Do(browser, chromedp.Navigate(server.URL+"/debug/sqlkeep")))
	texts := func(selector string) []string {
		return evaluate[[]string](browser, t, `[...document.querySelectorAll("`+selector+`")].map(e => e.innerText)`)
	}
	awaitText := func(selector, want string) {
		t.Helper()
		for deadline := time.Now().Add(patience); texts(selector)[0] != want; time.Sleep(50 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "%s is %q, not %q", selector, texts(selector), want)
		}
	}

	assert.Equal(t, []string{"exhausted"}, texts("h2 .badge"))
	assert.Equal(t, []string{"3 of 3", "4"}, texts(".in-use, .waiting"))
	assert.Equal(t, []string{"1 held", "2 held"}, texts("summary b"), "longest first")
	assert.Equal(t, []string{"not running", "running", "running"}, texts(".state"))
	assert.Contains(t, texts(".tag"), "job "+markup)
	assert.Empty(t, texts("img"))
	assert.Positive(t, evaluate[float64](browser, t, `document.querySelector(".wait rect").getBoundingClientRect().height`))
	assert.Equal(t, "grid", evaluate[string](browser, t, `getComputedStyle(document.querySelector(".figures")).display`))

	toggleStack := func() { evaluate[chromedp.Void](browser, t, `document.querySelector("summary").click()`) }
	toggleStack()
	awaitText("#status", "paused while you read")
	assert.Contains(t, texts("pre")[0], "TestThePageFollowsAnExhaustedPoolInABrowser")
	toggleStack()

	stopSlow()
	require.NoError(t, forgotten.Rollback())
	awaitText(".in-use", "0 of 3")
	assert.Empty(t, texts("h2 .badge, article"))

	assert.Empty(t, evaluate[[]string](browser, t,
		`performance.getEntriesByType("resource").map(e => e.name).filter(name => name != location.href)`))
	evaluate[chromedp.Void](browser, t, `console.log("the end")`)
	for message, err := range console {
		require.NoError(t, err)
		assert.Equal(t, "the end", message.Text, "the console has no errors")
		break
	}

	server.Close()
	awaitText("#status", "out of date: Failed to fetch")
}
