package bench

import (
	"context"
	"database/sql/driver"
	"io"
)

// null is a driver that does nothing, with the methods of a modern one. Each
// query returns as many rows as the value says.
type null int

func (n null) Connect(context.Context) (driver.Conn, error) { return &nullConn{rows: int(n)}, nil }
func (n null) Driver() driver.Driver                        { return connectorDriver{n} }

type nullConn struct{ rows int }

func (c *nullConn) Prepare(string) (driver.Stmt, error) { return nullStmt{c}, nil }
func (c *nullConn) Begin() (driver.Tx, error)           { return c, nil }
func (c *nullConn) Commit() error                       { return nil }
func (c *nullConn) Rollback() error                     { return nil }
func (c *nullConn) Close() error                        { return nil }
func (c *nullConn) Ping(context.Context) error          { return nil }
func (c *nullConn) ResetSession(context.Context) error  { return nil }
func (c *nullConn) IsValid() bool                       { return true }

func (c *nullConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return c, nil }

func (c *nullConn) PrepareContext(context.Context, string) (driver.Stmt, error) {
	return nullStmt{c}, nil
}

func (c *nullConn) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return driver.ResultNoRows, nil
}

func (c *nullConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return &nullRows{left: c.rows}, nil
}

type nullStmt struct{ *nullConn }

func (nullStmt) NumInput() int                              { return -1 }
func (nullStmt) Exec([]driver.Value) (driver.Result, error) { return nil, driver.ErrSkip }
func (nullStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, driver.ErrSkip }

func (s nullStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.nullConn.ExecContext(ctx, "", args)
}

func (s nullStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.nullConn.QueryContext(ctx, "", args)
}

type nullRows struct{ left int }

var nullColumns = []string{"n"}

func (*nullRows) Columns() []string { return nullColumns }
func (*nullRows) Close() error      { return nil }

func (r *nullRows) Next(dest []driver.Value) error {
	if r.left == 0 {
		return io.EOF
	}
	r.left--
	dest[0] = int64(1)
	return nil
}
