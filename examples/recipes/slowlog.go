package recipes

import (
	"context"
	"database/sql/driver"
	"log/slog"
	"time"

	"github.com/ngrok/sqlmw"

	"github.com/sqlkeep/sqlkeep"
)

// WithSlowLog adds an interceptor that logs the statements that take longer
// than threshold to answer. It logs their text, and never their arguments.
func WithSlowLog(cfg sqlkeep.Config, logger *slog.Logger, threshold time.Duration) sqlkeep.Config {
	cfg.Interceptors = append(cfg.Interceptors, slowLog{logger: logger, threshold: threshold})
	return cfg
}

type slowLog struct {
	sqlmw.NullInterceptor
	logger    *slog.Logger
	threshold time.Duration
}

func (l slowLog) note(ctx context.Context, query string, start time.Time) {
	if took := time.Since(start); took > l.threshold {
		l.logger.WarnContext(ctx, "slow query", "took", took, "statement", query)
	}
}

func (l slowLog) ConnExecContext(ctx context.Context, conn driver.ExecerContext, query string, args []driver.NamedValue) (driver.Result, error) {
	defer l.note(ctx, query, time.Now())
	return conn.ExecContext(ctx, query, args)
}

func (l slowLog) ConnQueryContext(ctx context.Context, conn driver.QueryerContext, query string, args []driver.NamedValue) (context.Context, driver.Rows, error) {
	defer l.note(ctx, query, time.Now())
	return l.NullInterceptor.ConnQueryContext(ctx, conn, query, args)
}

func (l slowLog) StmtExecContext(ctx context.Context, stmt driver.StmtExecContext, query string, args []driver.NamedValue) (driver.Result, error) {
	defer l.note(ctx, query, time.Now())
	return stmt.ExecContext(ctx, args)
}

func (l slowLog) StmtQueryContext(ctx context.Context, stmt driver.StmtQueryContext, query string, args []driver.NamedValue) (context.Context, driver.Rows, error) {
	defer l.note(ctx, query, time.Now())
	return l.NullInterceptor.StmtQueryContext(ctx, stmt, query, args)
}
