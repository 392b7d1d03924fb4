package sqlkeep

import (
	"context"
	"sync"
	"time"
)

// A roundTrip is how long the pool's pings take.
type roundTrip struct {
	mu           sync.Mutex
	last, before time.Duration
	notedAt      time.Time
}

func (r *roundTrip) note(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last, r.before, r.notedAt = d, r.last, time.Now()
}

// recent returns the shorter of the last two pings, or the only one.
func (r *roundTrip) recent() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.before == 0 {
		return r.last
	}
	return min(r.last, r.before)
}

// fitsOnlyOnce reports whether a slow server leaves ctx time for its statement,
// but not for a ping as well. It asks for two fresh samples, since skipped pings
// cannot correct it.
func (r *roundTrip) fitsOnlyOnce(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	r.mu.Lock()
	defer r.mu.Unlock()
	trip, left := min(r.last, r.before), time.Until(deadline)
	return ok && trip >= minPatience/2 && time.Since(r.notedAt) < time.Minute && left > trip && left < trip*5/2
}
