package bench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/ngrok/sqlmw"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // each pool on the null driver says that it is unknown
	servers.Main(m)
}

// querier is what *sql.DB and *sqlkeep.DB have in common.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
	Conn(ctx context.Context) (*sql.Conn, error)
	SetMaxOpenConns(n int)
	SetMaxIdleConns(n int)
	Close() error
}

type contender struct {
	name string
	open func(testing.TB, driver.Connector) querier
}

var (
	bare = contender{"bare", func(_ testing.TB, c driver.Connector) querier { return sql.OpenDB(c) }}
	// With the default no-op tracer and meter, this is otelsql at its cheapest.
	otel = contender{"otelsql", func(_ testing.TB, c driver.Connector) querier {
		return otelsql.OpenDB(c, otelsql.WithSQLCommenter(true), otelsql.WithTextMapPropagator(propagation.TraceContext{}))
	}}
	middleware = contender{"sqlmw", func(tb testing.TB, c driver.Connector) querier {
		wrapped, err := sqlmw.Driver(connectorDriver{c}, sqlmw.NullInterceptor{}).(driver.DriverContext).OpenConnector("")
		require.NoError(tb, err)
		return sql.OpenDB(wrapped)
	}}
	defaults = configured("sqlkeep", sqlkeep.Config{})
	untraced = configured("untraced", sqlkeep.Config{})
	spans    = configured("spans", sqlkeep.Config{Traceparent: otelkeep.Traceparent})
	limited  = contender{"limit", func(tb testing.TB, c driver.Connector) querier {
		db, err := sqlkeep.Limit(wrap(tb, c, sqlkeep.Config{}), sqlkeep.Limits{})
		require.NoError(tb, err)
		return db
	}}
)

func configured(name string, cfg sqlkeep.Config) contender {
	return contender{name, func(tb testing.TB, c driver.Connector) querier { return wrap(tb, c, cfg) }}
}

func wrap(tb testing.TB, c driver.Connector, cfg sqlkeep.Config) *sql.DB {
	cfg.Application = "order-api"
	wrapped, err := sqlkeep.WrapConnector(c, cfg)
	require.NoError(tb, err)
	return sql.OpenDB(wrapped)
}

type connectorDriver struct{ driver.Connector }

func (d connectorDriver) Open(string) (driver.Conn, error) { return d.Connect(context.Background()) }

// withSpan returns ctx with the nth span, as otelsql and otelkeep look for it.
func withSpan(ctx context.Context, n uint32, sampled bool) context.Context {
	cfg := trace.SpanContextConfig{
		TraceID: trace.TraceID{1, byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)},
		SpanID:  trace.SpanID{1},
	}
	cfg.TraceFlags = cfg.TraceFlags.WithSampled(sampled)
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(cfg))
}

// routed returns the context of a request: a span, a route, and a deadline if
// asked.
func routed(tb testing.TB, deadline bool) context.Context {
	ctx := context.Background()
	if deadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Hour)
		tb.Cleanup(cancel)
	}
	return sqlkeep.WithTag(withSpan(ctx, 0, true), "route", "GET /orders/{id}")
}

func traced(ctx context.Context) context.Context {
	return sqlkeep.WithRequestTag(ctx, "traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
}

// context returns the context of a request whose trace reaches the comment: by
// Config.Traceparent for spans, not at all for untraced, and as a ready tag for the
// others.
func (c contender) context(tb testing.TB, deadline bool) context.Context {
	if c.name == spans.name || c.name == untraced.name {
		return routed(tb, deadline)
	}
	return traced(routed(tb, deadline))
}

// deep calls f beneath as many frames as a service has.
//
//go:noinline
func deep(frames int, f func()) {
	if frames == 0 {
		f()
		return
	}
	deep(frames-1, f)
}

// A runner does n operations.
type runner func(n int)

func repeat(tb testing.TB, op func() error) runner { return repeatAt(20, tb, op) }

func repeatAt(frames int, tb testing.TB, op func() error) runner {
	return func(n int) {
		deep(frames, func() {
			for range n {
				if err := op(); err != nil {
					tb.Error(err)
					return
				}
			}
		})
	}
}

// laps holds one contender's nanoseconds an operation, round by round.
type laps []float64

// race runs the runners in turn for as long as the benchmark lasts. The order is
// random, so that nobody always follows the same one, or meets its timers.
func race(b *testing.B, turn time.Duration, runners ...runner) []laps {
	sizes := make([]int, len(runners))
	for i, run := range runners {
		run(1)
		for sizes[i] = 1; timeOf(run, sizes[i]) < turn/2; {
			sizes[i] *= 2
		}
	}
	results := make([]laps, len(runners))
	for b.Loop() {
		for _, i := range rand.Perm(len(runners)) {
			n := sizes[i]
			if len(results[i]) > 0 { // a stall may have spoilt the first guess
				n = max(1, int(float64(turn)/results[i].typical()))
			}
			runtime.GC() // nobody pays for the garbage of the one before
			if n > 1 {
				runners[i](n / 2) // nor gains from following one that has warmed the same code
			}
			results[i] = append(results[i], float64(timeOf(runners[i], n))/float64(n))
		}
	}
	b.ReportMetric(0, "ns/op")
	return results
}

func timeOf(run runner, n int) time.Duration {
	start := time.Now()
	run(n)
	return time.Since(start)
}

// median returns the middle of f over the rounds.
func median(rounds int, f func(round int) float64) float64 {
	values := make([]float64, rounds)
	for i := range values {
		values[i] = f(i)
	}
	slices.Sort(values)
	return values[rounds/2]
}

func (l laps) typical() float64 { return median(len(l), func(i int) float64 { return l[i] }) }

func (l laps) over(base laps) float64 {
	return median(len(l), func(i int) float64 { return l[i] - base[i] })
}

func (l laps) throughputOf(base laps) float64 {
	return median(len(l), func(i int) float64 { return base[i] / l[i] })
}

func allocs(run runner, n int) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run(n)
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(n)
}
