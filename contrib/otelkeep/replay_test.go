package otelkeep

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sqlkeep/sqlkeep"
)

type histogramFunc struct {
	noop.Float64Histogram
	record func(float64)
}

func (h histogramFunc) Record(_ context.Context, value float64, _ ...metric.RecordOption) {
	h.record(value)
}

func TestAReplayThatRunsOutOfTimeGoesOnAtTheNextCollection(t *testing.T) {
	const total = 3*replayBatch + 1
	h := sqlkeep.Histogram{Buckets: []sqlkeep.Bucket{{Max: time.Second, Count: total, Sum: 1000 * time.Second}}}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	count, sum := 0, 0.0
	r := replayer{into: histogramFunc{record: func(value float64) {
		count, sum = count+1, sum+value
		cancel()
	}}}

	r.catchUp(ctx, h)
	assert.Equal(t, replayBatch, count)
	r.catchUp(t.Context(), h)
	assert.Equal(t, total, count)
	assert.InDelta(t, 1000, sum, 1e-6)
}

func TestRoundingNeverMovesADurationOutOfItsBucket(t *testing.T) {
	const bound = 10 * time.Millisecond // the mean of 114 of these rounds up
	for count := uint64(1); count < 1000; count++ {
		var above uint64
		r := replayer{into: histogramFunc{record: func(value float64) {
			if value > bound.Seconds() {
				above++
			}
		}}}
		r.catchUp(t.Context(), sqlkeep.Histogram{Buckets: []sqlkeep.Bucket{
			{Max: bound, Count: count, Sum: time.Duration(count) * bound},
			{Max: time.Second, Count: count, Sum: time.Duration(count) * (bound + 1)},
		}})
		assert.Equal(t, count, above)
	}
}
