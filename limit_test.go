package sqlkeep_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

const acquireTimeout = 100 * time.Millisecond

func limit(t *testing.T, l sqlkeep.Limits) (*rig, *sqlkeep.DB) {
	r := open(t, sqlkeep.Config{Name: "main"})
	return r, must(sqlkeep.Limit(r.DB, l))
}

func limitToOne(t *testing.T) (*rig, *sqlkeep.DB) {
	return limit(t, sqlkeep.Limits{MaxConns: 1, AcquireTimeout: acquireTimeout})
}

func TestEveryCallerOfALimitedDBGivesUpAtTheAcquireTimeout(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r, db := limitToOne(t)
		ctx := t.Context()
		st := must(db.Prepare("SELECT n"))
		defer must(db.Conn(ctx)).Close()
		calls := []func() error{
			func() error { return errOf(db.Exec("UPDATE t")) },
			func() error { return errOf(db.Query("SELECT n")) },
			func() error { return db.QueryRow("SELECT n").Scan(new(int)) },
			func() error { return errOf(db.Prepare("SELECT n")) },
			func() error { return errOf(db.Begin()) },
			func() error { return errOf(db.Conn(ctx)) },
			func() error { return db.PingContext(within(t, time.Hour)) },
			db.Ping,
			func() error { return errOf(st.Exec()) },
			func() error { return errOf(must(db.GetDBConn()).Exec("UPDATE t")) },
		}
		for i, call := range calls {
			var err error
			assert.Equal(t, acquireTimeout, timed(func() { err = call() }), i)
			assert.ErrorIs(t, err, sqlkeep.ErrAcquireTimeout, i)
			assert.NotErrorIs(t, err, context.DeadlineExceeded, i)
			pass(time.Second)
		}
		assert.EqualValues(t, len(calls), r.stats().AcquireTimeouts)
		assert.Zero(t, r.stats().Waiting)
	})
}

func TestLimit(t *testing.T) {
	bubble(t, "the error is short, and the log names the lines that hold most", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 3})
		var few, many string
		together(1, func() {
			few, _ = holds["Rows"](t.Context(), db.DB)
			pass(time.Second)
			holds["Tx"](t.Context(), db.DB)
			many, _ = holds["Tx"](t.Context(), db.DB)
		})
		for range 2 {
			assert.EqualError(t, db.Ping(), "sqlkeep: timed out waiting for a connection after 5s")
		}
		require.Len(t, r.log.all(), 1)
		attrs := r.log.all()[0].attrs
		assert.Regexp(t, `^2 held by `+many+` sqlkeep_test\.\S+ for up to 5s; 1 held by `+few+` sqlkeep_test\.\S+ for up to 6s$`, attrs["holders"])
		assert.Equal(t, "false", attrs["waiters_hold_pool"])
	})

	for _, op := range []fakedb.Op{fakedb.Ping, fakedb.Reset} {
		bubble(t, "the acquire timeout counts each failing "+string(op), func(t *testing.T) {
			r, db := limit(t, sqlkeep.Limits{MaxConns: 2, AcquireTimeout: acquireTimeout})
			r.warm(2)
			pass(time.Second)
			r.fake.On(both(slow(acquireTimeout/3, op), both(failing(driver.ErrBadConn, 2, op), slow(time.Second, fakedb.Connect))))
			assert.Equal(t, acquireTimeout, timed(func() { assert.ErrorIs(t, errOf(db.Exec("UPDATE t")), sqlkeep.ErrAcquireTimeout) }))
			assert.Equal(t, 2, r.fake.Count(op))
		})
	}

	bubble(t, "a caller whose ping fails keeps its place", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 1, AcquireTimeout: sqlkeep.Off})
		r.warm(1)
		pass(time.Second)
		r.fake.On(both(slow(30*time.Millisecond, fakedb.Ping, fakedb.Connect, fakedb.Exec), failing(driver.ErrBadConn, 1, fakedb.Ping)))
		for i := range 10 {
			go func() { assert.NoError(t, errOf(db.Exec("UPDATE t", i))) }()
			pass(time.Millisecond)
		}
		pass(time.Second)
		place := slices.IndexFunc(r.fake.Calls(fakedb.Exec), func(c fakedb.Call) bool { return c.Args[0].Value == int64(0) })
		assert.Contains(t, []int{0, 1}, place, "the next may have begun to connect")
	})

	for name, warm := range map[string]int{"idle": 4, "returned": 1} {
		bubble(t, "handles that have lost their sessions cost no wait for a login, if one is "+name, func(t *testing.T) {
			r := open(t, sqlkeep.Config{MaxLifetime: time.Minute})
			db := must(sqlkeep.Limit(r.DB, sqlkeep.Limits{}))
			old := []*sql.Conn{must(db.Conn(t.Context())), must(db.Conn(t.Context()))}
			pass(40 * time.Second)
			var young []*sql.Conn
			for range warm {
				young = append(young, must(db.Conn(t.Context())))
			}
			for _, c := range slices.Concat(young[1:], old) {
				require.NoError(t, c.Close())
			}
			pass(30 * time.Second)
			r.fake.On(slow(time.Second, fakedb.Connect))
			time.AfterFunc(10*time.Millisecond, func() { assert.NoError(t, young[0].Close()) })
			assert.LessOrEqual(t, timed(func() { r.ok(t.Context()) }), 10*time.Millisecond)
			pass(time.Minute)
		})
	}

	bubble(t, "the last try gets a new connection, as it does bare", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 6})
		r.warm(6)
		r.fake.On(both(slow(10*time.Millisecond, fakedb.Connect, fakedb.Query), failing(driver.ErrBadConn, 6, fakedb.Exec)))
		go func() {
			pass(time.Millisecond) // so that sessions are wanted and returned during that connect
			together(10, func() { assert.NoError(t, db.QueryRow("SELECT n").Scan(new(int))) })
		}()
		r.ok(t.Context())
		assert.Equal(t, 3, r.fake.Count(fakedb.Exec))
		pass(time.Second)
	})

	bubble(t, "waiters are served in the order of their arrival", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 1})
		r.fake.On(slow(10*time.Millisecond, fakedb.Exec))
		for i := range 100 {
			go func() { assert.NoError(t, errOf(db.Exec("UPDATE t", i))) }()
			pass(time.Millisecond)
		}
		pass(time.Second)
		require.Equal(t, 100, r.fake.Count(fakedb.Exec))
		for i, c := range r.fake.Calls(fakedb.Exec) {
			assert.EqualValues(t, i, c.Args[0].Value)
		}
		assert.Equal(t, 1, r.fake.Count(fakedb.Connect))
	})

	bubble(t, "a statement stays prepared on a session that is handed on, until it is closed", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 2})
		r.fake.On(slow(time.Millisecond, fakedb.StmtExec))
		for round := 1; round <= 2; round++ {
			st := must(db.Prepare("UPDATE t"))
			together(20, func() {
				for range 20 {
					assert.NoError(t, errOf(st.Exec()))
				}
			})
			require.NoError(t, st.Close())
			assert.Equal(t, 2*round, r.fake.Count(fakedb.Prepare), "a new sql.Stmt must see the schema as it is now")
		}
		pass(time.Minute)
		assert.Equal(t, 4, r.fake.Count(fakedb.StmtClose))
	})

	bubble(t, "it can be resized, through either DB", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 2})
		r.fake.On(slow(time.Second, fakedb.Exec))
		for size, resize := range map[int]func(int){6: db.SetMaxOpenConns, 3: r.SetMaxOpenConns} {
			resize(size)
			go together(8, func() { r.ok(t.Context()) })
			pass(500 * time.Millisecond)
			stats := db.Stats()
			assert.Equal(t, []int{size, size, size}, []int{stats.MaxOpenConnections, stats.OpenConnections, stats.InUse})
			pass(5 * time.Second)
		}
		db.SetMaxOpenConns(1)
		synctest.Wait()
		assert.Equal(t, 1, r.fake.Count(fakedb.Connect)-r.fake.Count(fakedb.Close))
		assert.Positive(t, db.Stats().WaitDuration)
	})

	bubble(t, "SetConnMaxLifetime reaches sessions that are never idle", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 1})
		db.SetConnMaxLifetime(time.Second)
		r.fake.On(slow(100*time.Millisecond, fakedb.Exec))
		together(5, func() {
			for range 10 {
				r.ok(t.Context())
			}
		})
		assert.EqualValues(t, 5, db.Stats().MaxLifetimeClosed)
	})

	bubble(t, "what has its connection goes on", func(t *testing.T) {
		r, db := limitToOne(t)
		r.fake.On(slow(time.Second, fakedb.Exec, fakedb.Next, fakedb.Commit))
		for _, use := range []func(context.Context) error{
			func(ctx context.Context) error { return errOf(db.ExecContext(ctx, "UPDATE t")) },
			func(ctx context.Context) error { return db.QueryRowContext(ctx, "SELECT n").Scan(new(int)) },
			func(ctx context.Context) error { return must(db.BeginTx(ctx, nil)).Commit() },
			func(ctx context.Context) error { return r.QueryRowContext(ctx, "SELECT n").Scan(new(int)) },
		} {
			c := must(db.Conn(t.Context()))
			time.AfterFunc(90*time.Millisecond, func() { _ = c.Close() })
			assert.NoError(t, use(t.Context()))
		}
		stats := r.stats()
		assert.EqualValues(t, 8, stats.Wait.Count)
		assert.Equal(t, 4*90*time.Millisecond, stats.Wait.Sum, "query time is no part of it")
		assert.Equal(t, 4*1090*time.Millisecond, stats.Hold.Sum)
	})

	bubble(t, "the caller's context still ends the wait and the statement", func(t *testing.T) {
		r, db := limitToOne(t)
		r.fake.On(slow(time.Hour, fakedb.Exec))
		assert.Equal(t, time.Second, timed(func() { assert.Error(t, errOf(db.ExecContext(within(t, time.Second), "UPDATE t"))) }))
		defer must(db.Conn(t.Context())).Close()
		assert.Equal(t, context.DeadlineExceeded, db.PingContext(within(t, time.Millisecond)))
		assert.Zero(t, r.stats().AcquireTimeouts)
		assert.Zero(t, r.stats().Waiting)
	})

	bubble(t, "waiters are counted", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 1, AcquireTimeout: sqlkeep.Off})
		c := must(db.Conn(t.Context()))
		r.fake.On(slow(time.Second, fakedb.Exec))
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { assert.NoError(t, errOf(db.Exec("UPDATE t"))) })
			wg.Go(func() { r.ok(t.Context()) })
		}
		pass(20 * time.Second)
		assert.Equal(t, 6, r.stats().Waiting)
		require.NoError(t, c.Close())
		pass(1500 * time.Millisecond)
		assert.Equal(t, 4, r.stats().Waiting)
		wg.Wait()
		assert.Zero(t, r.stats().Waiting)
	})

	bubble(t, "a hung validation and a hung connect count as waiting", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{AcquireTimeout: time.Second})
		r.warm(3)
		script, _ := hung(t, 100, fakedb.Ping, fakedb.Connect)
		r.fake.On(script)
		pass(time.Second)
		assert.InDelta(t, time.Second, timed(func() { assert.ErrorIs(t, db.Ping(), sqlkeep.ErrAcquireTimeout) }), float64(acquireTimeout))
	})

	bubble(t, "a check that outlasts the wait goes on, and its connection stays", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateTimeout: sqlkeep.Off})
		db := must(sqlkeep.Limit(r.DB, sqlkeep.Limits{AcquireTimeout: acquireTimeout}))
		r.ok(t.Context())
		r.fake.On(slow(time.Minute, fakedb.Ping))
		pass(time.Second)
		assert.Equal(t, acquireTimeout, timed(func() { assert.ErrorIs(t, errOf(db.Exec("UPDATE t")), sqlkeep.ErrAcquireTimeout) }))
		assert.ErrorIs(t, errOf(db.Conn(t.Context())), sqlkeep.ErrAcquireTimeout)
		pass(time.Minute)
		assert.EqualValues(t, 2, r.stats().AcquireTimeouts)
		assert.Equal(t, 1, r.stats().Idle)
	})

	bubble(t, "a pool fills although connecting takes longer than the wait", func(t *testing.T) {
		r, db := limitToOne(t)
		r.fake.On(slow(250*time.Millisecond, fakedb.Connect))
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			require.ErrorIs(t, db.PingContext(ctx), sqlkeep.ErrAcquireTimeout)
			cancel()
		}
		pass(time.Second)
		assert.NoError(t, db.Ping())
		assert.Equal(t, 1, r.stats().Idle)
		assert.Zero(t, r.stats().ConnectFailures)
	})

	bubble(t, "it does so under steady load too", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 2, AcquireTimeout: time.Second})
		r.fake.On(slow(2300*time.Millisecond, fakedb.Connect))
		var wg sync.WaitGroup
		for i := range 500 {
			wg.Go(func() {
				if err := db.Ping(); i > 300 {
					assert.NoError(t, err)
				}
			})
			pass(10 * time.Millisecond)
		}
		wg.Wait()
	})

	bubble(t, "connects that go on neither delay recovery nor fail unseen", func(t *testing.T) {
		r, db := limitToOne(t)
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			return cmp.Or(slow(time.Second, fakedb.Connect)(ctx, c), errServer)
		})
		var err error
		for range 400 {
			err = db.Ping()
		}
		assert.ErrorIs(t, err, sqlkeep.ErrAcquireTimeout)
		assert.ErrorContains(t, err, "the last connect failed: "+errServer.Error())
		assert.Greater(t, r.stats().ConnectFailures, uint64(30))
		r.fake.On(nil)
		pass(time.Second)
		assert.NoError(t, db.Ping())
	})

	bubble(t, "hung connects keep their slots only until a later one succeeds", func(t *testing.T) {
		r, db := limitToOne(t)
		script, _ := hung(t, 3, fakedb.Connect)
		r.fake.On(script)
		assert.Less(t, timed(func() {
			for db.Ping() != nil {
				require.LessOrEqual(t, r.fake.Count(fakedb.Connect), 4)
			}
		}), 1600*time.Millisecond)
	})

	bubble(t, "a dial that asks for a retry does not restart the timeout", func(t *testing.T) {
		r, db := limitToOne(t)
		r.ok(t.Context())
		r.fake.On(failing(driver.ErrBadConn, 1000, fakedb.Reset, fakedb.Connect))
		assert.Equal(t, acquireTimeout, timed(func() { assert.ErrorIs(t, errOf(db.Exec("UPDATE t")), sqlkeep.ErrAcquireTimeout) }))
	})

	bubble(t, "a resize after Close dials nothing", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MinConns: 1})
		pass(time.Second)
		require.NoError(t, db.Close())
		r.fake.On(slow(time.Second, fakedb.Connect))
		db.SetMaxOpenConns(5)
		pass(time.Minute)
		assert.Equal(t, 1, r.fake.Count(fakedb.Connect))
	})

	bubble(t, "Close wakes the waiters", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 1, AcquireTimeout: sqlkeep.Off})
		defer must(db.Conn(sqlkeep.WithLeakThreshold(t.Context(), sqlkeep.Off))).Close()
		time.AfterFunc(time.Second, func() { _ = r.Close() })
		assert.EqualError(t, db.Ping(), "sql: database is closed")
	})

	bubble(t, "a Conn that the pool opened in the background is checked and seen at once", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(failing(errServer, r.openInBackground(), fakedb.Ping))
		db := must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 1}))
		line, c := here(), must(db.Conn(t.Context()))
		defer c.Close()
		holders := sqlkeep.PoolOf(r.DB).Holders()
		require.Len(t, holders, 1)
		assert.Equal(t, []string{"Conn", line}, []string{holders[0].Kind, holders[0].File})
		assert.EqualValues(t, 1, r.stats().Closed["validation"])
	})

	bubble(t, "the pool has a fixed size", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{})
		r.fake.On(slow(time.Second, fakedb.Exec))
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() { assert.NoError(t, errOf(db.Exec("UPDATE t"))) })
		}
		wg.Wait()
		assert.Equal(t, 10, r.fake.Count(fakedb.Connect))
		assert.Equal(t, 10, r.stats().Idle)
	})

	bubble(t, "the minimum is opened ahead, refilled, and kept from MaxIdleTime", func(t *testing.T) {
		r := open(t, sqlkeep.Config{MaxIdleTime: time.Minute})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 5, MinConns: 4}))
		synctest.Wait()
		assert.Equal(t, 4, r.stats().Idle)
		assert.Zero(t, r.stats().Hold.Count)
		r.warm(5)
		pass(time.Hour)
		assert.Equal(t, 1, r.fake.Count(fakedb.Close))
		sqlkeep.PoolOf(r.DB).Evict()
		pass(2 * time.Second)
		assert.Equal(t, 4, r.stats().Idle)
		assert.Equal(t, 9, r.fake.Count(fakedb.Connect))
		assert.Empty(t, r.log.all())
	})

	bubble(t, "a hung refill keeps no idle connection from callers, and a failing one pauses", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ConnectTimeout: time.Minute})
		r.ok(t.Context())
		r.fake.On(slow(time.Hour, fakedb.Connect))
		db := must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 2, MinConns: 2}))
		pass(time.Second)
		assert.Zero(t, timed(func() { assert.NoError(t, db.Ping()) }))
		r.fake.On(failing(errServer, 1000, fakedb.Connect))
		pass(69 * time.Second)
		assert.InDelta(t, 12, r.fake.Count(fakedb.Connect), 2)
	})
}

func TestLimitRefusesWhatItCannotHonour(t *testing.T) {
	r := open(t, sqlkeep.Config{})
	for field, l := range map[string]sqlkeep.Limits{
		"MaxConns": {MaxConns: -1}, "MinConns": {MinConns: 11}, "AcquireTimeout": {AcquireTimeout: -time.Second},
	} {
		assert.ErrorContains(t, errOf(sqlkeep.Limit(r.DB, l)), "sqlkeep: Limits."+field)
	}
	must(sqlkeep.Limit(r.DB, sqlkeep.Limits{}))
	assert.ErrorContains(t, errOf(sqlkeep.Limit(r.DB, sqlkeep.Limits{})), "already limited")
	bare := sql.OpenDB(r.fake)
	defer bare.Close()
	assert.ErrorContains(t, errOf(sqlkeep.Limit(bare, sqlkeep.Limits{})), "not ours")
	hidden := sql.OpenDB(rawConnector{wrap(t, r.fake, sqlkeep.Config{})})
	defer hidden.Close()
	assert.ErrorContains(t, errOf(sqlkeep.Limit(hidden, sqlkeep.Limits{})), "hides IsValid")
	assert.NoError(t, errOf(hidden.Exec("UPDATE t")))
}

// database/sql holds a handle's lock during ResetSession, and a Stmt's Close needs it. A
// wait for a lock would stop a bubble's clock.
func TestAWaiterDoesNotKeepABorrowerFromClosingAStmt(t *testing.T) {
	waiting := func(r *rig) {
		require.Eventually(r.t, func() bool { return r.stats().Waiting == 1 }, 5*time.Second, time.Millisecond)
	}

	t.Run("its handle has lost its session", func(t *testing.T) {
		r, db := limit(t, sqlkeep.Limits{MaxConns: 2})
		first, second := must(db.Conn(t.Context())), must(db.Conn(t.Context()))
		require.NoError(t, first.Close())
		st := must(db.Prepare("UPDATE t"))
		require.NoError(t, second.Close())
		r.fake.On(func(_ context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Reset && c.Conn == 2 {
				return driver.ErrBadConn
			}
			return nil
		})
		tx := must(db.Begin())
		db.SetMaxOpenConns(1)
		var waiter sync.WaitGroup
		waiter.Go(func() { assert.NoError(t, errOf(db.Exec("UPDATE t"))) })
		waiting(r)
		require.NoError(t, st.Close())
		require.NoError(t, tx.Commit())
		waiter.Wait()
	})

	t.Run("its session has failed a ping", func(t *testing.T) {
		r := open(t, sqlkeep.Config{ValidateAfter: time.Nanosecond})
		db := must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 1}))
		st := must(db.Prepare("UPDATE t"))
		pinged, queued := make(chan struct{}), make(chan struct{})
		r.fake.On(func(_ context.Context, c fakedb.Call) error {
			if c.Op != fakedb.Ping || c.Conn > 1 {
				return nil
			}
			close(pinged)
			<-queued
			return driver.ErrBadConn
		})
		var callers sync.WaitGroup
		callers.Go(func() { assert.NoError(t, errOf(db.Exec("UPDATE t"))) })
		<-pinged
		callers.Go(func() {
			tx := must(db.Begin())
			assert.NoError(t, st.Close())
			assert.NoError(t, tx.Commit())
		})
		waiting(r)
		close(queued)
		callers.Wait()
	})
}
