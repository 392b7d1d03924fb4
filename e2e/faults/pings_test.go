package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// extraTrips sends a statement of one round trip, and returns how many more it took.
func (r *rig) extraTrips() int {
	before := r.proxy.RoundTrips()
	r.exec(r.db, "SELECT 1")
	return r.proxy.RoundTrips() - before - 1
}

func TestBusyPoolSendsNoPings(t *testing.T) {
	t.Parallel()
	const defaultValidateAfter = 500 * time.Millisecond
	each(t, wrappedClients, func(t *testing.T, c client) {
		r := newRig(t, c, setup{warm: 1})
		previous := time.Now()
		r.extraTrips()
		before := r.stats().Validations

		var pings, stalls int
		// This outlasts both our ValidateAfter and pgx's one second.
		for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			pings += r.extraTrips()
			if time.Since(previous) >= defaultValidateAfter {
				stalls++ // the machine made the pool idle
			}
			previous = began
		}

		assert.LessOrEqual(t, pings, stalls)
		assert.LessOrEqual(t, int(r.stats().Validations-before), stalls)
	})
}

func TestBorrowAfterIdlenessPingsOnce(t *testing.T) {
	t.Parallel()
	// pgx pings by itself on first reuse, and after a second.
	each(t, []time.Duration{pastValidateAfter, 2 * pastValidateAfter}, func(t *testing.T, idle time.Duration) {
		each(t, wrappedClients, func(t *testing.T, c client) {
			r := newRig(t, c, setup{config: sqlkeep.Config{ValidateTimeout: patience}})
			r.exec(r.db, "SELECT 1")
			for _, reuse := range []string{"first", "second"} {
				time.Sleep(idle)
				assert.Equal(t, 1, r.extraTrips(), "pings on the %s reuse", reuse)
			}
		})
	})
}

func TestPendingNotificationCostsAPingButNotTheConnection(t *testing.T) {
	t.Parallel()
	each(t, only(wrappedClients, servers.PQ, servers.PGX), func(t *testing.T, c client) {
		r := newRig(t, c, setup{warm: 1, config: sqlkeep.Config{ValidateAfter: time.Hour, ValidateTimeout: patience}})
		channel := `"` + c.String() + `"`
		r.exec(r.db, "LISTEN "+channel)
		r.exec(r.server.Admin(), "NOTIFY "+channel)
		time.Sleep(roomy())

		assert.Equal(t, 1, r.extraTrips())
		assert.Contains(t, r.sessions, r.SessionID(t, r.db))
	})
}
