package tour

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sqlkeep/sqlkeep"
)

func (g *guide) leak(ctx context.Context, db *sql.DB) error {
	g.step("A leak is logged with the code that caused it")
	const threshold = 300 * time.Millisecond
	rows, err := forgetRows(sqlkeep.WithLeakThreshold(ctx, threshold), db)
	if err != nil {
		return err
	}
	defer rows.Close()
	g.say("forgetRows leaves its rows open. With a threshold of %v, the log gets:", threshold)
	if err := g.sayNextRecord(ctx); err != nil {
		return err
	}
	if err := rows.Close(); err != nil {
		return err
	}
	g.say("And once they are closed after all:")
	return g.sayNextRecord(ctx)
}

func forgetRows(ctx context.Context, db *sql.DB) (*sql.Rows, error) {
	return db.QueryContext(ctx, "VALUES ('kettle'), ('mug')")
}

// sayNextRecord puts each attribute on a line of its own.
func (g *guide) sayNextRecord(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for the log: %w", ctx.Err())
	case r := <-g.log:
		g.say("  %s %s", r.Level, r.Message)
		indent := strings.NewReplacer("\n\t", "\n"+strings.Repeat(" ", 17), "\n", "\n"+strings.Repeat(" ", 15))
		for a := range r.Attrs {
			g.say("    %-10s %s", a.Key, indent.Replace(strings.TrimSpace(a.Value.String())))
		}
		return nil
	}
}

// A logChannel is a [slog.Handler] that lets the tour wait for a record.
type logChannel chan slog.Record

func (c logChannel) Handle(_ context.Context, r slog.Record) error {
	c <- r.Clone()
	return nil
}

func (logChannel) Enabled(context.Context, slog.Level) bool { return true }
func (c logChannel) WithAttrs([]slog.Attr) slog.Handler     { return c }
func (c logChannel) WithGroup(string) slog.Handler          { return c }
