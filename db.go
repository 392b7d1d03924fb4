package sqlkeep

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A DB is a [database/sql.DB] whose methods wait no longer than
// Limits.AcquireTimeout for a connection. It serves as sqlc's DBTX and as GORM's
// connection pool. The embedded DB shares the pool and its size, but waits
// without that bound unless it is given [DB.Context].
type DB struct {
	*sql.DB
	limiter *limiter
}

// Context returns ctx with the acquire timeout, for a [database/sql.Stmt] and
// for libraries that take the embedded DB. The bound applies afresh to every
// wait, and the context itself never ends because of it.
//
// Values can be added to the result, but deriving a cancellation or deadline
// from it hides the wait: do that first.
func (db *DB) Context(ctx context.Context) context.Context {
	return &acquisition{Context: ctx, limiter: db.limiter, shared: true}
}

func (db *DB) bound(ctx context.Context, doing stack.Op) *acquisition {
	a := &acquisition{Context: ctx, limiter: db.limiter}
	a.head.Set(runtime.Callers(3, a.head.Buffer()), doing)
	return a
}

// GetDBConn returns the embedded DB. GORM looks for this method.
func (db *DB) GetDBConn() (*sql.DB, error) { return db.DB, nil }

// ExecContext is [database/sql.DB.ExecContext] with the acquire timeout.
func (db *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	a := db.bound(ctx, stack.Direct|stack.Brief)
	defer a.dequeue()
	return db.DB.ExecContext(a, query, args...)
}

// QueryContext is [database/sql.DB.QueryContext] with the acquire timeout.
func (db *DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	a := db.bound(ctx, stack.Direct)
	defer a.dequeue()
	return db.DB.QueryContext(a, query, args...)
}

// QueryRowContext is [database/sql.DB.QueryRowContext] with the acquire timeout.
func (db *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	a := db.bound(ctx, stack.Direct)
	defer a.dequeue()
	return db.DB.QueryRowContext(a, query, args...)
}

// PrepareContext is [database/sql.DB.PrepareContext] with the acquire timeout.
// The statement's own calls need [DB.Context].
func (db *DB) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	a := db.bound(ctx, 0)
	defer a.dequeue()
	return db.DB.PrepareContext(a, query)
}

// PingContext is [database/sql.DB.PingContext] with the acquire timeout.
func (db *DB) PingContext(ctx context.Context) error {
	a := db.bound(ctx, stack.Brief)
	defer a.dequeue()
	return db.DB.PingContext(a)
}

// BeginTx is [database/sql.DB.BeginTx] with the acquire timeout.
func (db *DB) BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error) {
	a := db.bound(ctx, stack.Begin)
	defer a.dequeue()
	return db.DB.BeginTx(a, opts)
}

// Conn is [database/sql.DB.Conn] with the acquire timeout.
func (db *DB) Conn(ctx context.Context) (*sql.Conn, error) {
	a := db.bound(ctx, stack.Conn)
	defer a.dequeue()
	c, err := db.DB.Conn(a)
	if err != nil || a.holding.Load() {
		return c, err
	}
	// It came from the opener goroutine, or its validation outlasted the wait.
	if err := c.Raw(func(outermost any) error {
		if ours, ok := layerOf[*conn](outermost.(driver.Conn)); ok && !ours.s.ready {
			if ours.s.gaveUp != nil {
				return ours.s.gaveUp
			}
			return ours.finishBorrow(a)
		}
		return nil
	}); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Exec is [DB.ExecContext] with the background context.
func (db *DB) Exec(query string, args ...any) (sql.Result, error) {
	return db.ExecContext(context.Background(), query, args...)
}

// Query is [DB.QueryContext] with the background context.
func (db *DB) Query(query string, args ...any) (*sql.Rows, error) {
	return db.QueryContext(context.Background(), query, args...)
}

// QueryRow is [DB.QueryRowContext] with the background context.
func (db *DB) QueryRow(query string, args ...any) *sql.Row {
	return db.QueryRowContext(context.Background(), query, args...)
}

// Prepare is [DB.PrepareContext] with the background context.
func (db *DB) Prepare(query string) (*sql.Stmt, error) {
	return db.PrepareContext(context.Background(), query)
}

// Ping is [DB.PingContext] with the background context.
func (db *DB) Ping() error { return db.PingContext(context.Background()) }

// Begin is [DB.BeginTx] with the background context and default options.
func (db *DB) Begin() (*sql.Tx, error) { return db.BeginTx(context.Background(), nil) }
