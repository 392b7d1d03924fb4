package otelkeep_test

import (
	"database/sql"
	"database/sql/driver"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
)

var (
	db         *sql.DB
	realDriver driver.Driver
)

func ExampleRegister() {
	registration, err := otelkeep.Register(otel.GetMeterProvider(), sqlkeep.PoolOf(db))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = registration.Unregister() }()
}

func ExampleTraceparent() {
	err := sqlkeep.Register("orders", realDriver, sqlkeep.Config{Traceparent: otelkeep.Traceparent})
	if err != nil {
		log.Fatal(err)
	}
}
