package sqlkeep_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

// failingOn has one connection answer op with driver.ErrBadConn.
func failingOn(conn int, op fakedb.Op) fakedb.Script {
	return func(_ context.Context, c fakedb.Call) error {
		if c.Conn == conn && c.Op == op {
			return driver.ErrBadConn
		}
		return nil
	}
}

// database/sql tries two idle connections, and then a new one.
func TestUnderLimitACallerMeetsNoMoreBadSessionsThanBare(t *testing.T) {
	const sessions, trip = 50, 20 * time.Millisecond
	idlePool := func(t *testing.T, warm int, limits sqlkeep.Limits) *rig {
		r := openLinked(t, sqlkeep.Config{})
		limits.MaxConns = sessions
		must(sqlkeep.Limit(r.DB, limits))
		r.warm(warm)
		pass(5 * time.Second)
		return r
	}

	for name, use := range map[string]func(*rig){
		"a statement": func(r *rig) { r.ok(r.t.Context()) },
		"a sql.Conn": func(r *rig) {
			c := must(r.Conn(r.t.Context()))
			assert.NoError(r.t, errOf(c.ExecContext(r.t.Context(), "UPDATE t")))
			assert.NoError(r.t, c.Close())
		},
	} {
		for _, warm := range []int{0, 1, sessions} {
			bubble(t, fmt.Sprintf("%s waits for two dead ones, with %d used", name, warm), func(t *testing.T) {
				r := idlePool(t, warm, sqlkeep.Limits{MinConns: sessions})
				server := both(slow(3*trip, fakedb.Connect), slow(trip, fakedb.Ping, fakedb.Exec))
				r.fake.On(both(server, failing(fakedb.ErrLost, sessions, fakedb.Ping, fakedb.Exec)))
				assert.LessOrEqual(t, timed(func() { use(r) }), (2+3+1)*trip, "two pings, a login and the statement")
				r.fake.On(nil) // so that no background ping outlasts the test
				pass(time.Second)
			})
		}

		bubble(t, name+" waits for no login after one bad session", func(t *testing.T) {
			r := idlePool(t, 10, sqlkeep.Limits{})
			r.ok(t.Context()) // so that this one needs no ping, and the others do
			bad := r.fake.Calls(fakedb.Exec)[r.fake.Count(fakedb.Exec)-1].Conn
			r.fake.On(both(slow(time.Second, fakedb.Connect), failingOn(bad, fakedb.Reset)))
			assert.Zero(t, timed(func() { use(r) }))
		})

		bubble(t, name+" takes a race's winner, also for its second bad session", func(t *testing.T) {
			const login = 300 * time.Millisecond
			r := idlePool(t, 0, sqlkeep.Limits{MinConns: 10})
			silent, _ := hung(t, 10, fakedb.Ping)
			var first sync.Once
			r.fake.On(both(func(_ context.Context, c fakedb.Call) (err error) {
				if c.Op == fakedb.Ping {
					first.Do(func() { err = fakedb.ErrLost })
				}
				return err
			}, both(silent, slow(login, fakedb.Connect))))
			assert.Less(t, timed(func() { use(r) }), 2*login)
			r.fake.On(nil)
			pass(time.Second)
		})
	}

	bubble(t, "a deadline in the driver's reset costs one", func(t *testing.T) {
		r := idlePool(t, sessions, sqlkeep.Limits{})
		r.fake.On(func(ctx context.Context, c fakedb.Call) error {
			if slow(trip, fakedb.Reset)(ctx, c) != nil {
				return driver.ErrBadConn
			}
			return nil
		})
		require.ErrorIs(t, errOf(r.ExecContext(within(t, trip/2), "UPDATE t")), context.DeadlineExceeded)
		assert.Equal(t, 1, r.fake.Count(fakedb.Close))
	})

	for name, c := range map[string]struct {
		linked bool
		bad    fakedb.Script
	}{
		"two closed sockets":                    {true, both(failing(fakedb.ErrLost, 2, fakedb.Peek), failingOn(3, fakedb.Exec))},
		"a failed statement and then a refusal": {false, both(failing(driver.ErrBadConn, 3, fakedb.Exec), failingOn(2, fakedb.Reset))},
	} {
		bubble(t, name+" lead to a new one", func(t *testing.T) {
			r := openOn(t, &fakedb.DB{Linked: c.linked}, sqlkeep.Config{})
			must(sqlkeep.Limit(r.DB, sqlkeep.Limits{}))
			first, second, third := must(r.Conn(t.Context())), must(r.Conn(t.Context())), must(r.Conn(t.Context()))
			require.NoError(t, second.Close())
			require.NoError(t, first.Close())
			r.fake.On(both(slow(3*trip, fakedb.Connect), c.bad))
			time.AfterFunc(trip, func() { assert.NoError(t, third.Close()) })
			r.ok(t.Context())
		})
	}
}
