package otelkeep

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/contrib/internal/pooltest"
)

type histogramFunc struct {
	noop.Float64Histogram
	record func(float64)
}

func (h histogramFunc) Record(_ context.Context, value float64, _ ...metric.RecordOption) {
	h.record(value)
}

func (histogramFunc) Enabled(context.Context) bool { return true }

// countingProvider counts the records of all histograms.
type countingProvider struct {
	noop.MeterProvider
	records *atomic.Int64
}

type countingMeter struct {
	noop.Meter
	records *atomic.Int64
}

func (p countingProvider) Meter(string, ...metric.MeterOption) metric.Meter {
	return countingMeter{records: p.records}
}

func (m countingMeter) Float64Histogram(string, ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return histogramFunc{record: func(float64) { m.records.Add(1) }}, nil
}

// Without Limit, a call has a hold and a query time.
const recordsPerCall = 2

func TestFewCallsAreLeftForACollectionHoweverManyHaveRun(t *testing.T) {
	for _, took := range []time.Duration{20 * time.Microsecond, 200 * time.Microsecond, 10 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			db, records := pooltest.Open(t, sqlkeep.Config{}), new(atomic.Int64)
			registration, err := Register(countingProvider{records: records}, sqlkeep.PoolOf(db))
			require.NoError(t, err)
			var backlog int64
			for calls := range int64(20 * usualBacklog) {
				_, _ = db.Exec("SELECT", took)
				backlog = max(backlog, calls-records.Load()/recordsPerCall)
			}
			assert.Less(t, backlog, int64(2*usualBacklog), took)

			require.NoError(t, registration.Unregister())
			before := records.Load()
			assert.EqualValues(t, 20*usualBacklog*recordsPerCall+1, before, "the last calls count too")
			_, _ = db.Exec("SELECT", time.Minute)
			time.Sleep(time.Minute)
			assert.Equal(t, before, records.Load(), "after Unregister")
		})
	}
}

// The SDK keeps no callback whose instruments a view has all dropped, and neither does this provider.
func TestTheReplayNeedsNoCallbackAndNoReference(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := pooltest.Open(t, sqlkeep.Config{}), new(atomic.Int64)
		_, err := Register(countingProvider{records: records}, sqlkeep.PoolOf(db))
		require.NoError(t, err)
		runtime.GC()
		time.Sleep(time.Minute)
		_, _ = db.Exec("SELECT")
		time.Sleep(2 * longestPause)
		assert.EqualValues(t, recordsPerCall+1, records.Load(), "with the connect")
	})
}

func TestRoundingNeverMovesADurationOutOfItsBucket(t *testing.T) {
	const bound = 10 * time.Millisecond // the mean of 114 of these rounds up
	for count := uint64(1); count < 1000; count++ {
		var above uint64
		r := replayer{done: make([]sqlkeep.Bucket, 2), into: histogramFunc{record: func(value float64) {
			if value > bound.Seconds() {
				above++
			}
		}}}
		r.catchUp(sqlkeep.Histogram{Buckets: []sqlkeep.Bucket{
			{Max: bound, Count: count, Sum: time.Duration(count) * bound},
			{Max: time.Second, Count: count, Sum: time.Duration(count) * (bound + 1)},
		}})
		assert.Equal(t, count, above)
	}
}
