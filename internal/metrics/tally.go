package metrics

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Total is a count of durations, and their sum.
type Total struct {
	Count uint64
	Sum   time.Duration
}

// Plus returns both totals together.
func (t Total) Plus(u Total) Total { return Total{t.Count + u.Count, t.Sum + u.Sum} }

// A Tally is a Total for concurrent use. Most additions cost one atomic operation,
// because the latest share one word until that is folded into the rest.
type Tally struct {
	latest atomic.Uint64 // the sum, above countBits of count
	folded Total
}

// The word is folded at mostCount or mostSum. Nobody adds to it twice before that is
// done, so only a quarter of a million callers at once could make it overflow.
const (
	countBits = 19
	mostCount = 1 << 12
	mostSum   = 1 << 27 // about an eighth of a second
	// full is the bits that say that either has been reached.
	full = 1<<64 - mostSum<<countBits | (1<<countBits - mostCount)
)

// folding guards the folded part of every Tally.
var folding sync.Mutex

// Add counts d, which must not be negative.
func (t *Tally) Add(d time.Duration) {
	if t.latest.Add(uint64(min(d, mostSum))<<countBits+1)&full != 0 {
		t.fold(d)
	}
}

// fold also adds the part of d that was too much for the word.
func (t *Tally) fold(d time.Duration) {
	folding.Lock()
	defer folding.Unlock()
	t.folded = t.folded.Plus(unpack(t.latest.Swap(0)))
	t.folded.Sum += max(d-mostSum, 0)
}

// Load returns the total, whose sum may lack part of an Add that is under way.
func (t *Tally) Load() Total {
	folding.Lock()
	defer folding.Unlock()
	return t.load()
}

func (t *Tally) load() Total { return t.folded.Plus(unpack(t.latest.Load())) }

func unpack(word uint64) Total {
	return Total{word & (1<<countBits - 1), time.Duration(word >> countBits)}
}
