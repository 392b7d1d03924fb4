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
		st.ctx, st.scope, st.tx, st.limit = k.ctx, k.scope, k.tx, k.timeout.end()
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
	if err := k.enter(); err != nil {
		return err
	}
	s, ctx, cancel := k.s, k.ctx, context.CancelFunc(nil)
	if k.timeout != nil {
		// Bulk loaders keep this context for the life of the statement.
		ctx, cancel = context.WithCancel(ctx)
		defer k.timeout.then(cancel).Stop()
	}
	inner, err := s.calls.Preparer.PrepareContext(ctx, st.text)
	if err = k.result(err, 0); err != nil {
		if cancel != nil {
			cancel()
		}
		return err
	}
	st.s, st.inner, st.real, st.inputs, st.cancel = s, inner, s.calls.DriverStmt(inner), inner.NumInput(), cancel
	return nil
}

func (st *stmt) NumInput() int { return st.inputs }

// CheckNamedValue stands in for the connection's checker too, which
// database/sql passes over once a statement has one.
func (st *stmt) CheckNamedValue(v *driver.NamedValue) error {
	checker, _ := st.real.(driver.NamedValueChecker)
	return st.c.check(checker, v)
}

func (st *stmt) start(ctx context.Context, k *call) error {
	if err := st.c.start(ctx, k); err != nil {
		return err
	}
	if k.timeout != nil {
		k.timeout.at = min(k.timeout.at, st.limit)
	}
	if st.s != k.s {
		stale := *st
		if err := st.prepare(k); err != nil {
			return err
		}
		_ = stale.Close()
	}
	k.stmt = true
	return k.send()
}

func (st *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	var k call
	if err := st.start(ctx, &k); err != nil {
		return nil, err
	}
	defer k.s.leaveOnPanic()
	return k.executed(adapt.ExecStmt(k.bounded(), st.inner, args))
}

func (st *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	var k call
	if err := st.start(ctx, &k); err != nil {
		return nil, err
	}
	defer k.s.leaveOnPanic()
	return k.queried(adapt.QueryStmt(k.bounded(), st.inner, args))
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
