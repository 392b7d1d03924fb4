package sqlkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestQueryTimeout(t *testing.T) {
	const limit = 100 * time.Millisecond
	cfg := sqlkeep.Config{QueryTimeout: limit}

	for op, call := range map[fakedb.Op]func(*rig) error{
		fakedb.Ping:      func(r *rig) error { return r.Ping() },
		fakedb.Exec:      func(r *rig) error { return errOf(r.Exec("UPDATE t")) },
		fakedb.Query:     func(r *rig) error { return errOf(r.Query("SELECT n")) },
		fakedb.Next:      func(r *rig) error { return r.QueryRow("SELECT n").Scan(new(int)) },
		fakedb.RowsClose: func(r *rig) error { return must(r.Query("SELECT n")).Close() },
		fakedb.Prepare:   func(r *rig) error { return errOf(r.Prepare("SELECT n")) },
		fakedb.StmtExec:  func(r *rig) error { return errOf(must(r.Prepare("SELECT n")).Exec()) },
		fakedb.Begin:     func(r *rig) error { return errOf(r.Begin()) },
		fakedb.Commit:    func(r *rig) error { return must(r.Begin()).Commit() },
		fakedb.Rollback:  func(r *rig) error { return must(r.Begin()).Rollback() },
	} {
		bubble(t, "ends "+string(op)+", which is not repeated", func(t *testing.T) {
			r := open(t, cfg)
			r.fake.On(slow(time.Hour, op))
			var err error
			assert.Equal(t, limit, timed(func() { err = call(r) }))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.NotErrorIs(t, err, driver.ErrBadConn)
			assert.Equal(t, op == fakedb.Commit, errors.Is(err, sqlkeep.ErrConnLost))
			assert.Equal(t, 1, r.fake.Count(op))
			assert.EqualValues(t, 1, r.stats().QueryTimeouts)
			assert.Zero(t, r.fake.Count(fakedb.Close), "without a socket, the driver's IsValid decides")
		})
	}

	bubble(t, "a write that answers the timeout with ErrBadConn runs once", func(t *testing.T) {
		r := open(t, cfg)
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Exec {
				<-ctx.Done()
				return driver.ErrBadConn
			}
			return nil
		})
		assert.ErrorIs(t, errOf(r.Exec("INSERT INTO t")), context.DeadlineExceeded)
		assert.Equal(t, 1, r.fake.Count(fakedb.Exec))
		assert.Equal(t, 1, r.fake.Count(fakedb.Close))
	})

	bubble(t, "rows within the limit all arrive, and the context ends after their Close", func(t *testing.T) {
		r := openOn(t, &fakedb.DB{Rows: 9}, cfg)
		var driverCtx context.Context
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.RowsClose {
				driverCtx = ctx
			}
			return ctx.Err()
		})
		rows, n := must(r.Query("SELECT n")), 0
		for ; rows.Next(); n++ {
			pass(10 * time.Millisecond)
		}
		assert.NoError(t, rows.Err())
		assert.Equal(t, 9, n)
		assert.ErrorIs(t, driverCtx.Err(), context.Canceled)
	})

	for name, script := range map[string]fakedb.Script{
		"ignores its context": nil,
		"just ends the rows": func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Next && slow(30*time.Millisecond, c.Op)(ctx, c) != nil {
				return io.EOF
			}
			return nil
		},
	} {
		bubble(t, "expiry mid-stream shows in Err although the driver "+name, func(t *testing.T) {
			r := openOn(t, &fakedb.DB{Rows: 1000}, cfg)
			r.fake.On(script)
			rows := must(r.Query("SELECT n"))
			for rows.Next() {
				pass(time.Millisecond)
			}
			assert.ErrorIs(t, rows.Err(), context.DeadlineExceeded)
		})
	}

	bubble(t, "the context can shorten, lengthen and lift it", func(t *testing.T) {
		r := open(t, cfg)
		r.fake.On(slow(time.Second, fakedb.Exec))
		took := func(ctx context.Context) time.Duration {
			return timed(func() { _, _ = r.ExecContext(ctx, "UPDATE t") })
		}
		assert.Same(t, errServer, errors.Unwrap(errOf(r.ExecContext(within(t, limit/2), "UPDATE t"))), "the caller's deadline gives the driver's error")
		assert.Equal(t, 3*limit, took(sqlkeep.WithQueryTimeout(t.Context(), 3*limit)))
		lifted := sqlkeep.WithQueryTimeout(t.Context(), sqlkeep.Off)
		assert.Equal(t, time.Second, took(lifted))
		assert.Equal(t, limit, took(sqlkeep.WithQueryTimeout(lifted, 0)))
	})

	bubble(t, "a one-shot prepare and its execution share it", func(t *testing.T) {
		r := open(t, cfg)
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Exec {
				return driver.ErrSkip
			}
			return slow(60*time.Millisecond, fakedb.Prepare, fakedb.StmtExec)(ctx, c)
		})
		assert.Equal(t, limit, timed(func() { assert.ErrorIs(t, errOf(r.Exec("UPDATE t")), context.DeadlineExceeded) }))
	})

	bubble(t, "it bounds statements, and neither a transaction nor a Stmt", func(t *testing.T) {
		r := openOn(t, &fakedb.DB{Converter: driver.DefaultParameterConverter}, cfg)
		var prepared context.Context
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Prepare {
				prepared = ctx
			}
			return ctx.Err()
		})
		tx := must(r.BeginTx(t.Context(), nil))
		st := must(tx.Prepare("INSERT INTO t"))
		for range 10 {
			must(st.Exec())
			pass(limit / 2)
		}
		require.NoError(t, st.Close())
		assert.NoError(t, prepared.Err(), "a batch is sent at the commit")
		assert.NoError(t, tx.Commit())
	})

	bubble(t, "after one, the rest of the transaction is refused", func(t *testing.T) {
		r := open(t, cfg)
		tx := must(r.Begin())
		st := must(tx.Prepare("UPDATE t"))
		r.fake.On(slow(time.Hour, fakedb.Exec))
		require.Error(t, errOf(tx.Exec("UPDATE t")))
		r.fake.On(nil)
		assert.ErrorContains(t, errOf(st.Exec()), "roll it back")
		assert.ErrorContains(t, tx.Commit(), "roll it back")
		assert.Zero(t, r.fake.Count(fakedb.StmtExec, fakedb.Commit))
		assert.Equal(t, 1, r.fake.Count(fakedb.Rollback))
		r.ok(t.Context())
	})
}

func TestCommit(t *testing.T) {
	bubble(t, "is not interrupted by cancellation", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Minute, fakedb.Commit))
		ctx, cancel := context.WithCancel(t.Context())
		tx := must(r.BeginTx(ctx, nil))
		time.AfterFunc(time.Second, cancel)
		assert.NoError(t, tx.Commit())
	})

	bubble(t, "has an unknown outcome when its deadline cuts it off", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Minute, fakedb.Commit))
		err := must(r.BeginTx(within(t, time.Second), nil)).Commit()
		assert.ErrorIs(t, err, sqlkeep.ErrConnLost)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errServer)
	})

	bubble(t, "is the only call that cancellation spares", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Minute, fakedb.Begin))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		assert.Equal(t, time.Second, timed(func() { assert.ErrorIs(t, errOf(r.BeginTx(ctx, nil)), errServer) }))
	})
}

func TestConnect(t *testing.T) {
	bubble(t, "a hung one is abandoned at ConnectTimeout, and closed if it arrives", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		script, lift := hung(t, 1, fakedb.Connect)
		r.fake.On(script)
		var err error
		assert.InDelta(t, 2*time.Minute, timed(func() { err = r.Ping() }), float64(100*time.Millisecond))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "ConnectTimeout")
		lift()
		pass(0)
		assert.Equal(t, 1, r.fake.Count(fakedb.Close))
		assert.EqualValues(t, 1, r.stats().ConnectFailures)
	})

	bubble(t, "a burst of them is capped where the driver takes no context", func(t *testing.T) {
		fake := &fakedb.DB{}
		script, _ := hung(t, 1<<30, fakedb.Connect)
		fake.On(script)
		db := sql.OpenDB(must(must(sqlkeep.Wrap(fake, sqlkeep.Config{})).(driver.DriverContext).OpenConnector("")))
		defer db.Close()
		for range 200 {
			go func() { assert.Error(t, db.PingContext(within(t, 100*time.Millisecond))) }()
		}
		pass(time.Second)
		assert.Equal(t, 33, fake.Count(fakedb.Connect))
	})

	bubble(t, "abandoned ones do not pile up, and do not outlast the fault", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		script, _ := hung(t, 1<<30, fakedb.Connect)
		r.fake.On(script)
		for range 1000 {
			require.ErrorIs(t, r.PingContext(within(t, 20*time.Millisecond)), context.DeadlineExceeded)
		}
		assert.Less(t, r.fake.Count(fakedb.Connect), 16)
		r.fake.On(nil)
		require.NoError(t, r.PingContext(within(t, 31*time.Second)))
		assert.Zero(t, timed(func() { r.warm(10) }))
	})
}
