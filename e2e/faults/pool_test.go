package faults

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/proxy"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// The PostgreSQL drivers send a cancel request for each dead connection, and the server forks for each of those.
// So that this burst fits a small machine, the test is not parallel and spares them 100 TLS handshakes.
func TestBlackHoledPoolOf100CostsOneValidationTimeout(t *testing.T) {
	each(t, []client{
		{servers.PQ, viaRegister, false},
		{servers.PGX, viaConnector, false},
		{servers.MySQL, viaRegister, true},
	}, func(t *testing.T, c client) {
		r := newRig(t, c, setup{warm: 100})
		r.proxy.Break(proxy.BlackHole)
		time.Sleep(longAgo)

		r.requests(false, requestCount).assertRecovered(t, 0)

		await(t, func(t *assert.CollectT) { assert.EqualValues(t, 100, r.stats().Closed["validation"]) })
	})
}

func TestBlackHoledPoolAtMaxOpenConnsServesACrowd(t *testing.T) {
	t.Parallel()
	each(t, onePerDriver, func(t *testing.T, c client) {
		r := newRig(t, c, setup{warm: matrixPool})
		r.db.SetMaxOpenConns(matrixPool)
		r.proxy.Break(proxy.BlackHole)
		time.Sleep(longAgo)

		ctx, _ := deadlineIn(t, patience)
		began := time.Now()
		var running sync.WaitGroup
		for n := range int64(3 * matrixPool) {
			running.Go(func() { assert.NoError(t, echo(ctx, r.db, n)) })
		}
		running.Wait()

		assert.LessOrEqual(t, time.Since(began), promisedRecovery+*slack)
	})
}

func TestSlowServerKeepsItsConnections(t *testing.T) {
	t.Parallel()
	each(t, onePerDriver, func(t *testing.T, c client) {
		timeout := time.Second + *slack
		r := newRig(t, c, setup{warm: matrixPool, config: sqlkeep.Config{ValidateTimeout: timeout}})
		time.Sleep(pastValidateAfter)
		// A fifth of the timeout raises the alarm.
		r.proxy.Delay(timeout * 2 / 5)

		require.NoError(t, errOf(r.db.Exec("SELECT 1")))

		r.proxy.Delay(0)
		assert.GreaterOrEqual(t, int(r.stats().Validations), matrixPool-1, "the siblings should be pinged")
		assert.ElementsMatch(t, r.sessions, r.sessionIDs(matrixPool))
	})
}

func TestImpatientCallersDoNotEmptyThePool(t *testing.T) {
	t.Parallel()
	each(t, onePerDriver, func(t *testing.T, c client) {
		// Every borrow pings, and every ping outlasts its caller.
		r := newRig(t, c, setup{warm: matrixPool, config: sqlkeep.Config{
			ValidateAfter: time.Nanosecond, ValidateTimeout: time.Second + *slack,
		}})
		r.proxy.Delay(50 * time.Millisecond)

		for n := range int64(matrixPool) {
			ctx, _ := deadlineIn(t, 5*time.Millisecond)
			require.Error(t, echo(ctx, r.db, n))
			// This waits out the ping. A caller that met its end would send a statement, and every
			// driver gives up a connection whose statement runs out of time.
			require.NoError(t, r.conn().Close())
		}

		r.proxy.Delay(0)
		assert.ElementsMatch(t, r.sessions, r.sessionIDs(matrixPool))
	})
}

func TestCancelledQueryCastsNoSuspicionOnSiblings(t *testing.T) {
	t.Parallel()
	const siblings = 3
	each(t, onePerDriver, func(t *testing.T, c client) {
		r := newRig(t, c, setup{warm: 1 + siblings, config: neverPings})
		ctx, cancel := context.WithCancel(t.Context())
		rows := r.firstRow(ctx, tooLong())
		cancel()
		require.Error(t, errOf(drain(rows)))

		assert.Subset(t, r.sessions, r.sessionIDs(siblings))
		assert.Zero(t, r.stats().Validations)
	})
}

func TestRetiringConnectionsAtMaxOpenConnsFailsNoCaller(t *testing.T) {
	t.Parallel()
	const maxOpen, callers, retirements = 2, 8, 30
	type cause struct {
		label
		config sqlkeep.Config
		evict  bool
	}
	each(t, []cause{
		{label: "MaxLifetime", config: sqlkeep.Config{MaxLifetime: 10 * time.Millisecond}},
		{label: "Evict", evict: true},
	}, func(t *testing.T, cause cause) {
		each(t, onePerDriver, func(t *testing.T, c client) {
			r := newRig(t, c, setup{config: cause.config})
			r.db.SetMaxOpenConns(maxOpen)
			ctx, _ := deadlineIn(t, patience)

			var running sync.WaitGroup
			for caller := range callers {
				running.Go(func() {
					for r.proxy.Accepted() < retirements && assert.NoError(t, echo(ctx, r.db, 1)) {
						if cause.evict && caller == 0 {
							sqlkeep.PoolOf(r.db).Evict()
						}
					}
				})
			}
			running.Wait()
		})
	})
}
