package sqlkeep

import (
	"math"
	"time"
)

// A Histogram is a distribution of durations.
type Histogram struct {
	Count uint64
	Sum   time.Duration
	// Buckets ascend, and are the same in every histogram. Each duration counts
	// in one of them.
	Buckets []Bucket
}

// A Bucket holds the durations above the Max of the one before it.
type Bucket struct {
	// Max is the longest that belongs here; in the last bucket, the longest
	// there is.
	Max   time.Duration
	Count uint64
	Sum   time.Duration
}

var bucketMax = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 10 * time.Second, time.Minute, math.MaxInt64,
}

type histogram [len(bucketMax)]struct {
	count uint64
	sum   time.Duration
}

func (h *histogram) add(d time.Duration) {
	i := 0
	for d > bucketMax[i] {
		i++
	}
	h[i].count++
	h[i].sum += d
}

func (h *histogram) merge(other *histogram) {
	for i, b := range other {
		h[i].count += b.count
		h[i].sum += b.sum
	}
}

func (h *histogram) snapshot() Histogram {
	out := Histogram{Buckets: make([]Bucket, len(h))}
	for i, b := range h {
		out.Buckets[i] = Bucket{Max: bucketMax[i], Count: b.count, Sum: b.sum}
		out.Count += b.count
		out.Sum += b.sum
	}
	return out
}
