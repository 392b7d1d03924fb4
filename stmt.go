package sqlkeep

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

type stmt struct {
	c    *conn
	text string // with its comment

	s      *session    // where it is prepared; not c.s after a redial
	inner  driver.Stmt // behind the interceptors
	real   driver.Stmt // the driver's own, for its argument checkers
	inputs int
	cancel context.CancelFunc // ends the context that the driver was prepared with

	// These bound Close, if the statement lives no longer than a call or a
	// transaction.
	ctx   context.Context
	scope *scope
	tx    *tx
	// limit is the end of the query timeout that the prepare shares with the one
	// execution, or never.
	limit time.Duration
}

// convertingStmt is for drivers with a ColumnConverter only, because its mere
// presence changes how database/sql treats arguments.
type convertingStmt struct{ *stmt }

type columnConverter = driver.ColumnConverter //nolint:staticcheck // some drivers rely on it

func (st convertingStmt) ColumnConverter(i int) driver.ValueConverter {
	return st.real.(columnConverter).ColumnConverter(i)
}

func newStmt(c *conn, k *call, query string) (driver.Stmt, error) {
	st := &stmt{c: c, ctx: context.Background(), scope: noScope, limit: never}
	var doing stack.Op
	switch st.text, doing = k.commentPrepared(query); {
	case doing&stack.Direct != 0:
		st.ctx, st.scope, st.tx, st.limit = k.ctx, k.scope, k.tx, k.limit
	case doing&stack.TxPrepare != 0:
		st.scope, st.tx = k.scope, k.tx
	}
	if err := st.prepare(k); err != nil {
		return nil, err
	}
	if _, ok := st.real.(columnConverter); ok {
		return convertingStmt{st}, nil
	}
	return st, nil
}

func (st *stmt) prepare(k *call) error {
	s, ctx := k.s, k.ctx
	if k.limit != never {
		// Bulk loaders keep this context for the life of the statement.
		ctx, k.cancel = context.WithCancel(ctx)
		defer k.atLimit(k.cancel)()
	}
	var inner driver.Stmt
	if err := k.run(func() (err error) {
		inner, err = s.calls.Preparer.PrepareContext(ctx, st.text)
		return err
	}); err != nil {
		k.finish()
		return err
	}
	st.s, st.inner, st.real, st.inputs = s, inner, s.calls.DriverStmt(inner), inner.NumInput()
	st.cancel, k.cancel = k.cancel, nil
	return nil
}

func (st *stmt) NumInput() int { return st.inputs }

// CheckNamedValue stands in for the connection's checker too, which
// database/sql passes over once a statement has one.
func (st *stmt) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := st.real.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return st.c.CheckNamedValue(v)
}

func (st *stmt) start(ctx context.Context, k *call) error {
	if err := st.c.start(ctx, k); err != nil {
		return err
	}
	if k.limit != never {
		k.limit = min(k.limit, st.limit)
	}
	if st.s == k.s {
		return nil
	}
	stale := *st
	if err := st.prepare(k); err != nil {
		return err
	}
	_ = stale.Close()
	return nil
}

func (st *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	var k call
	if err := st.start(ctx, &k); err != nil {
		return nil, err
	}
	k.stmt = true
	return k.exec(func(ctx context.Context) (driver.Result, error) { return adapt.ExecStmt(ctx, st.inner, args) })
}

func (st *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	var k call
	if err := st.start(ctx, &k); err != nil {
		return nil, err
	}
	k.stmt = true
	return k.query(func(ctx context.Context) (driver.Rows, error) { return adapt.QueryStmt(ctx, st.inner, args) })
}

func (st *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return st.ExecContext(context.Background(), adapt.Named(args))
}

func (st *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return st.QueryContext(context.Background(), adapt.Named(args))
}

func (st *stmt) Close() error {
	s := st.s
	// ClickHouse sends a batch at the commit, with the context of its prepare.
	// Within a transaction, that context is left to end with its parent.
	if st.cancel != nil && (!s.ready || s.tx == nil || s.info.Socket != nil) {
		defer st.cancel()
	}
	if !s.ready {
		return s.closeLater(st.inner)
	}
	var k call
	k.init(st.ctx, s, st.scope)
	if st.tx != nil {
		k.tx = st.tx // database/sql closes its statements after it has ended
	}
	return k.cleanUp(st.inner.Close)
}
