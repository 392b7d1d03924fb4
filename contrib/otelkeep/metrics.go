package otelkeep

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/internal/querystats"
)

const (
	scope = "github.com/sqlkeep/sqlkeep/contrib/otelkeep"

	poolKey   = attribute.Key("db.client.connection.pool.name")
	stateKey  = attribute.Key("db.client.connection.state")
	reasonKey = attribute.Key("sqlkeep.close.reason")
	funcKey   = attribute.Key("code.function.name")
)

// An Option changes what [Register] exports.
type Option func(*exporter)

// ByFunction also exports calls, errors and database time by the attribute
// code.function.name. The first limit functions to be seen get points of their
// own, and the rest share the name "other".
func ByFunction(limit int) Option {
	return func(e *exporter) { e.funcs.Limit = limit }
}

// WithProducer exports the pool's histograms through p. Give p to the reader too,
// with the SDK's WithProducer, or no histogram is exported.
func WithProducer(p *Producer) Option {
	return func(e *exporter) { e.producer = p }
}

// Register exports the pool's figures since its opening through provider, or
// through the global provider if that is nil. They have OpenTelemetry's
// db.client.connection.* names where there is one, and [sqlkeep.Pool.Name] as
// the pool name. The figures that need [sqlkeep.Limit] are absent without it.
// Register a pool once with a provider, and unregister it when it closes.
//
// The provider's histograms take durations one by one, so a timer records them in the
// background, starting with all that the pool has had so far. Each record is the
// mean of its bucket: the minimum and maximum are such means too, and a view with finer
// bounds gains no precision. [WithProducer] spares that work.
func Register(provider metric.MeterProvider, pool *sqlkeep.Pool, opts ...Option) (metric.Registration, error) {
	if pool == nil {
		return nil, errors.New("otelkeep: the pool is nil: open its DB through sqlkeep")
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	in := &instruments{meter: provider.Meter(scope)}
	e := &exporter{
		pool:   pool,
		replay: &replay{pool: pool, name: metric.WithAttributes(poolKey.String(pool.Name()))},

		count:   in.level("db.client.connection.count", "{connection}", "Open connections, by state."),
		limit:   in.level("db.client.connection.limit", "{connection}", "Limit on open connections."),
		max:     in.level("db.client.connection.max", "{connection}", "Limit on open connections, under its name before version 1.45 of the conventions."),
		idleMax: in.level("db.client.connection.idle.max", "{connection}", "Limit on idle connections."),
		idleMin: in.level("db.client.connection.idle.min", "{connection}", "Connections that are opened ahead."),
		pending: in.level("db.client.connection.pending_requests", "{request}", "Callers queued for a connection."),

		timeouts:        in.counter("db.client.connection.timeouts", "{timeout}", "Calls that got no connection within the acquire timeout."),
		connectFailures: in.counter("sqlkeep.connect.failures", "{failure}", "Failed attempts to open a connection."),
		queryTimeouts:   in.counter("sqlkeep.query.timeouts", "{timeout}", "Calls ended by the query timeout."),
		validations:     in.counter("sqlkeep.connection.validations", "{validation}", "Pings and validation queries sent by sqlkeep."),
		leaks:           in.counter("sqlkeep.connection.leaks", "{connection}", "Connections reported as leaked."),
		closed:          in.counter("sqlkeep.connection.closed", "{connection}", "Connections closed, by reason."),

		queryErrors: in.counter("sqlkeep.query.errors", "{error}", "Statements and commits that failed."),
		funcCalls:   in.counter("sqlkeep.func.queries", "{query}", "Statements and commits, by calling function."),
		funcErrors:  in.counter("sqlkeep.func.query.errors", "{error}", "Statements and commits that failed, by calling function."),
		funcTime:    in.seconds("sqlkeep.func.query.time", "Database time, by calling function."),
	}
	for _, opt := range opts {
		opt(e)
	}
	if e.producer == nil {
		for _, h := range read(pool).histograms() {
			e.replay.replayers = append(e.replay.replayers, in.replayer(h))
		}
	}
	if in.err != nil {
		return nil, fmt.Errorf("otelkeep: creating the instruments of pool %q: %w", pool.Name(), in.err)
	}
	callback, err := in.meter.RegisterCallback(e.collect, in.observables...)
	if err != nil {
		return nil, fmt.Errorf("otelkeep: registering pool %q: %w", pool.Name(), err)
	}
	if e.producer != nil {
		return &registration{callback, e.producer.add(pool)}, nil
	}
	e.replay.start()
	return &registration{callback, e.replay.stop}, nil
}

type exporter struct {
	pool     *sqlkeep.Pool
	producer *Producer
	replay   *replay // of no histograms, if there is a producer
	funcs    querystats.Funcs

	count, limit, max, idleMax, idleMin, pending metric.Int64ObservableUpDownCounter
	timeouts, connectFailures, queryTimeouts     metric.Int64ObservableCounter
	validations, leaks, closed                   metric.Int64ObservableCounter
	queryErrors, funcCalls, funcErrors           metric.Int64ObservableCounter
	funcTime                                     metric.Float64ObservableCounter
}

func (e *exporter) collect(_ context.Context, o metric.Observer) error {
	e.observe(o, e.replay.read())
	return nil
}

// A registration ends a pool's histograms together with its callback.
type registration struct {
	metric.Registration
	stop func()
}

func (r *registration) Unregister() error {
	r.stop()
	return r.Registration.Unregister()
}

func (e *exporter) observe(o metric.Observer, s snapshot) {
	name := poolKey.String(e.pool.Name())
	pool := metric.WithAttributes(name)

	o.ObserveInt64(e.count, int64(s.InUse), metric.WithAttributes(name, stateKey.String("used")))
	o.ObserveInt64(e.count, int64(s.Idle), metric.WithAttributes(name, stateKey.String("idle")))
	if s.MaxConns > 0 {
		o.ObserveInt64(e.limit, int64(s.MaxConns), pool)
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

	o.ObserveInt64(e.queryErrors, int64(s.queryErrors), pool)
	for function, sum := range e.funcs.Group(s.sites) {
		attributes := metric.WithAttributes(name, funcKey.String(function))
		o.ObserveInt64(e.funcCalls, int64(sum.Calls), attributes)
		o.ObserveInt64(e.funcErrors, int64(sum.Errors), attributes)
		o.ObserveFloat64(e.funcTime, sum.Time.Seconds(), attributes)
	}
}
