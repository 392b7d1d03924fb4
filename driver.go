package sqlkeep

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/drivers"
)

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
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	return newDriver(d, s), nil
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
	return newDriver(c.Driver(), s).connector(c, newPool(s)), nil
}

type wrappedDriver struct {
	inner    driver.Driver
	settings *settings
	// loose is the pool of the connections made by Open, which database/sql
	// calls only through a wrapper that hides OpenConnector.
	loose func() *pool
}

func newDriver(inner driver.Driver, s *settings) *wrappedDriver {
	return &wrappedDriver{inner: inner, settings: s, loose: sync.OnceValue(func() *pool { return newPool(s) })}
}

func (d *wrappedDriver) Open(dsn string) (driver.Conn, error) {
	return d.connector(dsnConnector{d.inner, dsn}, d.loose()).Connect(context.Background())
}

func (d *wrappedDriver) OpenConnector(dsn string) (driver.Connector, error) {
	var inner driver.Connector = dsnConnector{d.inner, dsn}
	if dc, ok := d.inner.(driver.DriverContext); ok {
		var err error
		if inner, err = dc.OpenConnector(dsn); err != nil {
			return nil, err
		}
	}
	return d.connector(inner, newPool(d.settings)), nil
}

func (d *wrappedDriver) connector(inner driver.Connector, p *pool) *connector {
	closer, _ := inner.(io.Closer)
	_, noContext := inner.(dsnConnector)
	return &connector{
		driver: d, pool: p, closer: closer,
		inner: adapt.InterceptConnector(inner, d.settings.Interceptors),
		deaf:  noContext || drivers.HandshakeIsDeaf(inner),
	}
}

type connector struct {
	driver *wrappedDriver
	pool   *pool
	inner  driver.Connector
	closer io.Closer
	deaf   bool // inner ignores its context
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
