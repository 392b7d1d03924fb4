package sqlkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestValidation(t *testing.T) {
	bubble(t, "a busy pool sends no ping, and the driver's reset runs on every reuse", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		for range 20 {
			r.ok(t.Context())
			pass(400 * time.Millisecond)
		}
		r.fake.On(slow(time.Minute, fakedb.Exec))
		r.ok(t.Context())
		r.ok(t.Context())
		assert.Zero(t, r.fake.Count(fakedb.Ping))
		assert.Equal(t, 21, r.fake.Count(fakedb.Reset))
	})

	bubble(t, "silence brings one ping, whether the connection was idle or held", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.ok(t.Context())
		pass(time.Hour)
		c := must(r.Conn(t.Context()))
		assert.Equal(t, 1, r.fake.Count(fakedb.Ping))
		must(c.ExecContext(t.Context(), "UPDATE t"))
		pass(time.Second)
		require.NoError(t, c.Close())
		r.ok(t.Context())
		assert.Equal(t, 2, r.fake.Count(fakedb.Ping))
		assert.EqualValues(t, 2, r.stats().Validations)
	})

	bubble(t, "ten dead connections fail no request", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.warm(10)
		r.fake.On(failing(errServer, 10, fakedb.Ping, fakedb.Exec))
		pass(time.Second)
		for range 20 {
			c := must(r.Conn(t.Context()))
			defer c.Close()
			must(c.ExecContext(t.Context(), "UPDATE t"))
		}
		assert.EqualValues(t, 10, r.stats().Closed["validation"])
	})

	bubble(t, "the driver's hooks report a failed connection", func(t *testing.T) {
		fake := &fakedb.DB{}
		c := must(wrap(t, fake, sqlkeep.Config{}).Connect(t.Context()))
		require.True(t, c.(driver.Validator).IsValid())
		fake.On(failing(errServer, 1, fakedb.Ping))
		pass(time.Second)
		assert.Same(t, driver.ErrBadConn, c.(driver.SessionResetter).ResetSession(t.Context()))
		assert.False(t, c.(driver.Validator).IsValid())
		require.NoError(t, c.Close())
		assert.Equal(t, 1, fake.Count(fakedb.Close))
	})

	bubble(t, "IsValid during a transaction is no return", func(t *testing.T) {
		fake := &fakedb.DB{}
		c := must(wrap(t, fake, sqlkeep.Config{KeepAlive: time.Second, LeakThreshold: sqlkeep.Off}).Connect(t.Context()))
		defer c.Close()
		tx := must(c.(driver.ConnBeginTx).BeginTx(t.Context(), driver.TxOptions{}))
		require.True(t, c.(driver.Validator).IsValid())
		pass(time.Minute)
		assert.Zero(t, fake.Count(fakedb.Ping))
		assert.NoError(t, tx.Commit())
	})

	bubble(t, "one failure makes the siblings suspect", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.warm(3)
		r.fake.On(failing(driver.ErrBadConn, 3, fakedb.Ping, fakedb.Exec))
		r.ok(t.Context())
		assert.Equal(t, 1, r.fake.Count(fakedb.Ping))
		assert.Equal(t, 2, r.fake.Count(fakedb.Exec), "only the first dead connection got the statement")
	})

	bubble(t, "ErrBadConn from Next drops the connection", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(failing(driver.ErrBadConn, 1, fakedb.Next))
		require.ErrorIs(t, r.QueryRow("SELECT n").Scan(new(int)), driver.ErrBadConn)
		assert.EqualValues(t, 1, r.stats().Closed["broken"])
	})

	bubble(t, "a connection opened in the background is checked and redialled at its first call", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		dead := r.openInBackground()
		r.fake.On(failing(errServer, dead, fakedb.Ping, fakedb.Exec))
		c := must(r.Conn(t.Context()))
		defer c.Close()
		line, _ := here(), must(c.ExecContext(t.Context(), "UPDATE t"))
		assert.Equal(t, line, tagsOf(t, r.fake.Last())["file"])
		assert.Equal(t, dead+1, r.fake.Calls(fakedb.Exec)[0].Conn)
		assert.Equal(t, dead, r.fake.Count(fakedb.Close))
	})

	bubble(t, "the validation query replaces the ping, outside transactions and uncommented", func(t *testing.T) {
		for _, shape := range fakedb.Shapes {
			r := openOn(t, &fakedb.DB{Shape: shape}, sqlkeep.Config{ValidateQuery: "SELECT writable()"})
			r.ok(t.Context())
			r.fake.On(func(_ context.Context, c fakedb.Call) error {
				if c.Text == "SELECT writable()" {
					return errServer
				}
				return nil
			})
			pass(time.Second)
			tx := must(r.Begin())
			pass(time.Second)
			must(tx.Exec("UPDATE t"))
			require.NoError(t, tx.Commit())
			assert.Equal(t, "SELECT writable()", r.fake.Texts()[1])
			assert.Len(t, r.fake.Texts(), 3)
			assert.Equal(t, 2, r.fake.Calls(fakedb.Begin)[0].Conn)
			assert.Zero(t, r.fake.Count(fakedb.Ping))
			assert.EqualValues(t, 2, r.stats().Hold.Count)
		}
	})

	bubble(t, "a driver without a ping is said once to be beyond validation", func(t *testing.T) {
		r := openOn(t, &fakedb.DB{Shape: fakedb.PrepareOnly}, sqlkeep.Config{})
		for range 3 {
			r.ok(t.Context())
			pass(time.Second)
		}
		require.Len(t, r.log.all(), 1)
		assert.Contains(t, r.log.all()[0].attrs["hint"], "ValidateQuery")
		assert.Equal(t, 1, r.fake.Count(fakedb.Connect))
	})

	bubble(t, "pings can be turned off", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateAfter: sqlkeep.Off})
		r.ok(t.Context())
		pass(time.Hour)
		r.ok(t.Context())
		assert.Zero(t, r.fake.Count(fakedb.Ping))
	})

	bubble(t, "wrapping twice pings once", func(t *testing.T) {
		fake := &fakedb.DB{}
		db := sql.OpenDB(wrap(t, wrap(t, fake, sqlkeep.Config{}), sqlkeep.Config{}))
		defer db.Close()
		must(db.Exec("UPDATE t"))
		pass(time.Second)
		must(db.Exec("UPDATE t"))
		assert.Equal(t, 1, fake.Count(fakedb.Ping))
	})
}

func TestSilentServer(t *testing.T) {
	bubble(t, "a ping and a close that ignore their context are abandoned", func(t *testing.T) {
		for explicit, want := range map[time.Duration]time.Duration{0: 5 * time.Second, 200 * time.Millisecond: 200 * time.Millisecond} {
			r := open(t, sqlkeep.Config{ValidateTimeout: explicit})
			r.ok(t.Context())
			script, lift := hung(t, 1, fakedb.Ping, fakedb.Close)
			r.fake.On(script)
			pass(time.Second)
			assert.Equal(t, want, timed(func() { r.ok(t.Context()) }))
			assert.Zero(t, r.fake.Count(fakedb.Close), "Close must not run beside Ping")
			lift()
			pass(time.Second)
			r.ok(t.Context())
			assert.Equal(t, 1, r.fake.Count(fakedb.Close))
			assert.Equal(t, 2, r.fake.Calls(fakedb.Exec)[2].Conn)
		}
	})

	for _, op := range []fakedb.Op{fakedb.Ping, fakedb.Reset} {
		bubble(t, "a pool of 100 hung in "+string(op)+" costs about one timeout", func(t *testing.T) {
			r := open(t, sqlkeep.Config{ValidateTimeout: 200 * time.Millisecond})
			r.warm(100)
			script, _ := hung(t, 100, op, fakedb.Ping)
			r.fake.On(script)
			pass(time.Second)
			assert.Equal(t, 240*time.Millisecond, timed(func() {
				for range 60 {
					c := must(r.Conn(within(t, 2*time.Second)))
					defer c.Close()
				}
			}))
		})
	}

	bubble(t, "the driver's reset is bounded when no ping is due", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateTimeout: 200 * time.Millisecond})
		r.ok(t.Context())
		r.fake.On(slow(time.Hour, fakedb.Reset))
		assert.Equal(t, 200*time.Millisecond, timed(func() { r.ok(t.Context()) }))
		assert.Equal(t, 2, r.fake.Count(fakedb.Connect))
	})

	bubble(t, "a caller keeps half of its time for another connection", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.ok(t.Context())
		r.fake.On(slow(time.Hour, fakedb.Ping))
		pass(time.Second)
		assert.Equal(t, 300*time.Millisecond, timed(func() { r.ok(within(t, 600*time.Millisecond)) }))
	})

	bubble(t, "neither a slow server nor impatient callers cost a connection", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateTimeout: time.Second})
		r.warm(10)
		r.fake.On(slow(700*time.Millisecond, fakedb.Ping))
		pass(time.Second)
		for range 100 {
			assert.Equal(t, 5*time.Millisecond, timed(func() {
				assert.ErrorIs(t, errOf(r.ExecContext(within(t, 5*time.Millisecond), "UPDATE t")), context.DeadlineExceeded)
			}))
		}
		r.ok(t.Context())
		pass(2 * time.Second)
		assert.Equal(t, 10, r.fake.Count(fakedb.Ping))
		assert.Equal(t, 1, r.fake.Count(fakedb.Exec))
		assert.Zero(t, r.fake.Count(fakedb.Close))
	})

	bubble(t, "a server too slow for ping and statement together costs one caller at most", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateTimeout: time.Second})
		r.warm(10)
		r.fake.On(slow(300*time.Millisecond, fakedb.Ping, fakedb.Exec))
		pass(time.Second)
		_, _ = r.ExecContext(within(t, 500*time.Millisecond), "UPDATE t")
		for range 10 {
			pass(600 * time.Millisecond)
			r.ok(within(t, 500*time.Millisecond))
		}
		assert.LessOrEqual(t, r.fake.Count(fakedb.Close), 2)
	})

	bubble(t, "pings resume once a slow spell is over", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.ok(t.Context())
		r.fake.On(slow(900*time.Millisecond, fakedb.Ping))
		for range 2 {
			pass(time.Second)
			r.ok(t.Context())
		}
		r.fake.On(failing(errServer, 1, fakedb.Ping, fakedb.Exec))
		pass(time.Minute)
		r.ok(within(t, 2*time.Second))
	})

	bubble(t, "slow pings do not set each other off", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateTimeout: time.Second})
		r.warm(3)
		busy := must(r.Conn(t.Context()))
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			return errors.Join(slow(250*time.Millisecond, fakedb.Ping)(ctx, c), slow(50*time.Millisecond, fakedb.Exec)(ctx, c))
		})
		pass(time.Second)
		// An answer in the middle of a borrower's ping puts the three out of step,
		// so that each late ping finds another connection that is due.
		go r.ok(t.Context())
		pass(100 * time.Millisecond)
		go func() { assert.NoError(t, errors.Join(errOf(busy.ExecContext(t.Context(), "UPDATE t")), busy.Close())) }()
		pass(5 * time.Second)
		pings := r.fake.Count(fakedb.Ping)
		pass(time.Minute)
		assert.Equal(t, pings, r.fake.Count(fakedb.Ping))
	})

	bubble(t, "a call whose borrow gave up runs no argument checker, and a Conn tries again", func(t *testing.T) {
		checks := 0
		r := openOn(t, &fakedb.DB{ConnChecker: func(*driver.NamedValue) error { checks++; return nil }}, sqlkeep.Config{})
		r.ok(t.Context())
		r.fake.On(slow(time.Second, fakedb.Ping))
		pass(time.Second)
		require.Equal(t, context.DeadlineExceeded, errOf(r.ExecContext(within(t, time.Millisecond), "UPDATE t", 1)))
		assert.Zero(t, checks)
		c := must(r.Conn(within(t, time.Millisecond)))
		defer c.Close()
		assert.Equal(t, time.Millisecond, timed(func() { _, _ = c.ExecContext(within(t, time.Millisecond), "UPDATE t", 1) }))
		must(c.ExecContext(t.Context(), "UPDATE t", 1))
		assert.Equal(t, 2, checks)
	})

	bubble(t, "reading buffered rows is no answer from the server", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		rows := must(r.Query("SELECT n"))
		pass(2 * time.Second)
		require.True(t, rows.Next())
		require.NoError(t, rows.Close())
		r.ok(t.Context())
		assert.Equal(t, 1, r.fake.Count(fakedb.Ping))
	})

	bubble(t, "a cancelled statement makes nothing suspect", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.warm(2)
		ctx, cancel := context.WithCancel(t.Context())
		r.fake.On(func(_ context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Exec && ctx.Err() == nil {
				cancel()
				return driver.ErrBadConn
			}
			return nil
		})
		require.ErrorIs(t, errOf(r.ExecContext(ctx, "UPDATE t")), context.Canceled)
		r.ok(t.Context())
		assert.Zero(t, r.fake.Count(fakedb.Ping))
	})
}

func TestRefusalsAtMaxOpenConnsNeverReachACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.SetMaxOpenConns(2)
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			return errors.Join(failing(driver.ErrBadConn, 1<<30, fakedb.Reset)(ctx, c), slow(time.Millisecond, fakedb.StmtExec)(ctx, c))
		})
		st := must(r.Prepare("UPDATE t"))
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 50 {
					assert.NoError(t, errOf(st.Exec()))
				}
			})
		}
		wg.Wait()
		require.NoError(t, errors.Join(st.Close(), r.Close()))
		synctest.Wait()

		closed := map[int]bool{}
		for _, c := range r.fake.Calls(fakedb.StmtExec, fakedb.Close) {
			require.False(t, closed[c.Conn], "%s on a closed connection", c.Op)
			closed[c.Conn] = c.Op == fakedb.Close
		}
		assert.Equal(t, 400, r.fake.Count(fakedb.StmtExec))
		assert.Equal(t, r.fake.Count(fakedb.Connect), r.fake.Count(fakedb.Close))
		assert.Equal(t, r.fake.Count(fakedb.Prepare), r.fake.Count(fakedb.StmtClose))
	})
}

func TestBackgroundCare(t *testing.T) {
	bubble(t, "by default a connection without a socket is left alone for good", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.warm(2)
		pass(1000 * time.Hour)
		assert.Zero(t, r.fake.Count(fakedb.Ping, fakedb.Close))
	})

	bubble(t, "keep-alive pings every idle connection until the pool has been unused for ten minutes", func(t *testing.T) {
		r := open(t, sqlkeep.Config{KeepAlive: 30 * time.Second})
		r.warm(5)
		held := must(r.Conn(sqlkeep.WithLeakThreshold(t.Context(), sqlkeep.Off)))
		pass(31 * time.Second)
		var pinged []int
		for _, c := range r.fake.Calls(fakedb.Ping) {
			pinged = append(pinged, c.Conn)
		}
		assert.ElementsMatch(t, []int{1, 2, 3, 4}, pinged)
		require.NoError(t, held.Close())

		pass(11 * time.Minute)
		asleep := r.fake.Count(fakedb.Ping)
		assert.InDelta(t, 5*23, asleep, 20)
		pass(time.Hour)
		assert.Equal(t, asleep, r.fake.Count(fakedb.Ping))
		r.ok(t.Context())
		pass(time.Second)
		assert.Equal(t, asleep+5, r.fake.Count(fakedb.Ping))
	})

	bubble(t, "keep-alive covers a connection opened in the background and does not defeat ConnMaxIdleTime", func(t *testing.T) {
		r := open(t, sqlkeep.Config{KeepAlive: 10 * time.Second})
		id := r.openInBackground()
		r.SetConnMaxIdleTime(15 * time.Second)
		pass(time.Minute)
		assert.Equal(t, []fakedb.Call{{Op: fakedb.Ping, Conn: id}}, r.fake.Calls(fakedb.Ping))
		assert.Zero(t, r.Stats().OpenConnections)
	})

	bubble(t, "a ping under way holds up its borrower, but not Stmt.Close", func(t *testing.T) {
		r := open(t, sqlkeep.Config{KeepAlive: 10 * time.Second, ValidateTimeout: time.Minute})
		st := must(r.Prepare("SELECT n"))
		r.fake.On(slow(5*time.Second, fakedb.Ping))
		pass(11 * time.Second)
		assert.Zero(t, timed(func() { assert.NoError(t, st.Close()) }))
		assert.Zero(t, r.fake.Count(fakedb.StmtClose))
		assert.InDelta(t, 3*time.Second, timed(func() { r.ok(t.Context()) }), float64(1100*time.Millisecond))
		assert.Equal(t, 1, r.fake.Count(fakedb.Ping))
		assert.Equal(t, 1, r.fake.Count(fakedb.StmtClose))
	})

	bubble(t, "MaxIdleTime closes only what is unused", func(t *testing.T) {
		r := open(t, sqlkeep.Config{MaxIdleTime: time.Minute, KeepAlive: 10 * time.Second})
		r.warm(3)
		for range 7 {
			pass(10 * time.Second)
			r.ok(t.Context())
		}
		assert.EqualValues(t, 2, r.stats().Closed["idle"])
		assert.Equal(t, 2, r.fake.Count(fakedb.Close))
	})

	bubble(t, "MaxLifetime spreads busy connections over its last tenth", func(t *testing.T) {
		r := open(t, sqlkeep.Config{MaxLifetime: 100 * time.Second})
		r.warm(100)
		start := time.Now()
		var mu sync.Mutex
		var ages []time.Duration
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Close && c.Conn <= 100 {
				mu.Lock()
				defer mu.Unlock()
				ages = append(ages, time.Since(start).Truncate(time.Second))
			}
			return slow(500*time.Millisecond, fakedb.Exec)(ctx, c)
		})
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				for time.Since(start) < 102*time.Second {
					r.ok(t.Context())
				}
			})
		}
		wg.Wait()
		require.Len(t, ages, 100)
		assert.GreaterOrEqual(t, slices.Min(ages), 90*time.Second)
		assert.LessOrEqual(t, slices.Max(ages), 100*time.Second)
		assert.GreaterOrEqual(t, len(slices.Compact(ages)), 8)
	})

	bubble(t, "Evict closes idle connections now and busy ones on return", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.warm(3)
		tx := must(r.Begin())
		sqlkeep.PoolOf(r.DB).Evict()
		synctest.Wait()
		assert.Equal(t, 2, r.fake.Count(fakedb.Close))
		must(tx.Exec("UPDATE t"))
		require.NoError(t, tx.Commit())
		r.ok(t.Context())
		r.ok(t.Context())
		assert.EqualValues(t, 3, r.stats().Closed["evicted"])
		assert.Equal(t, 4, r.fake.Count(fakedb.Connect))
	})

	bubble(t, "Evict includes a connect that is under way", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Second, fakedb.Connect))
		time.AfterFunc(time.Millisecond, sqlkeep.PoolOf(r.DB).Evict)
		r.ok(t.Context())
		assert.EqualValues(t, 1, r.stats().Closed["evicted"])
	})

	bubble(t, "many deferred closes on a slow network cost no session", func(t *testing.T) {
		r := open(t, sqlkeep.Config{KeepAlive: 10 * time.Second, ValidateTimeout: time.Second})
		var stmts []*sql.Stmt
		for range 80 {
			stmts = append(stmts, must(r.Prepare("SELECT n")))
		}
		pinging, lift := hung(t, 1, fakedb.Ping)
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			return errors.Join(pinging(ctx, c), slow(20*time.Millisecond, fakedb.StmtClose)(ctx, c))
		})
		for r.fake.Count(fakedb.Ping) == 0 {
			pass(100 * time.Millisecond)
		}
		for _, st := range stmts {
			require.NoError(t, st.Close())
		}
		lift()
		r.ok(within(t, 250*time.Millisecond))
		pass(5 * time.Second)
		assert.Equal(t, 80, r.fake.Count(fakedb.StmtClose))
		assert.Zero(t, r.fake.Count(fakedb.Close))
	})

	bubble(t, "nothing runs after db.Close", func(t *testing.T) {
		r := open(t, sqlkeep.Config{KeepAlive: time.Second})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MinConns: 2}))
		pass(time.Second)
		require.NoError(t, r.Close())
		synctest.Wait()
		calls := r.fake.Count()
		pass(time.Hour)
		assert.Equal(t, calls, r.fake.Count())
		assert.Equal(t, 2, r.fake.Count(fakedb.Close))
	})
}

func TestSessionState(t *testing.T) {
	cfg := sqlkeep.Config{OmitComments: true, OnConnect: []string{"SET a"}, OnReuse: []string{"CLEAR"}}

	bubble(t, "the reset runs once between borrowers, in place of a ping", func(t *testing.T) {
		r := open(t, cfg)
		r.ok(t.Context())
		r.ok(t.Context())
		assert.Equal(t, []string{"CLEAR", "SET a", "UPDATE t", "CLEAR", "SET a", "UPDATE t"}, r.fake.Texts())
		pass(100 * time.Millisecond)
		assert.Len(t, r.fake.Texts(), 8, "an idle connection keeps no locks")
		r.ok(t.Context())
		assert.Len(t, r.fake.Texts(), 9)
		assert.Zero(t, r.fake.Count(fakedb.Ping))
	})

	bubble(t, "a connection whose reset fails is dropped", func(t *testing.T) {
		r := open(t, cfg)
		r.ok(t.Context())
		r.fake.On(failing(errServer, 1, fakedb.Exec))
		r.ok(t.Context())
		assert.EqualValues(t, 1, r.stats().Closed["reset"])
	})

	bubble(t, "a failing start-up statement fails the connect and names the setting", func(t *testing.T) {
		r := open(t, cfg)
		r.fake.On(failing(errServer, 1, fakedb.Exec))
		err := r.Ping()
		assert.ErrorIs(t, err, errServer)
		assert.ErrorContains(t, err, "Config.OnConnect")
		assert.Equal(t, 1, r.fake.Count(fakedb.Close))
	})
}
