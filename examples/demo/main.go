// Command demo shows sqlkeep at work, on embedded SQLite or, with -dsn, on a
// PostgreSQL server. There it creates nothing and ends only its own sessions,
// so give it the server's address and not that of a pooler, which shares them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/sqlkeep/sqlkeep/examples/demo/tour"
)

func main() {
	dsn := flag.String("dsn", "", "a PostgreSQL `URL` such as postgres://user@localhost/db; without it, embedded SQLite")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := tour.Run(context.Background(), os.Stdout, *dsn); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
