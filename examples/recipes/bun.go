package recipes

import (
	"context"
	"database/sql"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
)

// Bun stores an order and lists its customer's through bun.
func Bun(ctx context.Context, pool *sql.DB, order Order) (orders []Order, err error) {
	db := bun.NewDB(pool, pgdialect.New())
	err = db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.NewInsert().Model(&order).Exec(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = db.NewSelect().Model(&orders).Where("customer = ?", order.Customer).Scan(ctx)
	return orders, err
}
