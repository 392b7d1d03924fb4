package sqlkeep_test

import (
	"context"
	"database/sql"
	"flag"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestWaitersKeepTheirOrderWhileNoneLosesByIt(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 1}))
		held, order := must(r.Conn(t.Context())), make(chan int, 5)
		for i := range cap(order) {
			ctx := within(t, time.Second)
			go func() {
				conn := must(r.Conn(ctx))
				order <- i
				assert.NoError(t, conn.Close())
			}()
			pass(time.Millisecond)
		}
		pass(900 * time.Millisecond)
		assert.NoError(t, held.Close())
		for i := range cap(order) {
			assert.Equal(t, i, <-order)
		}
	})
}

func TestALongQueueThatServesEveryoneInTimeKeepsItsOrder(t *testing.T) {
	for name, upset := range map[string]func(*rig){
		"a caller gives up":    func(r *rig) { assert.Error(r.t, r.PingContext(within(r.t, 50*time.Millisecond))) },
		"a session is retired": func(r *rig) { sqlkeep.PoolOf(r.DB).Evict() },
	} {
		bubble(t, name, func(t *testing.T) {
			r := openLinked(t, sqlkeep.Config{})
			must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 1}))
			r.fake.On(slow(10*time.Millisecond, fakedb.Exec))
			time.AfterFunc(time.Second, func() { upset(r) })
			var failed atomic.Int32
			together(60, func() { // so that each waits for 600 ms
				for range 5 {
					if errOf(r.ExecContext(within(t, time.Second), "UPDATE t")) != nil {
						failed.Add(1)
					}
				}
			})
			assert.Zero(t, failed.Load())
		})
	}
}

// underLoad has workers send 10 ms statements, of which some stick. It returns how many did, and how many failed.
func underLoad(t *testing.T, r *rig, workers int, sticks func(statement int32) bool) (int32, int32) {
	var statements, stuck, failed atomic.Int32
	r.fake.On(func(ctx context.Context, c fakedb.Call) error {
		if c.Op == fakedb.Exec && sticks(statements.Add(1)) {
			stuck.Add(1)
			return slow(time.Hour, c.Op)(ctx, c)
		}
		return slow(10*time.Millisecond, fakedb.Exec)(ctx, c)
	})
	end := time.Now().Add(4 * time.Second)
	together(workers, func() {
		for time.Now().Before(end) {
			if errOf(r.ExecContext(within(t, time.Second), "UPDATE t")) != nil {
				failed.Add(1)
			}
		}
	})
	return stuck.Load(), failed.Load()
}

func TestAStuckStatementCostsALongQueueNoOtherCaller(t *testing.T) {
	for _, workers := range []int{40, 48, 50, 52, 54, 56, 100, 200} { // at about 52, each waits for an eighth of its time
		bubble(t, strconv.Itoa(workers), func(t *testing.T) {
			r := open(t, sqlkeep.Config{})
			must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 4}))
			stuck, failed := underLoad(t, r, workers, func(statement int32) bool { return statement%600 == 300 })
			assert.Positive(t, stuck)
			assert.Equal(t, stuck, failed)
		})
	}
}

func TestTwoStatementsStuckAtOnceCostNoOtherCaller(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 16}))
		r.fake.On(slow(time.Second, fakedb.Exec)) // what an earlier backlog needed must not count
		together(48, func() { r.ok(within(t, 5*time.Second)) })
		pass(time.Hour)
		stuck, failed := underLoad(t, r, 400, func(statement int32) bool { return statement == 1000 || statement == 1100 })
		assert.Equal(t, []int32{2, 2}, []int32{stuck, failed})
	})
}

func TestStatementsThatNeedMostOfTheirTimeAreNotTakenForStuck(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 12}))
		r.fake.On(both(slow(10*time.Millisecond, fakedb.Ping), slow(800*time.Millisecond, fakedb.Exec)))
		const long = 400
		var failed atomic.Int32
		var callers sync.WaitGroup
		for i := range 10 * long {
			ctx := within(t, time.Second)
			callers.Go(func() {
				if i%10 != 0 {
					_ = r.PingContext(ctx)
				} else if errOf(r.ExecContext(ctx, "UPDATE t")) != nil {
					failed.Add(1)
				}
			})
			time.Sleep(7270 * time.Microsecond) // 2% more than the pool can do
		}
		callers.Wait()
		assert.Less(t, int(failed.Load()), long/4)
	})
}

// limitedAndBare runs count on a pool of so many connections, under Limit and without sqlkeep.
func limitedAndBare(t *testing.T, conns int, count func(*testing.T, *fakedb.DB, *sql.DB) int32) (limited, bare int32) {
	fakeclock.Test(t, func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: conns}))
		limited = count(t, r.fake, r.DB)
	})
	fakeclock.Test(t, func(t *testing.T) {
		fake := &fakedb.DB{}
		db := sql.OpenDB(fake)
		defer db.Close()
		db.SetMaxOpenConns(conns)
		db.SetMaxIdleConns(conns)
		bare = count(t, fake, db)
	})
	return limited, bare
}

// A traffic is calls with a deadline of one second, on a pool of 10.
type traffic struct {
	long   time.Duration // what one call in oneIn needs; the others need 10 ms
	oneIn  int
	load   float64 // as a multiple of what the pool can do
	uneven bool
}

func (tr traffic) failures(t *testing.T, fake *fakedb.DB, db *sql.DB) int32 {
	const short = 10 * time.Millisecond
	fake.On(both(slow(short, fakedb.Ping), slow(tr.long, fakedb.Exec)))
	meanGap := float64(short+(tr.long-short)/time.Duration(tr.oneIn)) / 10 / tr.load
	random := rand.New(rand.NewPCG(1, 2))
	var failed atomic.Int32
	var callers sync.WaitGroup
	for i := range 6000 {
		ctx := within(t, time.Second)
		callers.Go(func() {
			if i%tr.oneIn == 0 && errOf(db.ExecContext(ctx, "UPDATE t")) != nil || i%tr.oneIn != 0 && db.PingContext(ctx) != nil {
				failed.Add(1)
			}
		})
		gap := meanGap
		if tr.uneven {
			gap *= random.ExpFloat64()
		}
		time.Sleep(time.Duration(gap))
	}
	callers.Wait()
	return failed.Load()
}

var sweep = flag.Bool("sweep", false, "compare Limit with the bare pool under 160 kinds of traffic")

func TestOverloadFailsAboutAsManyAsBare(t *testing.T) {
	all := []traffic{
		{800 * time.Millisecond, 10, 1.2, false}, // with the newest first, over twice as many would fail
		{900 * time.Millisecond, 1, 1.02, false}, // in strict order all would, each after a short wait
	}
	if *sweep {
		all = nil
		for _, mix := range [][2]int{{50, 1}, {200, 1}, {500, 1}, {700, 1}, {900, 1}, {950, 1}, {980, 1}, {200, 2}, {500, 4}, {800, 10}} {
			for _, load := range []float64{0.95, 1.005, 1.02, 1.05, 1.1, 1.2, 1.5, 2} {
				long := time.Duration(mix[0]) * time.Millisecond
				all = append(all, traffic{long, mix[1], load, false}, traffic{long, mix[1], load, true})
			}
		}
	}
	for _, tr := range all {
		limited, bare := limitedAndBare(t, 10, tr.failures)
		t.Logf("%+v: %d failures, and %d bare", tr, limited, bare)
		assert.Less(t, limited, max(bare*8/5, 1), "%+v", tr) // none may fail where none does bare
	}
}

func TestShortStatementsDoNotHideABacklogThatCutsLongOnes(t *testing.T) {
	limited, bare := limitedAndBare(t, 10, func(t *testing.T, fake *fakedb.DB, db *sql.DB) int32 {
		var cut atomic.Int32
		fake.On(both(slow(5*time.Millisecond, fakedb.Ping), func(ctx context.Context, c fakedb.Call) error {
			err := slow(200*time.Millisecond, fakedb.Exec)(ctx, c)
			if err != nil {
				cut.Add(1)
			}
			return err
		}))
		var callers sync.WaitGroup
		for range 2000 { // twice what the pool can do in the time
			long, short := within(t, time.Second), within(t, time.Second)
			callers.Go(func() { _, _ = db.ExecContext(long, "UPDATE t") })
			callers.Go(func() { _ = db.PingContext(short) })
			pass(10 * time.Millisecond)
		}
		callers.Wait()
		return cut.Load()
	})
	assert.Less(t, limited, bare*2) // in strict order, ten times as many would be
}

func TestARefusalFailsNoCallerThatHasItsSessionInTime(t *testing.T) {
	// full opens 4 sessions in 300 ms each, and refuses any more after 30 ms.
	full := both(slow(30*time.Millisecond, fakedb.Connect), both(func(_ context.Context, c fakedb.Call) error {
		if c.Op == fakedb.Connect && c.Conn > 4 {
			return errRefused
		}
		return nil
	}, both(slow(270*time.Millisecond, fakedb.Connect), slow(10*time.Millisecond, fakedb.Exec))))
	served := func(r *rig, callers int, deadline time.Duration) int {
		var n atomic.Int32
		together(callers, func() {
			if errOf(r.ExecContext(within(r.t, deadline), "UPDATE t")) == nil {
				n.Add(1)
			}
		})
		return int(n.Load())
	}

	bubble(t, "from a dial of its own", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		held := must(r.Conn(t.Context()))
		defer held.Close()
		r.fake.On(full)
		assert.GreaterOrEqual(t, served(r, 4, 500*time.Millisecond), 3)
	})

	bubble(t, "from another caller", func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 5}))
		r.fake.On(full)
		assert.Equal(t, 4, served(r, 4, time.Second))
		assert.Equal(t, 40, served(r, 40, 250*time.Millisecond))
	})
}

func TestAHungDialDoesNotLetEveryCallerDialAServerThatRefuses(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		r.ok(t.Context())
		hangs, _ := hung(t, 3, fakedb.Connect)
		r.down(2 * time.Second)
		r.fake.On(both(failing(errServer, 1, fakedb.Peek), both(failing(errRefused, 2, fakedb.Connect), both(hangs, failing(errRefused, 1<<30, fakedb.Connect)))))
		var callers sync.WaitGroup
		for i := range 400 {
			ctx := within(t, time.Second)
			callers.Go(func() {
				if err := r.PingContext(ctx); i >= 350 {
					assert.NoError(t, err)
				}
			})
			pass(5 * time.Millisecond)
		}
		callers.Wait()
		assert.Less(t, r.stats().ConnectFailures, uint64(200), "only those of its first half second do")
	})
}

func TestCallersThatComeDuringASlowLoginDoNotWaitForThePace(t *testing.T) {
	for name, c := range map[string]struct{ login, deadline time.Duration }{
		"from afar":          {450 * time.Millisecond, 1300 * time.Millisecond},
		"on a paused server": {2 * time.Second, 3 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			r := openLinked(t, sqlkeep.Config{})
			r.SetMaxIdleConns(1000)
			r.ok(t.Context())
			r.down(time.Hour)
			assert.Error(t, r.PingContext(within(t, time.Second)))
			r.fake.On(both(slow(c.login, fakedb.Connect), slow(150*time.Millisecond, fakedb.Exec)))
			var callers sync.WaitGroup
			for range 1000 { // five times as fast as the pace, and the bare driver would serve them all
				ctx := within(t, c.deadline)
				callers.Go(func() { r.ok(ctx) })
				pass(2 * time.Millisecond)
			}
			callers.Wait()
		})
	}
}

func TestAWriteThatAnOutageHasLeftNoTimeIsNotSent(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		r := openLinked(t, sqlkeep.Config{})
		r.ok(t.Context())
		r.down(time.Hour)
		time.AfterFunc(500*time.Millisecond, func() {
			r.fake.On(both(slow(300*time.Millisecond, fakedb.Connect), slow(150*time.Millisecond, fakedb.Exec)))
		})
		err := errOf(r.ExecContext(within(t, 900*time.Millisecond), "UPDATE t"))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errRefused)
		assert.Equal(t, 1, r.fake.Count(fakedb.Exec))
		assert.Equal(t, 1, r.stats().Idle)
	})
}

func TestABacklogDoesNotUseUpEveryDeadline(t *testing.T) {
	// Callers come 150 times a second for 10 s, and each needs a session for 200 ms.
	for name, c := range map[string]struct {
		limit, serverLimit int32
		down               time.Duration
		served             int32 // of the last 750, with a tenth to spare
		late               error // of a statement whose time runs out
	}{
		"after a restart":  {serverLimit: 1000, down: 2 * time.Second, served: 675, late: fakedb.ErrLost},
		"on a full server": {serverLimit: 10, served: 225, late: fakedb.ErrLost},
		"under Limit":      {limit: 10, serverLimit: 1000, served: 225, late: fakedb.ErrLost},

		"on a full server, with sessions that outlive a timeout": {serverLimit: 10, served: 225, late: errServer},
		"under Limit, with sessions that outlive a timeout":      {limit: 10, serverLimit: 1000, served: 225, late: errServer},
	} {
		bubble(t, name, func(t *testing.T) {
			r := openLinked(t, sqlkeep.Config{})
			r.SetMaxIdleConns(100)
			if c.limit > 0 {
				must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: int(c.limit)}))
			}
			r.ok(t.Context())
			var sessions, served atomic.Int32
			sessions.Store(1)
			back := time.Now().Add(c.down)
			r.fake.On(func(ctx context.Context, call fakedb.Call) error {
				switch call.Op {
				case fakedb.Connect:
					if sessions.Add(1) > c.serverLimit || time.Now().Before(back) {
						sessions.Add(-1)
						return errRefused
					}
				case fakedb.Close:
					sessions.Add(-1)
				case fakedb.Exec:
					select {
					case <-time.After(200 * time.Millisecond):
					case <-ctx.Done():
						return c.late
					}
				}
				return nil
			})
			var callers sync.WaitGroup
			for i := range 1500 {
				ctx := within(t, 1500*time.Millisecond)
				callers.Go(func() {
					if errOf(r.ExecContext(ctx, "UPDATE t")) == nil && i >= 750 {
						served.Add(1)
					}
				})
				pass(time.Second / 150)
			}
			callers.Wait()
			assert.GreaterOrEqual(t, served.Load(), c.served)
		})
	}
}

func TestASlightOverloadServesStatementsThatNeedMostOfTheirTime(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		const calls, statement = 1000, 700 * time.Millisecond
		r := openLinked(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{MaxConns: 10}))
		r.fake.On(slow(statement, fakedb.Exec))
		var served atomic.Int32
		var callers sync.WaitGroup
		for range calls {
			ctx := within(t, time.Second)
			callers.Go(func() {
				if errOf(r.ExecContext(ctx, "UPDATE t")) == nil {
					served.Add(1)
				}
			})
			pass(statement / 11)
		}
		callers.Wait()
		assert.Greater(t, int(served.Load()), calls*6/10)
	})
}
