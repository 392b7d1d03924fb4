package sqlkeep_test

import (
	"context"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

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
		for kind, warm := range map[string]int{"used": sessions, "unused": 0} {
			bubble(t, name+" waits for two of the dead "+kind+" ones", func(t *testing.T) {
				r := idlePool(t, warm, sqlkeep.Limits{MinConns: sessions - warm})
				server := both(slow(3*trip, fakedb.Connect), slow(trip, fakedb.Ping, fakedb.Exec))
				r.fake.On(both(server, failing(fakedb.ErrLost, sessions, fakedb.Ping, fakedb.Exec)))
				assert.LessOrEqual(t, timed(func() { use(r) }), (2+3+1)*trip, "two pings, a login and the statement")
				r.fake.On(nil) // so that no background ping outlasts the test
				pass(time.Second)
			})
		}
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

	bubble(t, "a failed statement and then a refusal lead to a new one", func(t *testing.T) {
		r := open(t, sqlkeep.Config{})
		must(sqlkeep.Limit(r.DB, sqlkeep.Limits{}))
		first, second, third := must(r.Conn(t.Context())), must(r.Conn(t.Context())), must(r.Conn(t.Context()))
		require.NoError(t, second.Close())
		require.NoError(t, first.Close())
		bad := both(failing(driver.ErrBadConn, 3, fakedb.Exec), func(ctx context.Context, c fakedb.Call) error {
			if c.Conn != 2 {
				return nil
			}
			return failing(driver.ErrBadConn, 2, fakedb.Reset)(ctx, c)
		})
		r.fake.On(both(slow(3*trip, fakedb.Connect), bad))
		time.AfterFunc(trip, func() { assert.NoError(t, third.Close()) })
		r.ok(t.Context())
	})
}
