// Package drivers holds what sqlkeep knows about particular drivers, and
// reaches into their connections for what they do not export. It imports none
// of them, and is the only package that uses unsafe.
package drivers

import (
	"context"
	"database/sql/driver"
	"reflect"
	"strings"
	"time"
)

// Traits describes a driver. The zero value fits an unknown one.
type Traits struct {
	// Embedded engines have no network, and a connection may be the database.
	Embedded bool
	// Mock drivers count pings against a test's expectations.
	Mock bool
	// Postgres nests comments and runs several statements in one round trip.
	Postgres bool
	// RetriesUnsafely means that driver.ErrBadConn can follow a statement that
	// reached the server.
	RetriesUnsafely bool

	deafHandshake bool
	socket        []string // the fields that lead to the net.Conn
	extend        func(*Info, reflect.Value)
}

var table = []struct {
	pkg string
	Traits
}{
	{"github.com/lib/pq", Traits{Postgres: true, RetriesUnsafely: true, deafHandshake: true, socket: []string{"c"}, extend: extendPQ}},
	{"github.com/jackc/pgx/v5/stdlib", Traits{Postgres: true, socket: []string{"conn", "pgConn", "conn"}, extend: extendPgx}},
	{"github.com/go-sql-driver/mysql", Traits{socket: []string{"netConn"}}},
	{"github.com/DATA-DOG/go-sqlmock", Traits{Mock: true}},
	{"modernc.org/sqlite", Traits{Embedded: true}},
	{"github.com/mattn/go-sqlite3", Traits{Embedded: true}},
	{"github.com/ncruces/go-sqlite3", Traits{Embedded: true}},
	{"github.com/glebarez/go-sqlite", Traits{Embedded: true}},
	{"github.com/mutecomm/go-sqlcipher", Traits{Embedded: true}},
	{"github.com/marcboeker/go-duckdb", Traits{Embedded: true}},
	{"github.com/duckdb/duckdb-go", Traits{Embedded: true}},
}

// Known reports whether x's type belongs to a driver in the table.
func Known(x any) bool {
	_, ok := traitsOf(x)
	return ok
}

// HandshakeIsDeaf reports whether c is known to ignore its context once it has
// dialled.
func HandshakeIsDeaf(c driver.Connector) bool {
	traits, _ := traitsOf(c)
	return traits.deafHandshake
}

func traitsOf(x any) (Traits, bool) {
	t := reflect.TypeOf(x)
	if t == nil {
		return Traits{}, false
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for _, row := range table {
		if rest, ok := strings.CutPrefix(t.PkgPath(), row.pkg); ok && (rest == "" || rest[0] == '/') {
			return row.Traits, true
		}
	}
	return Traits{}, false
}

// Info is what could be found out about one connection.
type Info struct {
	Traits
	// Socket is nil unless the driver is known: an unknown one may share it.
	Socket *Socket
	// Pooled means that Close only hands the session back to a pgxpool.
	Pooled bool
	// PingsAfter is the time between two ResetSession calls beyond which the
	// driver may ping by itself, or 0.
	PingsAfter time.Duration
	// PingsSurely means that the application has not overridden that rule.
	PingsSurely bool
	// Cache is nil unless the driver caches statements by their text.
	Cache *StatementCache

	validator driver.Validator
	closed    interface{ IsClosed() bool }
}

// Inspect looks at a connection that nothing else is using yet.
func Inspect(c driver.Conn) Info {
	traits, _ := traitsOf(c)
	info := Info{Traits: traits}
	if traits.socket == nil {
		return info
	}
	info.validator, _ = c.(driver.Validator)
	v := reflect.ValueOf(c)
	if nc, ok := field[netConn](v, traits.socket...); ok {
		info.Socket = newSocket(nc)
	}
	if traits.extend != nil {
		traits.extend(&info, v)
	}
	return info
}

// Closed reports whether a network driver has given the connection up, whatever
// the wrappers above it pass on.
func (i *Info) Closed() bool {
	return i.validator != nil && !i.validator.IsValid() || i.closed != nil && i.closed.IsClosed()
}

// Release is the last step before the driver's Close.
func (i *Info) Release(p driver.Pinger) {
	if i.Socket == nil {
		return
	}
	i.Socket.release()
	if i.Pooled && p != nil && i.Socket.Peek() == Dead {
		// This fails at once, and so keeps pgxpool from handing the session out.
		_ = p.Ping(context.Background())
	}
}
