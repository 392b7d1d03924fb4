package sqlkeep

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/private"
)

// Open is [database/sql.Open] with sqlkeep in front of the driver. A driver that
// is not registered, or a DSN that it rejects, gives the same error. If the
// driver is sqlkeep already, with default settings, cfg takes their place.
func Open(driverName, dsn string, cfg Config) (*sql.DB, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	// This connects to nothing, and is the only way to a registered driver.
	bare, err := sql.Open(driverName, dsn)
	if err != nil {
		return nil, err
	}
	defer bare.Close()
	// Its connector's driver need not be the registered one, so we take the connector.
	slot := private.Pointer[driver.Connector](reflect.ValueOf(bare), "connector")
	if slot == nil {
		return nil, errors.New("sqlkeep: Open does not know this Go release's database/sql: use Register")
	}
	inner := *slot
	*slot = dsnConnector{}
	if ours, ok := inner.(*connector); ok && ours.driver.cfg.isDefault() { // as for sqlkeep/postgres
		ours.pool.close()
		inner = ours.pool.inner
	}
	return sql.OpenDB(newDriver(inner.Driver(), cfg).connector(inner, s)), nil
}

var registering sync.Mutex

// Register wraps d and makes it available to [database/sql.Open] under name. A
// name that is taken is an error, as is a bad cfg.
func Register(name string, d driver.Driver, cfg Config) error {
	cfg.Name = cmp.Or(cfg.Name, name)
	wrapped, err := Wrap(d, cfg)
	if err != nil {
		return err
	}
	registering.Lock()
	defer registering.Unlock()
	if slices.Contains(sql.Drivers(), name) {
		return fmt.Errorf("sqlkeep: the driver name %q is taken: choose another", name)
	}
	sql.Register(name, wrapped)
	return nil
}

// Wrap returns d with sqlkeep in front of it. Each [database/sql.Open] of the
// result has a pool state of its own.
func Wrap(d driver.Driver, cfg Config) (driver.Driver, error) {
	if d == nil {
		return nil, errors.New("sqlkeep: the driver is nil: pass the one to wrap")
	}
	if _, err := newSettings(cfg); err != nil {
		return nil, err
	}
	return newDriver(d, cfg), nil
}

// WrapConnector returns c with sqlkeep in front of it, for one call of
// [database/sql.OpenDB]. Closing the DB closes c if c is an [io.Closer].
func WrapConnector(c driver.Connector, cfg Config) (driver.Connector, error) {
	if c == nil {
		return nil, errors.New("sqlkeep: the connector is nil: pass the one to wrap")
	}
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	return newDriver(c.Driver(), cfg).connector(c, s), nil
}

type wrappedDriver struct {
	inner driver.Driver
	cfg   Config

	mu sync.Mutex
	// loose has the connectors of the connections made by Open, which database/sql
	// calls only through a wrapper that hides OpenConnector.
	loose map[string]*connector
}

func newDriver(inner driver.Driver, cfg Config) *wrappedDriver {
	return &wrappedDriver{inner: inner, cfg: cfg.clone(), loose: map[string]*connector{}}
}

func (d *wrappedDriver) Open(dsn string) (driver.Conn, error) {
	c, err := d.looseConnector(dsn)
	if err != nil {
		return nil, err
	}
	return c.Connect(context.Background())
}

// looseConnector returns the pool for one DSN. Some programs make a new DSN for
// each password, so those that have no connection left are forgotten.
func (d *wrappedDriver) looseConnector(dsn string) (*connector, error) {
	const keep = 64
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.loose[dsn]; c != nil {
		return c, nil
	}
	s, err := newSettings(d.cfg)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(d.loose, func(_ string, c *connector) bool {
		return len(d.loose) > keep && c.pool.queue.Waits().Now == 0 && len(c.pool.monitor.Views()) == 0 && c.Close() == nil
	})
	d.loose[dsn] = d.connector(dsnConnector{d.inner, dsn}, s)
	d.loose[dsn].pool.queue.LeaveOutages() // no deadline reaches Open, and no Close
	return d.loose[dsn], nil
}

func (d *wrappedDriver) OpenConnector(dsn string) (driver.Connector, error) {
	s, err := newSettings(d.cfg) // each pool reads the environment as it is then
	if err != nil {
		return nil, err
	}
	var inner driver.Connector = dsnConnector{d.inner, dsn}
	if dc, ok := d.inner.(driver.DriverContext); ok {
		inner, err = dc.OpenConnector(dsn)
		if err != nil {
			return nil, err
		}
	}
	return d.connector(inner, s), nil
}

func (d *wrappedDriver) connector(inner driver.Connector, s *settings) *connector {
	closer, _ := inner.(io.Closer)
	return &connector{driver: d, closer: closer, pool: newPool(s, adapt.InterceptConnector(inner, s.Interceptors))}
}

type connector struct {
	driver *wrappedDriver
	pool   *pool
	closer io.Closer
}

// Driver returns our driver and not the inner one, since otelsql and its like
// open their connections through it and would otherwise bypass us.
func (c *connector) Driver() driver.Driver { return c.driver }

func (c *connector) Close() error {
	c.pool.close()
	if c.closer == nil {
		return nil
	}
	return c.closer.Close()
}

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }
