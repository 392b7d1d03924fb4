package dropin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
)

// A caller is a sql.DB, sql.Conn or sql.Tx.
type caller interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A transcript makes calls and writes down all that an application could see of
// them. Its methods return a call's error, for a scenario that expects a certain
// outcome of the bare driver too.
type transcript struct {
	*dialect
	t     *testing.T
	ctx   context.Context
	db    *sql.DB
	lines []string
}

func (r *transcript) note(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *transcript) must(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *transcript) mustFail(err error) {
	r.t.Helper()
	require.Error(r.t, err)
}

func (r *transcript) outcome(what string, err error) error {
	text := fmt.Sprint(err)
	if e, ok := errors.AsType[*pq.Error](err); ok {
		text = fmt.Sprint(e.Code, e.Message, e.Detail) // its Error has the position, which counts the comment
	}
	r.note("%s: %T %s", what, err, text)
	return err
}

func (r *transcript) exec(on caller, query string, args ...any) error {
	r.note("exec %q", query)
	return r.result(on.ExecContext(r.ctx, query, args...))
}

func (r *transcript) query(on caller, query string, args ...any) error {
	r.note("query %q", query)
	return r.rows(on.QueryContext(r.ctx, query, args...))
}

// prepared is query through a sql.Stmt.
func (r *transcript) prepared(on caller, query string, args ...any) error {
	stmt, err := on.PrepareContext(r.ctx, query)
	if r.outcome(fmt.Sprintf("prepare %q", query), err) != nil {
		return err
	}
	defer func() { _ = r.outcome("close statement", stmt.Close()) }()
	return r.rows(stmt.QueryContext(r.ctx, args...))
}

// try sends a statement in every way there is, whatever comes of it.
func (r *transcript) try(query string, args ...any) {
	_ = r.exec(r.db, query, args...)
	_ = r.query(r.db, query, args...)
	_ = r.prepared(r.db, query, args...)
}

func (r *transcript) result(res sql.Result, err error) error {
	if r.outcome("result", err) != nil {
		return err
	}
	defer r.notePanic()
	affected, affectedErr := res.RowsAffected()
	id, idErr := res.LastInsertId()
	r.note("affected %d %v, id %d %v", affected, affectedErr, id, idErr)
	return nil
}

func (r *transcript) rows(rows *sql.Rows, err error) error {
	if r.outcome("rows", err) != nil {
		return err
	}
	for more := true; more; more = rows.NextResultSet() {
		r.resultSet(rows)
	}
	err = r.outcome("end of rows", rows.Err())
	return errors.Join(err, r.outcome("close rows", rows.Close()))
}

// notePanic is for empty text, on which modernc SQLite and older pgx panic by themselves.
func (r *transcript) notePanic() {
	if p := recover(); p != nil {
		r.note("panic: %v", p)
	}
}

func (r *transcript) resultSet(rows *sql.Rows) {
	defer r.notePanic()
	columns, err := rows.ColumnTypes()
	_ = r.outcome("columns", err)
	for _, c := range columns {
		r.note("column %q %s %v, length %s, nullable %s, size %s", c.Name(), c.DatabaseTypeName(), c.ScanType(),
			fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
	}
	for rows.Next() {
		values, dest := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			dest[i] = &values[i]
		}
		_ = r.outcome("scan", rows.Scan(dest...))
		for _, v := range values {
			r.note("value %T %v", v, v)
		}
	}
}

// markSession leaves something that only the pool's present session can see.
func (r *transcript) markSession() {
	r.must(r.exec(r.db, "CREATE TEMPORARY TABLE mark (i integer)"))
}

func (r *transcript) awaitReturn() {
	observe.Until(r.t, "the connection's return", func() bool { return r.db.Stats().InUse == 0 })
}

// noteSurvivors writes down whether the marked session and the data are still there.
func (r *transcript) noteSurvivors() {
	r.awaitReturn()
	_, err := r.db.ExecContext(r.ctx, "DELETE FROM mark")
	r.note("same session: %t", err == nil)
	_ = r.query(r.db, "SELECT id FROM item ORDER BY id")
}
