//go:build !olderdrivers

package dropin_test

import (
	"database/sql/driver"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
)

func init() {
	pgxConnectors["GetConnector2"] = func(_ *testing.T, dsn string) driver.Connector {
		return stdlib.GetConnector2(dsn, stdlib.Options2{})
	}
}
