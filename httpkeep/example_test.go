package httpkeep_test

import (
	"database/sql"
	"log"
	"net/http"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

var (
	db, reports  *sql.DB
	showOrder    http.HandlerFunc
	authenticate func(http.Handler) http.Handler
)

func ExampleMiddleware() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", showOrder)
	tag := httpkeep.Middleware(httpkeep.Options{})
	log.Fatal(http.ListenAndServe("localhost:8080", tag(mux)))
}

func ExampleRouteOf() {
	mux := http.NewServeMux()
	tag := httpkeep.Middleware(httpkeep.Options{Route: httpkeep.RouteOf(mux)})
	log.Fatal(http.ListenAndServe("localhost:8080", tag(authenticate(mux))))
}

func ExamplePage() {
	debug := http.NewServeMux()
	debug.Handle("GET /debug/sqlkeep", httpkeep.Page(sqlkeep.PoolOf(db), sqlkeep.PoolOf(reports)))
	log.Fatal(http.ListenAndServe("localhost:6060", debug))
}
