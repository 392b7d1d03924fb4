package metrics

import (
	"sync/atomic"
	"time"
)

// Never stands for a limit that is off and a time that does not come. It is
// longer than any program runs, and still leaves room to add a clock reading.
const Never time.Duration = 1 << 62

// A Clock gives the time since a pool was opened. It reads the monotonic clock
// only, at half the cost of time.Now.
type Clock struct {
	start time.Time
	mark  atomic.Int64
}

// NewClock returns a clock that starts now.
func NewClock() *Clock { return &Clock{start: time.Now()} }

// Now returns the time. Inside a testing/synctest bubble that the pool is not
// part of, it returns the last mark.
func (c *Clock) Now() (now time.Duration) {
	if now = time.Since(c.start); now < 0 {
		return time.Duration(c.mark.Load()) // with LastMark, Now is too large to inline
	}
	return now
}

// Time converts one of the clock's readings, for use with package time.
func (c *Clock) Time(at time.Duration) time.Time { return time.Now().Add(at - c.Now()) }

// InOtherBubble reports whether the caller runs on a testing/synctest clock that
// is not the pool's. Such clocks start in the year 2000.
func (c *Clock) InOtherBubble() bool { return time.Since(c.start) < 0 }

// IsReal reports whether the pool was opened outside any bubble. Only real times
// have a monotonic reading, which Round removes.
func (c *Clock) IsReal() bool { return c.start != c.start.Round(0) }

// Mark returns the time, and keeps it for LastMark.
func (c *Clock) Mark() time.Duration {
	now := c.Now()
	c.mark.Store(int64(now))
	return now
}

// LastMark returns a recent time, without the cost of reading the clock.
func (c *Clock) LastMark() time.Duration { return time.Duration(c.mark.Load()) }
