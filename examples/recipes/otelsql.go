package recipes

import (
	"database/sql"
	"database/sql/driver"

	"github.com/XSAM/otelsql"

	"github.com/sqlkeep/sqlkeep"
)

// OpenTracedAbove puts otelsql above sqlkeep: spans show statements as written.
func OpenTracedAbove(c driver.Connector, cfg sqlkeep.Config, options ...otelsql.Option) (*sql.DB, error) {
	connector, err := sqlkeep.WrapConnector(c, cfg)
	if err != nil {
		return nil, err
	}
	return otelsql.OpenDB(connector, options...), nil
}

// OpenTracedBelow puts otelsql below sqlkeep: spans show statements as sent.
func OpenTracedBelow(name string, d driver.Driver, dsn string, cfg sqlkeep.Config, options ...otelsql.Option) (*sql.DB, error) {
	if err := sqlkeep.Register(name, otelsql.WrapDriver(d, options...), cfg); err != nil {
		return nil, err
	}
	return sql.Open(name, dsn)
}
