package recipes

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/sqlkeep/sqlkeep"
)

// Goose applies migrations on the application's own pool.
func Goose(ctx context.Context, pool *sql.DB, migrations fs.FS, options ...goose.ProviderOption) error {
	provider, err := goose.NewProvider(goose.DialectPostgres, pool, migrations, options...)
	if err != nil {
		return err
	}
	ctx = sqlkeep.WithLeakThreshold(ctx, sqlkeep.Off)
	ctx = sqlkeep.WithQueryTimeout(ctx, sqlkeep.Off)
	_, err = provider.Up(ctx)
	return err
}
