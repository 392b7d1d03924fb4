// Command service is a small shop with routes, traces, a limited pool, metrics
// and the live page. One of its routes is slow and one leaks: find them. It
// needs a PostgreSQL database, and writes nothing to it.
//
//	go run ./service -dsn 'postgres://localhost/postgres?sslmode=disable'
package main

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
	"github.com/sqlkeep/sqlkeep/contrib/promkeep"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

const guide = `Listening on http://%[1]s

  curl %[1]s/orders/7
  curl %[1]s/customers/3/total
  curl -X POST %[1]s/orders/7/pay
  curl -X POST %[1]s/orders/8/pay

  http://%[1]s/debug/sqlkeep
  http://%[1]s/metrics

`

func main() {
	dsn := flag.String("dsn", "", "PostgreSQL connection string (default $DATABASE_URL)")
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on; the page and metrics have no login")
	flag.Parse()
	log.Fatal("service: ", run(cmp.Or(*dsn, os.Getenv("DATABASE_URL")), *addr))
}

func run(dsn, addr string) error {
	db, err := open(dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.PingContext(context.Background()); err != nil {
		return fmt.Errorf("%w: point -dsn at a running PostgreSQL", err)
	}
	pool := sqlkeep.PoolOf(db.DB)
	prometheus.MustRegister(promkeep.NewCollector(pool))

	shop := shop{db}
	mux := http.NewServeMux()
	mux.Handle("GET /orders/{id}", endpoint(shop.order))
	mux.Handle("GET /customers/{id}/total", endpoint(shop.customerTotal))
	mux.Handle("POST /orders/{id}/pay", endpoint(shop.pay))
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("GET /debug/sqlkeep", httpkeep.Page(pool))
	tag := httpkeep.Middleware(httpkeep.Options{RequestIDHeader: "X-Request-Id"})

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w: choose another -addr", err)
	}
	fmt.Printf(guide, listener.Addr())
	server := http.Server{Handler: traced(tag(mux)), ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}

func open(dsn string) (*sqlkeep.DB, error) {
	err := sqlkeep.Register("shop", stdlib.GetDefaultDriver(), sqlkeep.Config{
		Application:   "shop",
		Traceparent:   otelkeep.Traceparent,
		QueryTimeout:  5 * time.Second,
		LeakThreshold: 2 * time.Second, // short, so that the report comes while you watch
	})
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("shop", dsn)
	if err != nil {
		return nil, err
	}
	return sqlkeep.Limit(db, sqlkeep.Limits{MaxConns: 6, MinConns: 2, AcquireTimeout: time.Second})
}
