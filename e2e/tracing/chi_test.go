package tracing_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

func TestChiRoutesStayRightAfterTheRequestHasEnded(t *testing.T) {
	router := chi.NewRouter()
	router.Use(httpkeep.Middleware(httpkeep.Options{Route: func(r *http.Request) string {
		pattern := router.Find(chi.NewRouteContext(), r.Method, cmp.Or(r.URL.RawPath, r.URL.Path))
		if pattern == "" {
			return ""
		}
		return r.Method + " " + pattern
	}}))

	contexts := map[string]context.Context{}
	keep := func(_ http.ResponseWriter, r *http.Request) { contexts[r.RequestURI] = r.Context() }
	router.NotFound(keep)
	router.Get("/orders/{id}", keep)
	router.Route("/shops/{shop}", func(shop chi.Router) { shop.Get("/items/{id}", keep) })
	routes := map[string]string{
		"/orders/17":       "GET /orders/{id}",
		"/orders/a%2Fb":    "GET /orders/{id}",
		"/shops/3/items/4": "GET /shops/{shop}/items/{id}",
		"/unknown/5":       "",
	}
	for path := range routes {
		router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}

	db := open(t, servers.PQ, servers.Shared(t, servers.Postgres).NewDatabase(t), sqlkeep.Config{})
	for path, route := range routes {
		var received string
		require.NoError(t, db.QueryRowContext(contexts[path], "SELECT current_query()").Scan(&received))
		received, err := url.PathUnescape(received)
		require.NoError(t, err)
		if route == "" {
			assert.NotContains(t, received, "route=")
		} else {
			assert.Contains(t, received, "route='"+route+"'")
		}
	}
}
