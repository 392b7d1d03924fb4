package sqlkeep

import (
	"context"
	"database/sql/driver"
	"io"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// rows continues the call that made it.
type rows struct {
	call
	adapt.Rows // whose Inner is nil once closed
}

// newRows keeps no reference to rows that are open, so that a driver's finalizer
// can free those that the application forgets.
func newRows(k *call, inner driver.Rows) driver.Rows {
	c := k.c
	r := c.spareRows
	c.spareRows = nil
	if r == nil {
		r = new(rows)
	}
	r.call, r.Inner = *k, inner
	c.openRows, c.rowsFrom = c.openRows+1, k.stack
	return r.exposed()
}

func (r *rows) Next(dest []driver.Value) error {
	if err := r.beforeRead(); err != nil {
		return err
	}
	return r.afterRead(r.Inner.Next(dest), r.s.Leave(0))
}

// beforeRead and afterRead do the work of enter and leave for each row, without a lock.
func (r *rows) beforeRead() error {
	if r.published != r.c.published {
		r.publish()
	}
	if r.timeout != nil && r.timeout.Fired() {
		return r.expire()
	}
	if r.s.Enter() {
		return r.leave(nil, 0)
	}
	return nil
}

func (r *rows) afterRead(err error, cut bool) error {
	if err == nil {
		return nil
	}
	return r.noRow(err, cut)
}

func (r *rows) noRow(err error, cut bool) error {
	// A driver may answer an interruption with the end of the rows.
	if err == io.EOF && !cut && !r.timeout.Passed() { //nolint:errorlint // database/sql compares it the same way
		return err
	}
	return r.failed(err, cut)
}

func (r *rows) Close() error {
	if r.Inner == nil {
		return nil
	}
	c := r.c
	if r.published != c.published {
		r.publish()
	}
	r.s.Enter()
	err := r.leave(r.Inner.Close(), session.Closed)
	// Only now: lib/pq and mysql give up a connection whose context ends before
	// its rows are closed.
	r.timeout.Stop()
	// database/sql closes the rows by itself at a deadline.
	r.hasFailed = r.hasFailed || r.ctx.Err() == context.DeadlineExceeded || r.tx != nil && r.tx.ctx.Err() == context.DeadlineExceeded
	r.record()
	*r, c.spareRows, c.openRows = rows{}, r, c.openRows-1
	return err
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := adapt.As[driver.RowsNextResultSet](r.Inner)
	if !ok {
		return false
	}
	r.s.Enter() // some drivers read ahead to find out
	defer r.s.Leave(0)
	return sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	sets, ok := adapt.As[driver.RowsNextResultSet](r.Inner)
	if !ok {
		return io.EOF
	}
	if err := r.beforeRead(); err != nil {
		return err
	}
	return r.afterRead(sets.NextResultSet(), r.s.Leave(0))
}
