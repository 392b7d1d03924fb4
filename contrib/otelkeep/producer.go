package otelkeep

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sqlkeep/sqlkeep"
)

// A Producer hands the histograms of pools to the SDK as they are, so that no
// duration has to be recorded by itself. Give it to each reader with the SDK's
// WithProducer option, and to [Register] with [WithProducer].
//
// Its histograms are cumulative, and the SDK applies no views to them. The zero
// value is ready for use, and safe for concurrent use.
type Producer struct {
	mu    sync.Mutex
	pools []*producedPool
}

type producedPool struct {
	pool  *sqlkeep.Pool
	start time.Time
}

func (p *Producer) add(pool *sqlkeep.Pool) (remove func()) {
	added := &producedPool{pool: pool, start: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pools = append(p.pools, added)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pools = slices.DeleteFunc(p.pools, func(other *producedPool) bool { return other == added })
	}
}

// Produce is called by a reader of the SDK at each collection.
func (p *Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	p.mu.Lock()
	pools := slices.Clone(p.pools)
	p.mu.Unlock()

	points := map[string][]metricdata.HistogramDataPoint[float64]{}
	for _, r := range pools {
		for _, h := range read(r.pool).histograms() {
			if h.Count > 0 {
				points[h.name] = append(points[h.name], r.point(h.Histogram))
			}
		}
	}
	if len(points) == 0 {
		return nil, nil
	}
	produced := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: scope}}
	for _, h := range (snapshot{}).histograms() {
		if len(points[h.name]) > 0 {
			produced.Metrics = append(produced.Metrics, metricdata.Metrics{
				Name: h.name, Description: h.description, Unit: "s",
				Data: metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality, DataPoints: points[h.name]},
			})
		}
	}
	return []metricdata.ScopeMetrics{produced}, nil
}

func (r *producedPool) point(h sqlkeep.Histogram) metricdata.HistogramDataPoint[float64] {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: attribute.NewSet(poolKey.String(r.pool.Name())), StartTime: r.start, Time: time.Now(),
		Count: h.Count, Sum: h.Sum.Seconds(), Bounds: bounds(h),
	}
	for _, b := range h.Buckets {
		point.BucketCounts = append(point.BucketCounts, b.Count)
	}
	return point
}
