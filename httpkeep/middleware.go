package httpkeep

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/sqlkeep/sqlkeep"
)

// Options says what [Middleware] tags. The zero value tags the route alone.
type Options struct {
	// Route returns the pattern that a request will match, or "" for none. It is
	// called once, before the next handler. It must not return the path: each
	// distinct route is one more entry in a driver's statement cache.
	//
	// The default is the pattern of the [net/http.ServeMux] that the middleware
	// wraps, or else Request.Pattern. With other middleware between this one and
	// the mux, use [RouteOf].
	Route func(*http.Request) string
	// Traceparent passes on a well-formed traceparent header as the request tag
	// traceparent, whether or not the trace is sampled.
	Traceparent bool
	// RequestIDHeader names a header, such as "X-Request-Id", whose first 64 bytes
	// become the request tag request_id.
	RequestIDHeader string
}

// Middleware puts the route tag, and the request tags that opts asks for, into
// each request's context. It can wrap a [net/http.ServeMux] or a handler inside
// one. Where it can see no router, it warns once through [log/slog].
func Middleware(opts Options) func(http.Handler) http.Handler {
	idHeader := http.CanonicalHeaderKey(opts.RequestIDHeader)
	return func(next http.Handler) http.Handler {
		routeOf := opts.Route
		if routeOf == nil {
			routeOf = defaultRoute(next)
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			if route := routeOf(r); route != "" {
				ctx = sqlkeep.WithTag(ctx, "route", route)
			}
			if opts.Traceparent {
				if parent := traceparent(r.Header); parent != "" {
					ctx = sqlkeep.WithRequestTag(ctx, "traceparent", parent)
				}
			}
			if id := requestID(r.Header, idHeader); id != "" {
				ctx = sqlkeep.WithRequestTag(ctx, "request_id", id)
			}
			tagged := r.WithContext(ctx)
			next.ServeHTTP(w, tagged)
			// Middleware further out, such as otelhttp, reads the pattern afterwards
			// from the request that it passed in.
			if tagged.Pattern != r.Pattern {
				r.Pattern = tagged.Pattern
			}
		})
	}
}

// RouteOf returns an Options.Route that asks mux, and any mux registered
// directly in it, which pattern a request will match.
func RouteOf(mux *http.ServeMux) func(*http.Request) string {
	return func(r *http.Request) (route string) {
		for m := mux; m != nil; {
			h, pattern := m.Handler(r)
			// When a mux redirects a CONNECT, it gives the path for the pattern.
			if pattern == "" || r.Method == http.MethodConnect && strings.HasSuffix(pattern, "/") {
				break
			}
			route = pattern
			m, _ = h.(*http.ServeMux)
		}
		return route
	}
}

func defaultRoute(next http.Handler) func(*http.Request) string {
	if mux, ok := next.(*http.ServeMux); ok {
		return RouteOf(mux)
	}
	var warn sync.Once
	return func(r *http.Request) string {
		if r.Pattern == "" {
			warn.Do(func() {
				slog.Warn("httpkeep: no route to tag", "next", fmt.Sprintf("%T", next),
					"hint", "wrap the ServeMux itself, or set Options.Route, as to httpkeep.RouteOf(mux)")
			})
		}
		return r.Pattern
	}
}
