package otelkeep_test

import (
	"database/sql"
	"database/sql/driver"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/otelkeep"
)

var (
	db         *sql.DB
	exporter   sdk.Exporter
	realDriver driver.Driver
)

func ExampleRegister() {
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewPeriodicReader(exporter)))
	registration, err := otelkeep.Register(provider, sqlkeep.PoolOf(db), otelkeep.ByFunction(200))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = registration.Unregister() }()
}

func ExampleProducer() {
	histograms := new(otelkeep.Producer)
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewPeriodicReader(exporter, sdk.WithProducer(histograms))))
	registration, err := otelkeep.Register(provider, sqlkeep.PoolOf(db), otelkeep.WithProducer(histograms))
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
