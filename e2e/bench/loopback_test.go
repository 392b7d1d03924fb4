package bench

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// orders returns a database with a small table, and a look-up by its key.
func orders(b *testing.B, d servers.Driver) (servers.Target, string) {
	target := servers.Shared(b, d.Kind).NewDatabase(b)
	db := d.Open(b, target)
	for _, statement := range []string{
		"CREATE TABLE orders (id bigint PRIMARY KEY, total bigint)",
		"INSERT INTO orders VALUES (7, 100)",
	} {
		_, err := db.Exec(statement)
		require.NoError(b, err)
	}
	return target, "SELECT total FROM orders WHERE id = " + d.Placeholder(1)
}

// A turnTaker hands its contender the same session as every other contender
// gets. Where the kernel has put a session matters more than any wrapper does.
type turnTaker struct {
	driver.Connector
	session driver.Conn
}

func (t turnTaker) Connect(context.Context) (driver.Conn, error) { return t.session, nil }

// BenchmarkLoopback reports throughput on real servers, as a share of the bare
// driver's.
func BenchmarkLoopback(b *testing.B) {
	for _, d := range servers.Drivers {
		for _, path := range []struct {
			name     string
			work     workload
			deadline bool
			turn     time.Duration
		}{
			{"QueryRow", queryRow, false, 10 * time.Millisecond},
			{"QueryRowWithDeadline", queryRow, true, 10 * time.Millisecond},
			{"Prepared", prepared, true, 10 * time.Millisecond},
			{"Transaction", transaction, true, 10 * time.Millisecond},
			{"Crowd", crowd, true, 60 * time.Millisecond},
		} {
			b.Run(d.Name+"/"+path.name, func(b *testing.B) {
				target, query := orders(b, d)
				ctx := routed(b, path.deadline)
				if d.Name != servers.PGX.Name { // there the server plans each query anew: see BenchmarkTracedPgx
					ctx = traced(ctx)
				}
				contenders := []contender{bare, otel, defaults, limited}
				runners := make([]runner, len(contenders))
				connector := d.Connector(b, target)
				session, err := connector.Connect(b.Context())
				require.NoError(b, err)
				defer session.Close()
				for i, c := range contenders {
					var own driver.Connector = turnTaker{connector, session}
					if path.name == "Crowd" { // a check may outlast its turn, and 16 sessions even out
						own = connector
					}
					db := c.open(b, own)
					defer db.Close()
					runners[i] = path.work(ctx, b, db, query)
				}
				results := race(b, path.turn, runners...)
				b.ReportMetric(results[0].typical()/1000, "bare-µs")
				for i, c := range contenders[1:] {
					b.ReportMetric(results[i+1].throughputOf(results[0]), c.name+"/bare")
				}
			})
		}
	}
}

// BenchmarkTracedPgx reports throughput with a new trace in every query, as a
// multiple of otelsql's, and the statements that each leaves on the server.
func BenchmarkTracedPgx(b *testing.B) {
	for _, oneIn := range []uint32{1, 10} {
		b.Run(fmt.Sprintf("sampled=1in%d", oneIn), func(b *testing.B) {
			target, query := orders(b, servers.PGX)
			contenders := []contender{otel, spans, bare}
			dbs, runners := make([]querier, len(contenders)), make([]runner, len(contenders))
			for i, c := range contenders {
				dbs[i] = c.open(b, servers.PGX.Connector(b, target))
				defer dbs[i].Close()
				ctx := routed(b, false)
				var total int64
				var n uint32
				runners[i] = repeat(b, func() error {
					n++
					return dbs[i].QueryRowContext(withSpan(ctx, n, n%oneIn == 0), query, 7).Scan(&total)
				})
				runners[i](1000) // fills the caches, as a minute of traffic would
			}
			results := race(b, 10*time.Millisecond, runners...)
			b.ReportMetric(results[1].throughputOf(results[0]), "spans/otelsql")
			b.ReportMetric(results[1].throughputOf(results[2]), "spans/bare")
			for i, c := range contenders {
				var statements float64

				rows, err := dbs[i].QueryContext(context.Background(), "TABLE pg_prepared_statements")
				require.NoError(b, err)
				for rows.Next() {
					statements++
				}
				require.NoError(b, rows.Err())
				b.ReportMetric(statements-1, c.name+"-statements")
			}
		})
	}
}

// BenchmarkRoutesOnPgx reports the throughput of 20 statements from 50 routes, as a
// share of the bare driver's, and what bare pgx keeps when it prepares nothing.
func BenchmarkRoutesOnPgx(b *testing.B) {
	const statements, routes = 20, 50
	target, query := orders(b, servers.PGX)
	texts, contexts := make([]string, statements), make([]context.Context, routes)
	for i := range texts {
		texts[i] = fmt.Sprintf("%s AND total > %d", query, i)
	}
	for i := range contexts {
		contexts[i] = sqlkeep.WithTag(context.Background(), "route", fmt.Sprintf("GET /orders/%d", i))
	}
	var runners []runner
	for _, db := range []querier{ // each needs a statement cache of its own
		bare.open(b, servers.PGX.Connector(b, target)),
		defaults.open(b, servers.PGX.Connector(b, target)),
		bare.open(b, servers.PGX.Connector(b, target.With("default_query_exec_mode", "cache_describe"))),
	} {
		defer db.Close()
		var total int64
		random := rand.New(rand.NewPCG(1, 1))
		run := repeat(b, func() error {
			return db.QueryRowContext(contexts[random.IntN(routes)], texts[random.IntN(statements)], 7).Scan(&total)
		})
		run(40 * statements * routes) // until the cache and the server's plans have settled
		runners = append(runners, run)
	}
	results := race(b, 10*time.Millisecond, runners...)
	b.ReportMetric(results[1].throughputOf(results[0]), "sqlkeep/bare")
	b.ReportMetric(results[2].throughputOf(results[0]), "unprepared/bare")
}
