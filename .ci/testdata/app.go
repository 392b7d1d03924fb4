// This application prints a statement as its driver receives it.
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"log"

	"github.com/sqlkeep/sqlkeep"
	_ "github.com/sqlkeep/sqlkeep/httpkeep"
	_ "github.com/sqlkeep/sqlkeep/postgres"
	_ "github.com/sqlkeep/sqlkeep/sqlkeeptest"
)

type echo struct{ driver.Conn }

func (echo) Open(string) (driver.Conn, error) { return echo{}, nil }

func (echo) ExecContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	fmt.Println(query)
	return driver.ResultNoRows, nil
}

func main() {
	if err := sqlkeep.Register("echo", echo{}, sqlkeep.Config{}); err != nil {
		log.Fatal(err)
	}
	db, err := sql.Open("echo", "")
	if err == nil {
		_, err = db.Exec("SELECT 1")
	}
	if err != nil {
		log.Fatal(err)
	}
}
