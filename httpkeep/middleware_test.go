package httpkeep_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

// tagsSeen serves r with the handler that build puts around an endpoint, and
// returns the tags that the endpoint's context adds.
func tagsSeen(t *testing.T, r *http.Request, build func(endpoint http.Handler) http.Handler) (tags map[string]string) {
	t.Helper()
	db := open(t, sqlkeep.Config{})
	build(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		keep(t)(db.Conn(r.Context()))
		tags = sqlkeep.PoolOf(db).Holders()[0].Tags
	})).ServeHTTP(httptest.NewRecorder(), r)
	require.NotNil(t, tags, "the endpoint was not reached")
	delete(tags, "application")
	return tags
}

func get(target string) *http.Request { return httptest.NewRequest(http.MethodGet, target, nil) }

func muxWith(pattern string, h http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle(pattern, h)
	return mux
}

// copying is middleware that hands on a copy of the request, as most does.
func copying(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithoutCancel(r.Context())))
	})
}

func captureLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

func TestRouteIsTheMatchedPattern(t *testing.T) {
	const pattern = "GET /api/orders/{id}"
	tag := httpkeep.Middleware(httpkeep.Options{})
	for name, build := range map[string]func(http.Handler) http.Handler{
		"around a mux":        func(h http.Handler) http.Handler { return tag(muxWith(pattern, h)) },
		"inside a mux":        func(h http.Handler) http.Handler { return muxWith(pattern, tag(h)) },
		"deep inside a mux":   func(h http.Handler) http.Handler { return muxWith(pattern, copying(tag(copying(h)))) },
		"around nested muxes": func(h http.Handler) http.Handler { return tag(muxWith("/api/", muxWith(pattern, h))) },
		"between two muxes":   func(h http.Handler) http.Handler { return muxWith("/api/", tag(muxWith(pattern, h))) },
		"around each of two muxes": func(h http.Handler) http.Handler {
			return tag(muxWith("/api/", copying(tag(muxWith(pattern, h)))))
		},
		"around other middleware, with RouteOf": func(h http.Handler) http.Handler {
			mux := muxWith(pattern, h)
			return httpkeep.Middleware(httpkeep.Options{Route: httpkeep.RouteOf(mux)})(copying(mux))
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := captureLog(t)
			assert.Equal(t, map[string]string{"route": pattern}, tagsSeen(t, get("/api/orders/17"), build))
			assert.Empty(t, log.String())
		})
	}
}

func TestThePathNeverBecomesTheRoute(t *testing.T) {
	routeOf := httpkeep.RouteOf(muxWith("/orders/{id}/", http.NotFoundHandler()))
	assert.Empty(t, routeOf(get("/unknown/17")))
	assert.Equal(t, "/orders/{id}/", routeOf(get("/orders/17")), "a redirect")

	connect := get("/orders/17")
	connect.Method = http.MethodConnect
	assert.Empty(t, routeOf(connect))
}

func TestAHiddenRouterGetsOneWarning(t *testing.T) {
	log := captureLog(t)
	h := httpkeep.Middleware(httpkeep.Options{})(copying(muxWith("/", http.NotFoundHandler())))
	for range 3 {
		h.ServeHTTP(httptest.NewRecorder(), get("/"))
	}
	assert.Equal(t, 1, strings.Count(log.String(), "httpkeep: no route to tag"))
	assert.Contains(t, log.String(), "httpkeep.RouteOf(mux)")
}

func TestMiddlewareFurtherOutStillSeesThePattern(t *testing.T) {
	r := get("/orders/17")
	httpkeep.Middleware(httpkeep.Options{})(muxWith("/orders/{id}", http.NotFoundHandler())).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "/orders/{id}", r.Pattern)
}

const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func requestTags(t *testing.T, opts httpkeep.Options, header http.Header) map[string]string {
	t.Helper()
	r := get("/")
	r.Header, opts.Route = header, func(*http.Request) string { return "" }
	return tagsSeen(t, r, httpkeep.Middleware(opts))
}

func TestRequestTagsAreOptIn(t *testing.T) {
	header := http.Header{"Traceparent": {parent}, "X-Request-Id": {"r1"}}
	assert.Empty(t, requestTags(t, httpkeep.Options{}, header))
	assert.Equal(t, map[string]string{"traceparent": parent, "request_id": "r1"},
		requestTags(t, httpkeep.Options{Traceparent: true, RequestIDHeader: "x-request-ID"}, header))
}

func TestOnlyAWellFormedTraceparentIsPassedOn(t *testing.T) {
	later := "01" + parent[2:]
	for name, c := range map[string]struct {
		header []string
		want   string
	}{
		"unsampled":              {[]string{parent[:53] + "00"}, parent[:53] + "00"},
		"a later version":        {[]string{later + "-more"}, later},
		"a later version run on": {header: []string{later + "0"}},
		"version ff":             {header: []string{"ff" + parent[2:]}},
		"too long":               {header: []string{parent + "-more"}},
		"too short":              {header: []string{parent[:54]}},
		"upper case":             {header: []string{strings.ToUpper(parent)}},
		"no dashes":              {header: []string{strings.ReplaceAll(parent, "-", "0")}},
		"not hexadecimal":        {header: []string{parent[:53] + "*/"}},
		"zero trace":             {header: []string{"00-" + strings.Repeat("0", 32) + parent[35:]}},
		"zero span":              {header: []string{parent[:36] + strings.Repeat("0", 16) + "-01"}},
		"given twice":            {header: []string{parent, parent}},
	} {
		t.Run(name, func(t *testing.T) {
			tags := requestTags(t, httpkeep.Options{Traceparent: true}, http.Header{"Traceparent": c.header})
			assert.Equal(t, c.want, tags["traceparent"])
		})
	}
}

func TestALongRequestIDIsCutBetweenCharacters(t *testing.T) {
	tags := requestTags(t, httpkeep.Options{RequestIDHeader: "X-Id"}, http.Header{"X-Id": {"a" + strings.Repeat("é", 5000)}})
	assert.Equal(t, "a"+strings.Repeat("é", 31), tags["request_id"])
}
