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
	latest atomic.Uint64 // the count, above sumBits of sum
	folded Total
}

// The word is folded at mostCount or mostSum. Nobody adds to it twice before that is
// done, so only a quarter of a million callers at once could make it overflow.
const (
	sumBits   = 45
	mostCount = 1 << 12
	mostSum   = 1 << 27 // about an eighth of a second
	// full is the bits that say that either has been reached.
	full = (1<<64 - mostCount<<sumBits) | (1<<sumBits - mostSum)
)

// folding guards the folded part of every Tally.
var folding sync.Mutex

// Add counts d, which must not be negative.
func (t *Tally) Add(d time.Duration) {
	if d >= mostSum || t.latest.Add(1<<sumBits+uint64(d))&full != 0 {
		t.fold(d)
	}
}

// fold also counts d, if that was too long for the word.
func (t *Tally) fold(d time.Duration) {
	folding.Lock()
	defer folding.Unlock()
	t.folded = t.folded.Plus(unpack(t.latest.Swap(0)))
	if d >= mostSum {
		t.folded = t.folded.Plus(Total{1, d})
	}
}

// Load returns the total so far.
func (t *Tally) Load() Total {
	folding.Lock()
	defer folding.Unlock()
	return t.load()
}

func (t *Tally) load() Total { return t.folded.Plus(unpack(t.latest.Load())) }

func unpack(word uint64) Total {
	return Total{word >> sumBits, time.Duration(word & (1<<sumBits - 1))}
}
