package otelkeep

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// instruments creates a pool's instruments, and gathers the errors.
type instruments struct {
	meter       metric.Meter
	bounds      []float64
	observables []metric.Observable
	err         error
}

func (in *instruments) level(name, unit, description string) metric.Int64ObservableUpDownCounter {
	level, err := in.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.observables, in.err = append(in.observables, level), errors.Join(in.err, err)
	return level
}

func (in *instruments) counter(name, unit, description string) metric.Int64ObservableCounter {
	counter, err := in.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.observables, in.err = append(in.observables, counter), errors.Join(in.err, err)
	return counter
}

func (in *instruments) histogram(name, description string) *replayer {
	histogram, err := in.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(in.bounds...))
	in.err = errors.Join(in.err, err)
	return &replayer{into: histogram}
}
