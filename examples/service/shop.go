package main

import (
	"context"
	"fmt"

	"github.com/sqlkeep/sqlkeep"
)

// orders stands in for a table, so that any database will do.
const orders = `(SELECT id, id % 10 AS customer, id * 3 AS total, id % 2 = 0 AS paid
	FROM generate_series(1, 1000) id) orders`

type shop struct{ db *sqlkeep.DB }

func (s shop) order(ctx context.Context, id int32) (string, error) {
	var total int
	err := s.db.QueryRowContext(ctx, "SELECT total FROM "+orders+" WHERE id = $1", id).Scan(&total)
	return fmt.Sprintf("order %d comes to %d", id, total), err
}

func (s shop) customerTotal(ctx context.Context, id int32) (string, error) {
	const query = "SELECT coalesce(sum(total), 0) FROM pg_sleep(0.8), " + orders + " WHERE customer = $1"
	var total int
	err := s.db.QueryRowContext(ctx, query, id).Scan(&total)
	return fmt.Sprintf("customer %d has spent %d", id, total), err
}

func (s shop) pay(ctx context.Context, id int32) (string, error) {
	// A client that hangs up must not interrupt its payment.
	ctx = context.WithoutCancel(ctx)
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	var paid bool
	if err := tx.QueryRowContext(ctx, "SELECT paid FROM "+orders+" WHERE id = $1", id).Scan(&paid); err != nil {
		_ = tx.Rollback()
		return "", err
	}
	if paid {
		return fmt.Sprintf("order %d was already paid", id), nil // the deliberate leak
	}
	return fmt.Sprintf("order %d is now paid", id), tx.Commit()
}
