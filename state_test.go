package sqlkeep_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestOpenTransactions(t *testing.T) {
	leftOpen := func(r *rig, line string) {
		r.fake.On(nil)
		r.ok(context.Background())
		synctest.Wait()
		assert.Equal(r.t, 2, r.fake.Calls(fakedb.Exec)[1].Conn)
		assert.EqualValues(r.t, 1, r.stats().Closed["transaction"])
		require.Len(r.t, r.log.all(), 1)
		assert.Equal(r.t, "sqlkeep: transaction left open", r.log.all()[0].message)
		assert.Contains(r.t, r.log.all()[0].attrs["last_statement"], line)
	}

	bubble(t, "one left on a Conn is ended and reported", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		c := must(r.Conn(t.Context()))
		line, _ := here(), must(c.ExecContext(t.Context(), "BEGIN"))
		require.NoError(t, c.Close())
		leftOpen(r, line)
	})

	bubble(t, "so is one that a statement begins and fails in", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		r.fake.On(failing(errServer, 1, fakedb.Exec))
		line, err := here(), errOf(r.Exec("BEGIN; SELECT 1/0; COMMIT"))
		require.Same(t, errServer, err)
		leftOpen(r, line)
	})

	bubble(t, "one begun on the pool is kept, never pinged, and reported as a leak", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{MaxLifetime: time.Second})
		line, _ := here(), must(r.Exec("BEGIN"))
		require.NoError(t, must(r.Conn(t.Context())).Close())
		pass(5 * time.Minute)
		r.ok(t.Context())
		must(r.Exec("COMMIT"))
		assert.Equal(t, []int{1, 0}, []int{r.fake.Count(fakedb.Connect), r.fake.Count(fakedb.Ping)})
		must(r.Exec("BEGIN"))
		synctest.Wait()

		var messages []string
		for _, e := range r.log.all() {
			messages = append(messages, strings.TrimPrefix(e.message, "sqlkeep: "))
		}
		require.Equal(t, []string{"transaction begun on the pool", "connection leak", "leaked connection returned"}, messages)
		assert.Contains(t, r.log.all()[1].attrs["stack"], line)
	})
}

func TestReadOnlyServer(t *testing.T) {
	failures := func(r *rig, gap time.Duration) (n int) {
		for range 40 {
			if errOf(r.Exec("UPDATE t")) != nil {
				n++
			}
			time.Sleep(gap)
		}
		require.Equal(r.t, 40, r.fake.Count(fakedb.Exec), "no write is repeated")
		return n
	}

	bubble(t, "the pool leaves it for one that can write, and keeps the sessions that can", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		r.warm(10)
		r.fake.On(both(func(ctx context.Context, c fakedb.Call) error {
			if c.Conn <= 2 {
				return nil
			}
			return failing(fakedb.ErrReadOnly, 10, fakedb.Exec, fakedb.Role)(ctx, c)
		}, slow(5*time.Millisecond, fakedb.Connect)))
		assert.Equal(t, 1, failures(r, 0))
		pass(time.Second)
		assert.EqualValues(t, 8, r.stats().Closed["failover"])
		assert.Len(t, r.log.with("sqlkeep: failover"), 1)
	})

	for name, c := range map[string]struct {
		script   fakedb.Script
		connects int
	}{
		"a replica's pool":             {failing(fakedb.ErrReadOnly, 1000, fakedb.Exec, fakedb.Role), 5},
		"a session made read-only":     {failing(fakedb.ErrReadOnlySession, 1, fakedb.Exec, fakedb.Role), 1},
		"a transaction made read-only": {failing(fakedb.ErrReadOnly, 1, fakedb.Exec), 1},
	} {
		bubble(t, name+" keeps its session", func(t *testing.T) {
			r := openLinked(t, sqlkeep.Config{})
			r.fake.On(c.script)
			assert.Equal(t, 40, failures(r, 100*time.Millisecond))
			assert.Equal(t, c.connects, r.fake.Count(fakedb.Connect))
			assert.Zero(t, r.stats().Closed["failover"])
		})
	}
}

func TestSlowWorkBeforeABorrowIsRacedOnEqualTerms(t *testing.T) {
	const work = 300 * time.Millisecond
	refused := func(t *testing.T) *rig {
		r := openLinked(t, sqlkeep.Config{})
		r.fake.On(failing(fakedb.ErrReadOnly, 1, fakedb.Exec))
		require.Error(t, errOf(r.Exec("UPDATE t")))
		return r
	}

	bubble(t, "a server that is slow to tell its role keeps its session", func(t *testing.T) {
		r := refused(t)
		r.fake.On(slow(work, fakedb.Role))
		assert.Equal(t, work, timed(func() { r.ok(t.Context()) }))
		pass(time.Second)
		assert.Zero(t, r.stats().Closed["validation"])
	})

	bubble(t, "a session that alone does not tell it is replaced", func(t *testing.T) {
		r := refused(t)
		script, _ := hung(t, 1, fakedb.Role)
		r.fake.On(script)
		assert.Equal(t, 75*time.Millisecond, timed(func() { r.ok(t.Context()) }))
		assert.EqualValues(t, 1, r.stats().Closed["validation"])
	})

	bubble(t, "a slow OnReuse costs no session", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{OnReuse: []string{"RESET ALL"}})
		r.fake.On(slow(work, fakedb.Exec))
		for range 3 {
			r.ok(t.Context())
		}
		assert.Zero(t, r.stats().Closed["validation"])
	})
}

func TestACallerInAHurryDoesNotWaitToLearnTheServersRole(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		const trip = 150 * time.Millisecond
		r := openLinked(t, sqlkeep.Config{})
		far := slow(trip, fakedb.Connect, fakedb.Ping, fakedb.Exec, fakedb.Role)
		r.fake.On(both(far, failing(fakedb.ErrReadOnly, 1, fakedb.Exec)))
		require.NoError(t, r.Ping())
		require.Error(t, errOf(r.Exec("UPDATE t")))
		r.fake.On(far)
		assert.Equal(t, trip, timed(func() { r.ok(within(t, trip*3/2)) }))
		assert.Equal(t, 2*trip, timed(func() { r.ok(t.Context()) }), "it is left to one with time")
	})
}

func TestAFailoverIsNoticedThoughEveryCallerIsInAHurry(t *testing.T) {
	for name, c := range map[string]struct{ login, trip, deadline time.Duration }{
		"far away":           {150 * time.Millisecond, 50 * time.Millisecond, 150 * time.Millisecond},
		"after a slow login": {time.Second, time.Millisecond, 1500 * time.Millisecond},
	} {
		bubble(t, name, func(t *testing.T) {
			r := openLinked(t, sqlkeep.Config{})
			server := both(slow(c.login, fakedb.Connect), slow(c.trip, fakedb.Ping, fakedb.Exec, fakedb.Role))
			r.fake.On(both(server, failing(fakedb.ErrReadOnly, 1, fakedb.Exec, fakedb.Role)))
			r.warm(1)
			for end := time.Now().Add(3 * time.Second); time.Now().Before(end); pass(10 * time.Millisecond) {
				_, _ = r.ExecContext(within(t, c.deadline), "UPDATE t")
			}
			assert.NoError(t, errOf(r.ExecContext(within(t, c.deadline), "UPDATE t")))
		})
	}
}

func TestStatementsThatRunOnAreStoppedThroughOneConnectionAtATime(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := openOn(t, &fakedb.DB{Linked: true, RunsOn: true}, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 50}))
		r.fake.On(both(slow(5*time.Millisecond, fakedb.Connect), func(ctx context.Context, c fakedb.Call) error {
			if c.Op == fakedb.Exec {
				<-ctx.Done()
				return fakedb.ErrLost
			}
			return nil
		}))
		together(50, func() { assert.Error(t, errOf(r.ExecContext(within(t, time.Second), "UPDATE t"))) })
		pass(time.Second)
		assert.Equal(t, 50, r.fake.Count(fakedb.Stop))
		assert.Equal(t, 51, r.fake.Count(fakedb.Connect))
	})
}

func TestHintsInTheLog(t *testing.T) {
	only := func(r *rig, message string) map[string]string {
		synctest.Wait()
		require.Len(r.t, r.log.all(), 1)
		require.Equal(r.t, message, r.log.all()[0].message)
		return r.log.all()[0].attrs
	}

	bubble(t, "a statement sent while rows are open names those", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		tx := must(r.Begin())
		defer tx.Rollback()
		line, _ := here(), must(tx.Query("SELECT n"))
		r.fake.On(failing(errServer, 1, fakedb.Exec))
		assert.Same(t, errServer, errOf(tx.Exec("UPDATE t")))
		assert.Contains(t, only(r, "sqlkeep: statement sent while rows are open")["rows"], line)
	})

	bubble(t, "statements that are never closed name their line", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		for range 150 {
			require.NoError(t, must(r.Prepare("SELECT n")).Close())
		}
		var line string
		for range 99 {
			line, _ = here(), must(r.Prepare("SELECT n"))
		}
		assert.Contains(t, only(r, "sqlkeep: prepared statements are piling up")["site"], line)
	})

	bubble(t, "bursts on a default pool point to the idle limit", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		r.fake.On(slow(time.Millisecond, fakedb.Exec))
		together(300, func() { r.ok(t.Context()) })
		pass(time.Hour)
		require.Empty(t, r.log.all(), "one burst is no churn")
		for range 30 {
			together(16, func() { r.ok(t.Context()) })
		}
		assert.Regexp(t, "SetMaxIdleConns.*Limit", only(r, "sqlkeep: connections are reopened often")["hint"])
	})

	bubble(t, "a pool held by its own waiters is said to be", func(t *testing.T) {
		if !tellsGoroutinesApart {
			t.Skip("needs frame pointers")
		}
		r, db := limit(t, sqlkeep.Limits{MaxConns: 4})
		together(4, func() {
			defer must(db.Begin()).Rollback()
			time.Sleep(time.Millisecond)
			_ = db.Ping() // the first to give up frees the others
		})
		assert.Equal(t, "true", only(r, "sqlkeep: pool exhausted")["waiters_hold_pool"])
	})
}

var tellsGoroutinesApart = func() bool {
	_, goroutine := callsite.NewTable(callsite.Options{}).Capture()
	return goroutine != 0
}()
