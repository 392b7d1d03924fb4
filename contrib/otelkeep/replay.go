package otelkeep

import (
	"context"
	"math"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/sqlkeep/sqlkeep"
)

// replayBatch is how many records are made between looks at the deadline.
const replayBatch = 4096

// A replayer feeds a synchronous histogram from snapshots, since OpenTelemetry
// has no asynchronous one. Recording a bucket's growth as that many times its
// mean keeps the count, the sum and the buckets right, and costs a query nothing.
type replayer struct {
	into metric.Float64Histogram
	done []sqlkeep.Bucket
}

// bounds returns the upper bounds in seconds, without the last bucket's.
func bounds(h sqlkeep.Histogram) []float64 {
	seconds := make([]float64, len(h.Buckets)-1)
	for i := range seconds {
		seconds[i] = h.Buckets[i].Max.Seconds()
	}
	return seconds
}

// catchUp records what h has gained. If ctx ends, the next call does the rest.
func (r *replayer) catchUp(ctx context.Context, h sqlkeep.Histogram, opts ...metric.RecordOption) {
	if r.done == nil {
		r.done = make([]sqlkeep.Bucket, len(h.Buckets))
	}
	least := 0.0
	for i, b := range h.Buckets {
		done, most := &r.done[i], b.Max.Seconds()
		for done.Count < b.Count && ctx.Err() == nil {
			left := b.Count - done.Count
			count := min(left, replayBatch)
			sum := time.Duration(float64(b.Sum-done.Sum) * (float64(count) / float64(left)))
			// Rounding must not carry the mean into a neighbouring bucket.
			mean := min(max(sum.Seconds()/float64(count), least), most)
			for range count {
				// A span in ctx is the collector's, and would be a false exemplar.
				r.into.Record(context.Background(), mean, opts...)
			}
			done.Count += count
			done.Sum += sum
		}
		least = math.Nextafter(most, math.Inf(1))
	}
}
