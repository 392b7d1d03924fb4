package sqlkeep_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestSitesHaveEveryStatementOnceAtItsLine(t *testing.T) {
	for name, script := range map[string]fakedb.Script{
		"direct": failing(nil, 0), "prepared for one use": failing(driver.ErrSkip, 1, fakedb.Exec, fakedb.Query),
	} {
		bubble(t, name, func(t *testing.T) {
			r := open(t, sqlkeep.Config{OmitComments: true})
			timing := both(script, both(slow(time.Second, fakedb.Exec, fakedb.StmtExec), slow(5*time.Second, fakedb.Commit)))
			r.fake.On(timing)
			var exec string
			for i := range 3 {
				if i == 2 {
					r.fake.On(both(timing, failing(errServer, 1, fakedb.Exec, fakedb.StmtExec)))
				}
				exec, _ = here(), errOf(r.Exec("UPDATE t"))
			}
			r.fake.On(timing)
			query, rows := here(), must(r.Query("SELECT n"))
			pass(4 * time.Second)
			require.NoError(t, rows.Close())
			tx, st := must(r.Begin()), must(r.Prepare("UPDATE t"))
			prepared, _ := here(), must(st.Exec())
			commit, _ := here(), tx.Commit()

			var got []string
			for _, s := range sqlkeep.PoolOf(r.DB).Sites() {
				got = append(got, fmt.Sprint(s.File, " ", s.Calls, s.Errors, s.Time.Sum))
			}
			assert.Equal(t, []string{commit + " 1 0 5s", query + " 1 0 4s", exec + " 3 1 3s", prepared + " 1 0 1s"}, got)
		})
	}
}

// totals adds up the sites, as calls, errors and time.
func (r *rig) totals() string {
	synctest.Wait()
	var sum sqlkeep.Site
	for _, s := range sqlkeep.PoolOf(r.DB).Sites() {
		sum.Calls, sum.Errors, sum.Time.Sum = sum.Calls+s.Calls, sum.Errors+s.Errors, sum.Time.Sum+s.Time.Sum
	}
	return fmt.Sprint(sum.Calls, sum.Errors, sum.Time.Sum)
}

func TestSitesMissNoPrepare(t *testing.T) {
	bubble(t, "its time goes to the first execution", func(t *testing.T) {
		r := open(t, sqlkeep.Config{SlowQuery: time.Second})
		r.fake.On(slow(5*time.Second, fakedb.Prepare))
		line, st := here(), must(r.Prepare("UPDATE t"))
		must(st.Exec())
		must(st.Exec())
		assert.Equal(t, "2 0 5s", r.totals())
		entries := r.log.with("sqlkeep: slow query")
		require.Len(t, entries, 1)
		assert.Equal(t, line, entries[0].attrs["file"])

		defer must(r.Conn(t.Context())).Close() // so that each use prepares anew
		tx := must(r.Begin())
		defer tx.Rollback()
		must(tx.Stmt(st).Exec())
		must(st.Exec())
		assert.Equal(t, "4 0 15s", r.totals())
	})
	bubble(t, "one that fails is a call", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 1}))
		st := must(r.Prepare("UPDATE t"))
		sqlkeep.PoolOf(r.DB).Evict()
		pass(time.Second)
		r.fake.On(both(slow(time.Second, fakedb.Prepare), failing(errServer, 2, fakedb.Prepare)))
		require.ErrorIs(t, errOf(st.Exec()), errServer)
		require.ErrorIs(t, errOf(r.Prepare("UPDATE u")), errServer)
		assert.Equal(t, "2 2 2s", r.totals())
	})
}

func TestSitesCountTheErrorsThatCallersSee(t *testing.T) {
	bubble(t, "a try that database/sql repeats", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(failing(driver.ErrBadConn, 1, fakedb.Exec))
		r.ok(t.Context())
		assert.Equal(t, "1 0 0s", r.totals())
		r.fake.On(failing(driver.ErrBadConn, 99, fakedb.Exec))
		require.ErrorIs(t, errOf(r.Exec("UPDATE t")), driver.ErrBadConn)
		assert.Equal(t, "2 1 0s", r.totals())
	})
	bubble(t, "the same beneath a wrapper", func(t *testing.T) {
		fake := &fakedb.DB{}
		r := &rig{DB: sql.OpenDB(settingRole{wrap(t, fake, quiet)})}
		defer r.Close()
		refuse := failing(driver.ErrBadConn, 1, fakedb.Exec)
		fake.On(func(ctx context.Context, c fakedb.Call) error {
			if strings.Contains(c.Text, "SET ROLE") {
				return nil
			}
			return refuse(ctx, c)
		})
		must(r.Exec("UPDATE t"))
		assert.Equal(t, "3 0 0s", r.totals()) // with one SET ROLE for each try
	})
	bubble(t, "a transaction's deadline between two rows", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		rows := must(must(r.BeginTx(within(t, time.Second), nil)).Query("SELECT n"))
		defer rows.Close()
		pass(2 * time.Second)
		require.ErrorIs(t, rows.Err(), context.DeadlineExceeded)
		assert.Equal(t, "1 1 1s", r.totals())
	})
	bubble(t, "a deadline between two rows", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		rows := must(r.QueryContext(ctx, "SELECT n"))
		defer rows.Close()
		pass(2 * time.Second)
		require.ErrorIs(t, rows.Err(), context.DeadlineExceeded)
		assert.Equal(t, "1 1 1s", r.totals())
	})
	bubble(t, "a commit that is refused", func(t *testing.T) {
		r := open(t, sqlkeep.Config{QueryTimeout: time.Second})
		tx := must(r.Begin())
		r.fake.On(slow(time.Minute, fakedb.Exec))
		require.Error(t, errOf(tx.Exec("UPDATE t")))
		require.Error(t, tx.Commit())
		assert.Equal(t, "2 2 1s", r.totals())
	})
}

func TestSamplesSplitASiteByItsStacks(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Second, fakedb.Exec))
		for _, depth := range []int{1, 2, 2} {
			nest(depth, func() { r.ok(t.Context()) })
		}
		pool := sqlkeep.PoolOf(r.DB)
		require.Len(t, pool.Sites(), 1)
		var times []time.Duration
		for _, s := range pool.Samples() {
			frame, _ := runtime.CallersFrames(s.PCs).Next()
			assert.Contains(t, frame.Function, "(*rig).ok")
			times = append(times, s.Time)
		}
		assert.ElementsMatch(t, []time.Duration{time.Second, 2 * time.Second}, times)
	})
}

func TestSlowQueriesAreLoggedAtALimitedRateWithoutTheirText(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{SlowQuery: time.Second})
		r.ok(t.Context())
		r.fake.On(slow(2*time.Second, fakedb.Exec))
		line, _ := here(), must(r.ExecContext(sqlkeep.WithTag(t.Context(), "route", "/a"), "UPDATE secret"))
		together(50, func() { r.ok(t.Context()) })
		r.ok(t.Context())
		synctest.Wait()

		entries := r.log.with("sqlkeep: slow query")
		require.Len(t, entries, 12)
		assert.Subset(t, entries[0].attrs, map[string]string{"took": "2s", "file": line, "tags": "[application=app route=/a]", "session_id": "1001"})
		assert.Equal(t, "40", entries[11].attrs["omitted"])
		assert.NotContains(t, fmt.Sprint(entries), "secret")
	})
}
