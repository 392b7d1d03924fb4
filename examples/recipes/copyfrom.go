package recipes

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlkeep/sqlkeep"
)

// CopyFrom loads orders in bulk on pgx.
func CopyFrom(ctx context.Context, pool *sql.DB, customers pgx.CopyFromSource) (copied int64, err error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	err = conn.Raw(func(driverConn any) error {
		pgxConn := sqlkeep.Unwrap(driverConn).(*stdlib.Conn).Conn()
		copied, err = pgxConn.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"customer"}, customers)
		return err
	})
	return copied, err
}
