package recipes

import (
	"database/sql"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/sqlkeep/sqlkeep"
)

// OpenMock returns a pool with sqlkeep in front of go-sqlmock. The name must be
// unique in the process, as a test's name is.
func OpenMock(name string, cfg sqlkeep.Config, matcher sqlmock.QueryMatcher) (*sql.DB, sqlmock.Sqlmock, error) {
	// bare stays open: the mock forgets its name when its last connection closes.
	bare, mock, err := sqlmock.NewWithDSN(name, sqlmock.QueryMatcherOption(matcher))
	if err != nil {
		return nil, nil, err
	}
	if err := sqlkeep.Register(name, bare.Driver(), cfg); err != nil {
		return nil, nil, err
	}
	db, err := sql.Open(name, name)
	return db, mock, err
}
