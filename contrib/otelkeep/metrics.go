package otelkeep

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sqlkeep/sqlkeep"
)

const (
	scope = "github.com/sqlkeep/sqlkeep/contrib/otelkeep"

	poolKey   = attribute.Key("db.client.connection.pool.name")
	stateKey  = attribute.Key("db.client.connection.state")
	reasonKey = attribute.Key("sqlkeep.close.reason")
)

// Register exports the pool's figures since its opening through provider, or
// through the global provider if that is nil. They have OpenTelemetry's
// db.client.connection.* names where there is one, and [sqlkeep.Pool.Name] as
// the pool name. The figures that need [sqlkeep.Limit] are absent without it.
//
// Register a pool once with a provider, and unregister it when it closes. A
// cumulative reader then still repeats the histograms' last values, since
// OpenTelemetry cannot withdraw them.
func Register(provider metric.MeterProvider, pool *sqlkeep.Pool) (metric.Registration, error) {
	if pool == nil {
		return nil, errors.New("otelkeep: the pool is nil: open its DB through sqlkeep")
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	in := &instruments{meter: provider.Meter(scope), bounds: bounds(pool.Stats().Hold)}
	e := &exporter{
		pool: pool,

		count:   in.level("db.client.connection.count", "{connection}", "Open connections, by state."),
		max:     in.level("db.client.connection.max", "{connection}", "Limit on open connections."),
		idleMax: in.level("db.client.connection.idle.max", "{connection}", "Limit on idle connections."),
		idleMin: in.level("db.client.connection.idle.min", "{connection}", "Connections that are opened ahead."),
		pending: in.level("db.client.connection.pending_requests", "{request}", "Callers queued for a connection."),

		timeouts:        in.counter("db.client.connection.timeouts", "{timeout}", "Calls that got no connection within the acquire timeout."),
		connectFailures: in.counter("sqlkeep.connect.failures", "{failure}", "Failed attempts to open a connection."),
		queryTimeouts:   in.counter("sqlkeep.query.timeouts", "{timeout}", "Calls ended by the query timeout."),
		validations:     in.counter("sqlkeep.connection.validations", "{validation}", "Pings and validation queries sent by sqlkeep."),
		leaks:           in.counter("sqlkeep.connection.leaks", "{connection}", "Connections reported as leaked."),
		closed:          in.counter("sqlkeep.connection.closed", "{connection}", "Connections closed, by reason."),

		create: in.histogram("db.client.connection.create_time", "Time to open a connection."),
		wait:   in.histogram("db.client.connection.wait_time", "Time from asking for a connection to having it."),
		use:    in.histogram("db.client.connection.use_time", "Time from taking a connection to returning it."),
	}
	if in.err != nil {
		return nil, fmt.Errorf("otelkeep: creating the instruments of pool %q: %w", pool.Name(), in.err)
	}
	registration, err := in.meter.RegisterCallback(e.collect, in.observables...)
	if err != nil {
		return nil, fmt.Errorf("otelkeep: registering pool %q: %w", pool.Name(), err)
	}
	return registration, nil
}

type exporter struct {
	pool *sqlkeep.Pool

	count, max, idleMax, idleMin, pending    metric.Int64ObservableUpDownCounter
	timeouts, connectFailures, queryTimeouts metric.Int64ObservableCounter
	validations, leaks, closed               metric.Int64ObservableCounter

	// Each reader collects by itself, but a record reaches them all. So they share
	// one account of what has been replayed, and take their snapshots in turn.
	mu                sync.Mutex
	create, wait, use *replayer
}

func (e *exporter) collect(ctx context.Context, o metric.Observer) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	s, name := e.pool.Stats(), poolKey.String(e.pool.Name())
	pool := metric.WithAttributes(name)

	o.ObserveInt64(e.count, int64(s.InUse), metric.WithAttributes(name, stateKey.String("used")))
	o.ObserveInt64(e.count, int64(s.Idle), metric.WithAttributes(name, stateKey.String("idle")))
	if s.MaxConns > 0 {
		o.ObserveInt64(e.max, int64(s.MaxConns), pool)
	}
	if s.Limited {
		o.ObserveInt64(e.idleMax, int64(s.MaxConns), pool)
		o.ObserveInt64(e.idleMin, int64(s.MinConns), pool)
		o.ObserveInt64(e.pending, int64(s.Waiting), pool)
		o.ObserveInt64(e.timeouts, int64(s.AcquireTimeouts), pool)
	}
	o.ObserveInt64(e.connectFailures, int64(s.ConnectFailures), pool)
	o.ObserveInt64(e.queryTimeouts, int64(s.QueryTimeouts), pool)
	o.ObserveInt64(e.validations, int64(s.Validations), pool)
	o.ObserveInt64(e.leaks, int64(s.Leaks), pool)
	for reason, count := range s.Closed {
		o.ObserveInt64(e.closed, int64(count), metric.WithAttributes(name, reasonKey.String(reason)))
	}

	e.create.catchUp(ctx, s.Connect, pool)
	e.wait.catchUp(ctx, s.Wait, pool)
	e.use.catchUp(ctx, s.Hold, pool)
	return ctx.Err()
}
