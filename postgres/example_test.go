package postgres_test

import (
	"database/sql"
	"log"
	"os"
)

import _ "github.com/sqlkeep/sqlkeep/postgres" // in place of github.com/lib/pq

func Example() {
	dsn := os.Getenv("DATABASE_URL")
	db, err := sql.Open("sqlkeep/postgres", dsn)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
}
