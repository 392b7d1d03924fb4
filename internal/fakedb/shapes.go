package fakedb

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"
)

// A Shape is a set of optional driver interfaces.
type Shape int

// The shapes, from the newest kind of driver to the oldest.
const (
	Modern      Shape = iota // contexts, ping, ResetSession, IsValid, column types, further result sets
	NoHooks                  // Modern without ResetSession and IsValid
	Legacy                   // Exec and Query without contexts
	ExecOnly                 // Legacy without Query
	QueryOnly                // Legacy without Exec
	PrepareOnly              // what every driver must have
)

// Shapes names them all.
var Shapes = map[string]Shape{
	"modern": Modern, "no hooks": NoHooks, "legacy": Legacy,
	"exec only": ExecOnly, "query only": QueryOnly, "prepare only": PrepareOnly,
}

type (
	contexts   struct{ c *conn }
	hooks      struct{ c *conn }
	oldExecer  struct{ c *conn }
	oldQueryer struct{ c *conn }
	checker    func(*driver.NamedValue) error
	converter  struct{ driver.ValueConverter }
)

func (c *conn) shaped() driver.Conn {
	switch check := checker(c.db.ConnChecker); {
	case c.db.Shape == Modern && check != nil:
		return struct {
			*conn
			contexts
			hooks
			checker
		}{c, contexts{c}, hooks{c}, check}
	case c.db.Shape == Modern:
		return struct {
			*conn
			contexts
			hooks
		}{c, contexts{c}, hooks{c}}
	case c.db.Shape == NoHooks:
		return struct {
			*conn
			contexts
		}{c, contexts{c}}
	case c.db.Shape == Legacy:
		return struct {
			*conn
			oldExecer
			oldQueryer
		}{c, oldExecer{c}, oldQueryer{c}}
	case c.db.Shape == ExecOnly:
		return struct {
			*conn
			oldExecer
		}{c, oldExecer{c}}
	case c.db.Shape == QueryOnly:
		return struct {
			*conn
			oldQueryer
		}{c, oldQueryer{c}}
	case check != nil:
		return struct {
			*conn
			checker
		}{c, check}
	}
	return c
}

func (x contexts) Ping(ctx context.Context) error { return x.c.do(ctx, Call{Op: Ping}) }

func (x contexts) PrepareContext(ctx context.Context, text string) (driver.Stmt, error) {
	return x.c.prepare(ctx, text)
}

func (x contexts) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return x.c.begin(ctx, opts)
}

func (x contexts) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return x.c.exec(ctx, Call{Op: Exec, Text: text, Args: args})
}

func (x contexts) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	return x.c.query(ctx, Call{Op: Query, Text: text, Args: args})
}

func (x hooks) ResetSession(ctx context.Context) error { return x.c.do(ctx, Call{Op: Reset}) }
func (x hooks) IsValid() bool                          { return x.c.do(context.Background(), Call{Op: Valid}) == nil }

func (x oldExecer) Exec(text string, args []driver.Value) (driver.Result, error) {
	return x.c.exec(context.Background(), Call{Op: Exec, Text: text, Args: named(args)})
}

func (x oldQueryer) Query(text string, args []driver.Value) (driver.Rows, error) {
	return x.c.query(context.Background(), Call{Op: Query, Text: text, Args: named(args)})
}

func (f checker) CheckNamedValue(v *driver.NamedValue) error { return f(v) }

func (c converter) ColumnConverter(int) driver.ValueConverter { return c.ValueConverter }

type contextStmt struct{ *stmt }

func (s contextStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.c.exec(ctx, Call{Op: StmtExec, Text: s.text, Args: args})
}

func (s contextStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.c.query(ctx, Call{Op: StmtQuery, Text: s.text, Args: args})
}

func (s *stmt) shaped() driver.Stmt {
	db := s.c.db
	switch check, convert := checker(db.StmtChecker), (converter{db.Converter}); {
	case check != nil && db.Converter != nil:
		return struct {
			*stmt
			checker
			converter
		}{s, check, convert}
	case check != nil:
		return struct {
			*stmt
			checker
		}{s, check}
	case db.Converter != nil:
		return struct {
			*stmt
			converter
		}{s, convert}
	case db.Shape <= NoHooks:
		return contextStmt{s}
	}
	return s
}

type modernRows struct{ *rows }

func (r *rows) shaped() driver.Rows {
	if r.c.db.Shape <= NoHooks {
		return modernRows{r}
	}
	return r
}

func (r modernRows) HasNextResultSet() bool { return r.set+1 < r.c.db.Sets }

func (r modernRows) NextResultSet() error {
	if !r.HasNextResultSet() {
		return io.EOF
	}
	r.row, r.set = 0, r.set+1
	return nil
}

func (modernRows) ColumnTypeScanType(int) reflect.Type               { return reflect.TypeFor[int64]() }
func (modernRows) ColumnTypeDatabaseTypeName(int) string             { return "BIGINT" }
func (modernRows) ColumnTypeLength(int) (int64, bool)                { return 8, true }
func (modernRows) ColumnTypeNullable(int) (bool, bool)               { return true, true }
func (modernRows) ColumnTypePrecisionScale(int) (int64, int64, bool) { return 19, 2, true }
