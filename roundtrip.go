package sqlkeep

import (
	"context"
	"sync/atomic"
	"time"
)

// A roundTrip is how long the pool's pings take.
type roundTrip struct{ last, before atomic.Int64 }

func (r *roundTrip) note(d time.Duration) { r.before.Store(r.last.Swap(int64(d))) }

// usual passes over a single slow ping.
func (r *roundTrip) usual() time.Duration {
	last, before := r.last.Load(), r.before.Load()
	if before != 0 {
		last = min(last, before)
	}
	return time.Duration(last)
}

// fitsOnlyOnce reports whether a slow server leaves ctx time for its statement,
// but not for a ping as well.
func (r *roundTrip) fitsOnlyOnce(ctx context.Context) bool {
	trip := r.usual()
	if trip < minPatience/2 {
		return false
	}
	deadline, ok := ctx.Deadline()
	left := time.Until(deadline)
	return ok && left > trip && left < trip*5/2
}
