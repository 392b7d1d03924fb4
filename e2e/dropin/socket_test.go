package dropin_test

import (
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
	"github.com/sqlkeep/sqlkeep/internal/drivers"
)

// The socket is found by the names of unexported fields. If a driver renames
// one, everything still works, only without peeks and without firm deadlines.
func TestDriversSocketIsFound(t *testing.T) {
	onEachDriver(t, func(t *testing.T, d servers.Driver, target servers.Target) {
		for name, secure := range map[string]bool{"plain": false, "TLS": true} {
			t.Run(name, func(t *testing.T) {
				conn, err := d.Open(t, target.WithTLS(secure)).Conn(t.Context())
				require.NoError(t, err)
				defer conn.Close()
				session := d.SessionID(t, conn)

				var info drivers.Info
				require.NoError(t, conn.Raw(func(driverConn any) error {
					info = drivers.Inspect(driverConn.(driver.Conn))
					return nil
				}))
				require.NotNil(t, info.Socket, "update the driver table in internal/drivers")
				assert.False(t, info.Pooled)
				assert.Equal(t, d.Name == servers.PGX.Name, info.Cache != nil, "whether a statement cache was found")
				assert.Equal(t, drivers.Quiet, info.Socket.Peek())

				d.Kill(t, servers.Shared(t, d.Kind), session)
				observe.Until(t, "the kill to show on the socket", func() bool { return info.Socket.Peek() != drivers.Quiet })
			})
		}
	})
}
