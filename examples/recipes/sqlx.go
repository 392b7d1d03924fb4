package recipes

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	_ "github.com/sqlkeep/sqlkeep/postgres" // registers "sqlkeep/postgres"
)

// SQLX stores an order and lists its customer's through sqlx.
func SQLX(ctx context.Context, pool *sql.DB, order Order) (orders []Order, err error) {
	db := sqlx.NewDb(pool, "postgres") // the name chooses $1 over ?
	if _, err := db.NamedExecContext(ctx, "INSERT INTO orders (customer) VALUES (:customer)", order); err != nil {
		return nil, err
	}
	err = db.SelectContext(ctx, &orders, db.Rebind("SELECT * FROM orders WHERE customer = ?"), order.Customer)
	return orders, err
}

// ConnectSQLX opens a pool by a driver name that sqlx does not know.
func ConnectSQLX(ctx context.Context, dsn string) (*sqlx.DB, error) {
	sqlx.BindDriver("sqlkeep/postgres", sqlx.DOLLAR)
	return sqlx.ConnectContext(ctx, "sqlkeep/postgres", dsn)
}
