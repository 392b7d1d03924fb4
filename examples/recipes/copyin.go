package recipes

import (
	"context"
	"database/sql"

	"github.com/lib/pq"
)

// CopyIn loads orders in bulk on lib/pq.
func CopyIn(ctx context.Context, tx *sql.Tx, customers []string) error {
	text := pq.CopyIn("orders", "customer") //nolint:staticcheck // deprecated only in recent versions, and widely used
	stmt, err := tx.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	defer stmt.Close()
	for _, customer := range customers {
		if _, err := stmt.ExecContext(ctx, customer); err != nil {
			return err
		}
	}
	_, err = stmt.ExecContext(ctx)
	return err
}
