package dialect

import (
	"database/sql/driver"
	"reflect"
	"strings"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/private"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// A maker builds the dialect of the driver's own connection. own leads to that
// through any wrappers.
type maker func(conn driver.Conn, own adapt.Conn) Dialect

func described(t Traits) maker {
	return func(driver.Conn, adapt.Conn) Dialect { return &Basic{t} }
}

var (
	embedded   = described(Traits{Embedded: true})
	resetting  = described(Traits{ResetClearsState: true, Lost: noLink})
	clickHouse = described(Traits{Syntax: sqltext.ClickHouse, Lost: noLink})
	noLink     = []string{"socket checks, enforced deadlines and transaction checks: the driver is not lib/pq, pgx or go-sql-driver/mysql"}
)

var table = map[string]maker{
	"github.com/lib/pq":                      newPQ,
	"github.com/jackc/pgx/v5/stdlib":         newPgx5,
	"github.com/jackc/pgx/v4/stdlib":         newPgx4,
	"github.com/go-sql-driver/mysql":         newMySQL,
	"github.com/uptrace/bun/driver/pgdriver": described(Traits{Syntax: sqltext.Postgres, Lost: noLink}),
	"github.com/ClickHouse/clickhouse-go":    clickHouse,
	"github.com/kshvakov/clickhouse":         clickHouse,
	"github.com/microsoft/go-mssqldb":        resetting,
	"github.com/denisenkom/go-mssqldb":       resetting,
	"github.com/trinodb/trino-go-client":     resetting,
	"github.com/DATA-DOG/go-sqlmock":         described(Traits{Mock: true}),
	"modernc.org/sqlite":                     embedded,
	"github.com/mattn/go-sqlite3":            embedded,
	"github.com/ncruces/go-sqlite3":          embedded,
	"github.com/glebarez/go-sqlite":          embedded,
	"github.com/mutecomm/go-sqlcipher":       embedded,
	"github.com/marcboeker/go-duckdb":        embedded,
	"github.com/duckdb/duckdb-go":            embedded,
}

// A Provider is a connection that brings its own dialect: another sqlkeep's, or a
// fake one. It may answer nil.
type Provider interface{ Dialect() Dialect }

// Known reports whether x's type belongs to a driver in the table.
func Known[T any](x T) bool { return makerOf(reflect.TypeOf(x)) != nil }

func makerOf(t reflect.Type) maker {
	if t == nil {
		return nil
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for pkg := t.PkgPath(); pkg != ""; pkg = pkg[:max(0, strings.LastIndexByte(pkg, '/'))] {
		if m := table[pkg]; m != nil {
			return m
		}
	}
	return nil
}

// Inspect looks at a connection that nothing else is using yet. It also returns
// the way to send sqlkeep's own statements.
func Inspect(conn driver.Conn) (Dialect, adapt.Conn) {
	own, layers := adapt.NewConn(conn), private.Layers(conn, Known)
	bottom := layers[len(layers)-1]
	if p, ok := bottom.(Provider); ok {
		if d := p.Dialect(); d != nil {
			return d, own
		}
	}
	m := makerOf(reflect.TypeOf(bottom))
	if m == nil {
		return &Basic{Traits{Lost: noLink}}, own
	}
	d := m(bottom, own)
	if d, ok := d.(*mysql); ok && len(layers) > 1 {
		d.Facts.PeeksOnReset, d.Facts.PreparesArgs = false, false // a wrapper may answer for itself
	}
	if own.Pinger == nil && d.Traits().HasLink { // a wrapper in between hides it
		own.Pinger, _ = bottom.(driver.Pinger)
	}
	return d, own
}

// moved notes that a driver's release lacks a field that we rely on.
func (t *Traits) moved(what string) {
	t.Lost = append(t.Lost, what+": this release of the driver keeps its fields elsewhere")
}
