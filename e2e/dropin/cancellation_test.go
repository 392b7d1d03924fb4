package dropin_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"
)

// underWay is long enough for a statement to have reached the server.
const underWay = 60 * time.Millisecond

var cancellationScenarios = []scenario{
	{name: "a context that has already ended", run: func(r *transcript) {
		r.markSession()
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		r.mustFail(r.result(r.db.ExecContext(ctx, "DELETE FROM item")))
		r.noteSurvivors()
	}},
	{name: "a cancelled query", timed: true, run: func(r *transcript) {
		r.markSession()
		r.mustFail(r.outcome("query", r.db.QueryRowContext(cancelledSoon(r.ctx), r.slow).Scan(new(int))))
		r.noteSurvivors()
	}},
	{name: "a statement past its deadline", timed: true, run: func(r *transcript) {
		r.markSession()
		ctx, cancel := context.WithTimeout(r.ctx, underWay)
		defer cancel()
		r.mustFail(r.result(r.db.ExecContext(ctx, r.slow)))
		r.noteSurvivors()
	}},
	{name: "a cancelled prepared statement", timed: true, run: func(r *transcript) {
		r.markSession()
		stmt, err := r.db.PrepareContext(r.ctx, r.slow)
		r.must(err)
		defer stmt.Close()
		r.mustFail(r.result(stmt.ExecContext(cancelledSoon(r.ctx))))
		r.noteSurvivors()
	}},
	{name: "rows closed before their end", run: func(r *transcript) {
		r.markSession()
		ctx, cancel := context.WithCancel(r.ctx)
		rows, err := r.db.QueryContext(ctx, r.many)
		r.must(err)
		require.True(r.t, rows.Next())
		r.must(r.outcome("close", rows.Close()))
		cancel()
		r.noteSurvivors()
	}},
	// Whether the session survives this is a race inside the bare drivers.
	{name: "a query cancelled between rows", run: func(r *transcript) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		rows, err := r.db.QueryContext(ctx, r.many)
		r.must(err)
		require.True(r.t, rows.Next())
		cancel()
		r.awaitReturn()
		require.False(r.t, rows.Next())
		r.mustFail(r.outcome("end of rows", rows.Err()))
		r.must(r.query(r.db, "SELECT id FROM item ORDER BY id"))
	}},
	{name: "a cancelled transaction", timed: true, run: func(r *transcript) {
		r.markSession()
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		tx, err := r.db.BeginTx(ctx, nil)
		r.must(err)
		r.must(r.exec(tx, "DELETE FROM item"))
		cancel()
		r.awaitReturn()
		r.mustFail(r.outcome("commit", tx.Commit()))
		r.noteSurvivors()
	}},
	{name: "a cancelled statement in a transaction", timed: true, run: func(r *transcript) {
		r.markSession()
		tx, err := r.db.BeginTx(r.ctx, nil)
		r.must(err)
		r.must(r.exec(tx, "DELETE FROM item"))
		r.mustFail(r.result(tx.ExecContext(cancelledSoon(r.ctx), r.slow)))
		_ = r.exec(tx, "INSERT INTO item (id, name) VALUES (3, 'late')")
		_ = r.outcome("commit", tx.Commit())
		r.noteSurvivors()
	}},
	{name: "a context cancelled after the commit", run: func(r *transcript) {
		r.markSession()
		ctx, cancel := context.WithCancel(r.ctx)
		tx, err := r.db.BeginTx(ctx, nil)
		r.must(err)
		r.must(r.exec(tx, "DELETE FROM item WHERE id = 1"))
		r.must(tx.Commit())
		cancel()
		r.noteSurvivors()
	}},
}

func cancelledSoon(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	time.AfterFunc(underWay, cancel)
	return ctx
}
