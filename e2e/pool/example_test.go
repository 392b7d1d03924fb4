package pool_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/sqlkeeptest"
)

// The code in docs/pool.md.

func Example_limit() {
	var sqlDB *sql.DB
	db, err := sqlkeep.Limit(sqlDB, sqlkeep.Limits{MaxConns: 20, AcquireTimeout: time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
}

func Example_acquireError() {
	var db *sqlkeep.DB
	http.HandleFunc("POST /visits", func(w http.ResponseWriter, r *http.Request) {
		_, err := db.ExecContext(r.Context(), "UPDATE visits SET total = total + 1")
		if errors.Is(err, sqlkeep.ErrAcquireTimeout) {
			log.Print(err)
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return
		}
	})
}

func Example_holders() {
	var db *sql.DB
	pool := sqlkeep.PoolOf(db)
	stats := pool.Stats()
	fmt.Println(stats.InUse, "in use,", stats.Waiting, "waiting")
	for _, h := range pool.Holders() {
		fmt.Println(h.Held, h.Kind, h.File, h.Func, h.Tags["route"])
	}
}

func Example_noLeaks() {
	var (
		t  *testing.T
		db *sql.DB
	)
	defer sqlkeeptest.NoLeaks(t, db)
}
