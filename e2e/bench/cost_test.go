package bench

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
)

const selectOrder = "SELECT total FROM orders WHERE id = $1"

// A workload sets db up, and returns what to time on it.
type workload func(ctx context.Context, tb testing.TB, db querier, query string) runner

func queryRow(ctx context.Context, tb testing.TB, db querier, query string) runner {
	var n int64
	return repeat(tb, func() error { return db.QueryRowContext(ctx, query, 7).Scan(&n) })
}

func exec(ctx context.Context, tb testing.TB, db querier, query string) runner {
	return repeat(tb, func() error {
		_, err := db.ExecContext(ctx, query, 7)
		return err
	})
}

func prepared(ctx context.Context, tb testing.TB, db querier, query string) runner {
	stmt, err := db.PrepareContext(ctx, query)
	require.NoError(tb, err)
	var n int64
	return repeat(tb, func() error { return stmt.QueryRowContext(ctx, 7).Scan(&n) })
}

func transaction(ctx context.Context, tb testing.TB, db querier, query string) runner {
	var n int64
	return repeat(tb, func() error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		err = tx.QueryRowContext(ctx, query, 7).Scan(&n)
		_, execErr := tx.ExecContext(ctx, query, 7)
		return errors.Join(err, execErr, tx.Commit())
	})
}

func onConn(ctx context.Context, tb testing.TB, db querier, query string) runner {
	var n int64
	return repeat(tb, func() error {
		c, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		return errors.Join(c.QueryRowContext(ctx, query, 7).Scan(&n), c.Close())
	})
}

func allRows(ctx context.Context, tb testing.TB, db querier, query string) runner {
	var n int64
	return repeat(tb, func() error {
		rows, err := db.QueryContext(ctx, query, 7)
		if err != nil {
			return err
		}
		for rows.Next() && err == nil {
			err = rows.Scan(&n)
		}
		return errors.Join(err, rows.Err(), rows.Close())
	})
}

func megabyte(ctx context.Context, tb testing.TB, db querier, query string) runner {
	return exec(ctx, tb, db, query+strings.Repeat(" OR id = 12345", 1<<20/14))
}

func twentyTags(ctx context.Context, tb testing.TB, db querier, query string) runner {
	for i := range 18 {
		ctx = sqlkeep.WithTag(ctx, "tag"+strconv.Itoa(i), "value-"+strconv.Itoa(i))
	}
	return queryRow(ctx, tb, db, query)
}

func distinct(ctx context.Context, tb testing.TB, db querier, query string) runner {
	queries := make([]string, 10_000)
	for i := range queries {
		queries[i] = fmt.Sprintf("%s AND shard = %d", query, i)
	}
	var n, i int64
	return repeat(tb, func() error {
		i++
		return db.QueryRowContext(ctx, queries[i%int64(len(queries))], 7).Scan(&n)
	})
}

func atDepth(frames int) workload {
	return func(ctx context.Context, tb testing.TB, db querier, query string) runner {
		var n int64
		return repeatAt(frames, tb, func() error { return db.QueryRowContext(ctx, query, 7).Scan(&n) })
	}
}

// fromStacks queries from so many call stacks in turn, which is the worst order for
// a cache.
func fromStacks(stacks int) workload {
	return func(ctx context.Context, tb testing.TB, db querier, query string) runner {
		var n int64
		var next int
		var err error
		ask := func() { err = db.QueryRowContext(ctx, query, 7).Scan(&n) }
		loop := repeatAt(10, tb, func() error {
			next++
			branch(next%stacks, 9, ask)
			return err
		})
		run := func(n int) { // in a goroutine, so that who calls it is no part of the stacks
			var wg sync.WaitGroup
			wg.Go(func() { loop(n) })
			wg.Wait()
		}
		run(stacks)
		return run
	}
}

// branch calls f beneath a chain of frames that spells path in base 4.
//
//go:noinline
func branch(path, digits int, f func()) {
	switch digit := path & 3; {
	case digits == 0:
		f()
	case digit == 0:
		branch(path>>2, digits-1, f)
	case digit == 1:
		branch(path>>2, digits-1, f)
	case digit == 2:
		branch(path>>2, digits-1, f)
	default:
		branch(path>>2, digits-1, f)
	}
}

const crowdConns = 16

// crowd spreads queries over many more goroutines than connections.
func crowd(ctx context.Context, tb testing.TB, db querier, query string) runner {
	const goroutines = 256
	db.SetMaxOpenConns(crowdConns)
	db.SetMaxIdleConns(crowdConns)
	return func(n int) {
		var wg sync.WaitGroup
		for i := range goroutines {
			wg.Go(func() { queryRow(ctx, tb, db, query)((n + i) / goroutines) })
		}
		wg.Wait()
	}
}

func thousandIdle(ctx context.Context, tb testing.TB, db querier, query string) runner {
	conns := make([]*sql.Conn, 1000)
	db.SetMaxOpenConns(len(conns))
	db.SetMaxIdleConns(len(conns))
	for i := range conns {
		var err error
		conns[i], err = db.Conn(ctx)
		require.NoError(tb, err)
	}
	for _, c := range conns {
		require.NoError(tb, c.Close())
	}
	return queryRow(ctx, tb, db, query)
}

// BenchmarkCost reports what each wrapper adds to a driver that does nothing,
// as a share of what otelsql adds.
func BenchmarkCost(b *testing.B) {
	for _, path := range []struct {
		name string
		rows null
		work workload
	}{
		{"QueryRow", 1, queryRow},
		{"Exec", 1, exec},
		{"Prepared", 1, prepared},
		{"Transaction", 1, transaction},
		{"Conn", 1, onConn},
		{"MillionRows", 1_000_000, allRows},
		{"MegabyteStatement", 1, megabyte},
		{"TwentyTags", 1, twentyTags},
		{"DistinctStatements", 1, distinct},
		{"Stack10", 1, atDepth(10)},
		{"Stack50", 1, atDepth(50)},
		{"Stack200", 1, atDepth(200)},
		{"Stacks10000", 1, fromStacks(10_000)},
		{"Stacks100000", 1, fromStacks(100_000)},
		{"Crowd", 1, crowd},
		{"ThousandIdle", 1, thousandIdle},
	} {
		b.Run(path.name, func(b *testing.B) { cost(b, path.rows, path.work) })
	}
}

func cost(b *testing.B, rows null, work workload) {
	for _, deadline := range []bool{false, true} {
		b.Run(fmt.Sprintf("deadline=%t", deadline), func(b *testing.B) {
			contenders := []contender{bare, otel, middleware, defaults, untraced, limited, spans}
			runners := make([]runner, len(contenders))
			for i, c := range contenders {
				db := c.open(b, rows)
				defer db.Close()
				runners[i] = work(c.context(b, deadline), b, db, selectOrder)
			}
			results := race(b, 30*time.Millisecond, runners...) // long enough to pay for several collections
			peer := results[1].over(results[0])
			b.ReportMetric(results[0].typical(), "bare-ns")
			b.ReportMetric(peer, "otelsql-added-ns")
			for i, c := range contenders[2:] {
				b.ReportMetric(results[i+2].over(results[0])/peer, c.name+"/otelsql")
			}
			n := max(2, int(50*float64(time.Millisecond)/results[3].typical()))
			b.ReportMetric(allocs(runners[3], n)-allocs(runners[0], n), "sqlkeep-added-allocs")
		})
	}
}

// BenchmarkProfile runs one path alone, for -cpuprofile.
func BenchmarkProfile(b *testing.B) {
	for name, work := range map[string]workload{"QueryRow": queryRow, "Exec": exec, "Transaction": transaction, "TwentyTags": twentyTags, "Crowd": crowd} {
		for _, c := range []contender{bare, defaults, limited, spans} {
			b.Run(name+"/"+c.name, func(b *testing.B) {
				db := c.open(b, null(1))
				defer db.Close()
				work(c.context(b, true), b, db, selectOrder)(b.N)
			})
		}
	}
}
