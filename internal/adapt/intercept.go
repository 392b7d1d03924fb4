package adapt

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/ngrok/sqlmw"
)

// InterceptConnector runs c's Connect through the interceptors, the first
// outermost.
func InterceptConnector(c driver.Connector, interceptors []sqlmw.Interceptor) driver.Connector {
	for _, in := range slices.Backward(interceptors) {
		c = interceptedConnector{c, in}
	}
	return c
}

type interceptedConnector struct {
	driver.Connector
	in sqlmw.Interceptor
}

func (c interceptedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	return c.in.ConnectorConnect(ctx, c.Connector)
}

// Intercept returns a with its calls run through the interceptors, the first
// outermost. It adds no call that a lacks, so a driver's fall-backs stay as
// they are.
func (a Conn) Intercept(interceptors []sqlmw.Interceptor) Conn {
	for i, in := range slices.Backward(interceptors) {
		l := &layer{next: a, in: in}
		if i == len(interceptors)-1 {
			l.next.Queryer = &valueQueryer{a.Queryer}
			l.next.Preparer = &recorder{ConnPrepareContext: a.Preparer}
		}
		a.Beginner, a.Preparer = l, l
		if a.Execer != nil {
			a.Execer = l
		}
		if a.Queryer != nil {
			a.Queryer = l
		}
		if a.Pinger != nil {
			a.Pinger = l
		}
	}
	return a
}

// A recorder sits on the driver and notes the statement that it prepared,
// whose argument checkers an interceptor's wrapper would hide.
type recorder struct {
	driver.ConnPrepareContext
	last driver.Stmt
}

func (r *recorder) PrepareContext(ctx context.Context, query string) (s driver.Stmt, err error) {
	r.last, err = r.ConnPrepareContext.PrepareContext(ctx, query)
	return r.last, err
}

// DriverStmt returns the driver's own statement behind s, which a.Preparer has
// just returned.
func (a Conn) DriverStmt(s driver.Stmt) driver.Stmt {
	for p := a.Preparer; ; {
		switch v := p.(type) {
		case *layer:
			p = v.next.Preparer
			continue
		case *recorder:
			if v.last != nil {
				s, v.last = v.last, nil
			}
		}
		return s
	}
}

type valueQueryer struct{ driver.QueryerContext }

func (q *valueQueryer) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return withValues(q.QueryerContext.QueryContext(ctx, query, args))
}

type layer struct {
	next Conn
	in   sqlmw.Interceptor
}

// bareSkip undoes an interceptor's wrapping of driver.ErrSkip, which
// database/sql compares with ==.
func bareSkip(err error) error {
	if errors.Is(err, driver.ErrSkip) {
		return driver.ErrSkip
	}
	return err
}

func (l *layer) Ping(ctx context.Context) error { return l.in.ConnPing(ctx, l.next.Pinger) }

func (l *layer) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	res, err := l.in.ConnExecContext(ctx, l.next.Execer, query, args)
	return l.result(res, bareSkip(err))
}

func (l *layer) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	ctx, rows, err := l.in.ConnQueryContext(ctx, l.next.Queryer, query, args)
	return l.rows(ctx, rows, bareSkip(err))
}

func (l *layer) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	ctx, s, err := l.in.ConnPrepareContext(ctx, l.next.Preparer, query)
	if err != nil {
		return nil, err
	}
	return &interceptedStmt{Stmt: s, layer: l, ctx: ctx, query: query}, nil
}

func (l *layer) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	ctx, tx, err := l.in.ConnBeginTx(ctx, l.next.Beginner, opts)
	if err != nil {
		return nil, err
	}
	return &interceptedTx{tx, l.in, ctx}, nil
}

func (l *layer) result(res driver.Result, err error) (driver.Result, error) {
	if err != nil {
		return nil, err
	}
	return &interceptedResult{res, l.in}, nil
}

func (l *layer) rows(ctx context.Context, rows driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	return &interceptedRows{rows, l.in, ctx}, nil
}

type interceptedStmt struct {
	driver.Stmt
	layer *layer
	ctx   context.Context
	query string
}

func (s *interceptedStmt) Close() error { return s.layer.in.StmtClose(s.ctx, s.Stmt) }

func (s *interceptedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.layer.result(s.layer.in.StmtExecContext(ctx, contextStmt{s.Stmt}, s.query, args))
}

func (s *interceptedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.layer.rows(s.layer.in.StmtQueryContext(ctx, contextStmt{s.Stmt}, s.query, args))
}

type contextStmt struct{ driver.Stmt }

func (s contextStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return ExecStmt(ctx, s.Stmt, args)
}

func (s contextStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return withValues(QueryStmt(ctx, s.Stmt, args))
}

type interceptedTx struct {
	tx  driver.Tx
	in  sqlmw.Interceptor
	ctx context.Context
}

func (t *interceptedTx) Commit() error   { return t.in.TxCommit(t.ctx, t.tx) }
func (t *interceptedTx) Rollback() error { return t.in.TxRollback(t.ctx, t.tx) }

type interceptedResult struct {
	res driver.Result
	in  sqlmw.Interceptor
}

func (r *interceptedResult) LastInsertId() (int64, error) { return r.in.ResultLastInsertId(r.res) }
func (r *interceptedResult) RowsAffected() (int64, error) { return r.in.ResultRowsAffected(r.res) }

type interceptedRows struct {
	rows driver.Rows
	in   sqlmw.Interceptor
	ctx  context.Context
}

func (r *interceptedRows) Columns() []string              { return r.rows.Columns() }
func (r *interceptedRows) Next(dest []driver.Value) error { return r.in.RowsNext(r.ctx, r.rows, dest) }
func (r *interceptedRows) Close() error                   { return r.in.RowsClose(r.ctx, r.rows) }
func (r *interceptedRows) Unwrap() driver.Rows            { return r.rows }

// As returns the outermost layer of rows that is a T, looking through
// interceptors' wrappers in the way that sqlmw documents.
func As[T any](rows driver.Rows) (T, bool) {
	for {
		t, ok := rows.(T)
		wrapper, wraps := rows.(sqlmw.RowsUnwrapper)
		if ok || !wraps {
			return t, ok
		}
		rows = wrapper.Unwrap()
	}
}
