package otelkeep

import (
	"context"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/sqlkeep/sqlkeep"
)

// A replay is paced so that about usualBacklog calls wait for it. Each turn reads all
// sites, so a pool with many of those lets more wait.
const (
	usualBacklog  = 1000
	extraPerSite  = 10
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
)

// A replay feeds the provider's histograms, for a pool that has no [Producer]. It
// keeps up in the background, so that a collection has only the latest calls to add.
type replay struct {
	pool *sqlkeep.Pool
	name metric.RecordOption

	// Each reader collects by itself, but a record reaches them all. So they share
	// one account of what has been recorded, and take their snapshots in turn.
	mu        sync.Mutex
	replayers []*replayer // one for each histogram
	timer     *time.Timer // nil unless it is running
	pause     time.Duration
	// These are the pool's at the timer's last turn.
	holds, calls uint64
}

func (r *replay) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pause = shortestPause
	r.timer = time.AfterFunc(r.pause, r.keepUp)
}

func (r *replay) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
		r.catchUp()
	}
}

func (r *replay) keepUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer == nil {
		return
	}
	pause := min(2*r.pause, longestPause)
	if stats := r.pool.Stats(); stats.InUse > 0 || stats.Hold.Count != r.holds {
		s := r.catchUp()
		calls := max(s.Hold.Count, s.queryTime.Count)
		share := float64(usualBacklog+extraPerSite*len(s.sites)) / float64(max(calls-r.calls, 1))
		r.holds, r.calls = s.Hold.Count, calls
		pause = min(max(time.Duration(float64(r.pause)*share), shortestPause), pause)
	}
	r.pause = pause
	r.timer.Reset(pause)
}

// read returns a snapshot, all of which has been recorded.
func (r *replay) read() snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.catchUp()
}

// catchUp needs r.mu.
func (r *replay) catchUp() snapshot {
	s := read(r.pool)
	for i, h := range s.histograms()[:len(r.replayers)] {
		r.replayers[i].catchUp(h.Histogram, r.name)
	}
	return s
}

// A replayer feeds one synchronous histogram from snapshots. Recording a bucket's
// growth as that many times its mean keeps the count, the sum and the buckets right,
// and costs a query nothing.
type replayer struct {
	into metric.Float64Histogram
	done []sqlkeep.Bucket
}

// catchUp records what h has gained.
func (r *replayer) catchUp(h sqlkeep.Histogram, opts ...metric.RecordOption) {
	// A span in a collection's context would be a false exemplar.
	ctx, least := context.Background(), 0.0
	if !r.into.Enabled(ctx) { // the global provider drops records until it is set
		return
	}
	for i, b := range h.Buckets {
		count, most := b.Count-r.done[i].Count, b.Max.Seconds()
		if count > 0 {
			// Rounding must not carry the mean into a neighbouring bucket.
			mean := min(max((b.Sum-r.done[i].Sum).Seconds()/float64(count), least), most)
			for range count {
				r.into.Record(ctx, mean, opts...)
			}
			r.done[i] = b
		}
		least = math.Nextafter(most, math.Inf(1))
	}
}
