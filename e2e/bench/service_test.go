package bench

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
	"github.com/sqlkeep/sqlkeep/contrib/promkeep"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

// BenchmarkMiddleware reports the nanoseconds that tagging adds to a request.
func BenchmarkMiddleware(b *testing.B) {
	mux := http.NewServeMux()
	for _, resource := range []string{"orders", "users", "items", "carts", "invoices"} {
		for _, method := range []string{"GET", "PUT", "DELETE"} {
			mux.HandleFunc(method+" /"+resource+"/{id}", func(http.ResponseWriter, *http.Request) {})
		}
	}
	r, w := httptest.NewRequest(http.MethodGet, "/orders/7", nil), httptest.NewRecorder()
	r.Header.Set("Traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	r.Header.Set("X-Request-Id", "8d1f6c0e")
	serve := func(h http.Handler) runner {
		return repeat(b, func() error {
			h.ServeHTTP(w, r)
			return nil
		})
	}
	results := race(b, 2*time.Millisecond, serve(mux),
		serve(httpkeep.Middleware(httpkeep.Options{})(mux)),
		serve(httpkeep.Middleware(httpkeep.Options{Traceparent: true, RequestIDHeader: "X-Request-Id"})(mux)))
	b.ReportMetric(results[0].typical(), "mux-ns")
	b.ReportMetric(results[1].over(results[0]), "route-added-ns")
	b.ReportMetric(results[2].over(results[0]), "all-added-ns")
}

// BenchmarkWatching reports what one look at a busy pool costs: it has 100
// connections out, and has served so many queries since the last look.
func BenchmarkWatching(b *testing.B) {
	for _, queries := range []int{10_000, 100_000, 1_000_000} {
		b.Run(strconv.Itoa(queries), func(b *testing.B) { watching(b, queries) })
	}
}

func watching(b *testing.B, queries int) {
	const holders = 100
	for name, watch := range map[string]func(*sqlkeep.Pool) (look func() error){
		"promkeep": func(p *sqlkeep.Pool) func() error {
			registry := prometheus.NewRegistry()
			registry.MustRegister(promkeep.NewCollector(p))
			return func() error {
				_, err := registry.Gather()
				return err
			}
		},
		"otelkeep": func(p *sqlkeep.Pool) func() error {
			reader := metric.NewManualReader()
			_, err := otelkeep.Register(metric.NewMeterProvider(metric.WithReader(reader)), p)
			require.NoError(b, err)
			return func() error { return reader.Collect(context.Background(), new(metricdata.ResourceMetrics)) }
		},
		"otelkeep with a producer": func(p *sqlkeep.Pool) func() error {
			producer := new(otelkeep.Producer)
			reader := metric.NewManualReader(metric.WithProducer(producer))
			_, err := otelkeep.Register(metric.NewMeterProvider(metric.WithReader(reader)), p, otelkeep.WithProducer(producer))
			require.NoError(b, err)
			return func() error { return reader.Collect(context.Background(), new(metricdata.ResourceMetrics)) }
		},
		"page": func(p *sqlkeep.Pool) func() error {
			page, r := httpkeep.Page(p), httptest.NewRequest(http.MethodGet, "/", nil)
			return func() error {
				page.ServeHTTP(httptest.NewRecorder(), r)
				return nil
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			db, err := sqlkeep.Limit(wrap(b, null(1), sqlkeep.Config{}), sqlkeep.Limits{MaxConns: holders + 1})
			require.NoError(b, err)
			defer db.Close()
			ctx := traced(routed(b, false))
			for range holders {
				var tx *sql.Tx
				tx, err = db.BeginTx(ctx, nil)
				require.NoError(b, err)
				defer tx.Rollback()
			}
			load, look := queryRow(ctx, b, db, selectOrder), repeat(b, watch(sqlkeep.PoolOf(db.DB)))
			var looks laps
			start := processorTime(b)
			for b.Loop() {
				load(queries)
				looks = append(looks, float64(timeOf(look, 1)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(processorTime(b)-start)/float64(len(looks)*queries), "cpu-ns/query")
			b.ReportMetric(looks.typical()/1000, "µs/look")
		})
	}
}

// processorTime includes the work of every goroutine.
func processorTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
