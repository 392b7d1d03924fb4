// Package metrics has a pool's clock and its histograms.
package metrics

import (
	"math"
	"time"
)

// BucketMax holds the longest duration of each bucket.
var BucketMax = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 10 * time.Second, time.Minute, math.MaxInt64,
}

func bucketOf(d time.Duration) int {
	i := 0
	for d > BucketMax[i] {
		i++
	}
	return i
}

// A Histogram counts durations. Its owner guards it.
type Histogram [len(BucketMax)]Total

// Add counts d.
func (h *Histogram) Add(d time.Duration) {
	b := &h[bucketOf(d)]
	b.Count++
	b.Sum += d
}

// Merge adds all that other has counted.
func (h *Histogram) Merge(other *Histogram) {
	for i, b := range other {
		h[i] = h[i].Plus(b)
	}
}

// A SharedHistogram is a Histogram for concurrent use.
type SharedHistogram [len(BucketMax)]Tally

// Bucket returns where d is counted.
func (h *SharedHistogram) Bucket(d time.Duration) *Tally { return &h[bucketOf(d)] }

// Load returns a copy.
func (h *SharedHistogram) Load() (out Histogram) {
	folding.Lock()
	defer folding.Unlock()
	for i := range h {
		out[i] = h[i].load()
	}
	return out
}
