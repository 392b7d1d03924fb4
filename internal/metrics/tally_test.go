package metrics

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTallyIsExactForDurationsOfAnyLength(t *testing.T) {
	for _, d := range []time.Duration{0, 1, time.Millisecond, mostSum - 1, mostSum, mostSum + 1, time.Hour} {
		var tally Tally
		const adds = 1<<(64-sumBits) + 1
		for range adds {
			tally.Add(d)
		}
		assert.Equal(t, Total{adds, adds * d}, tally.Load(), d)
	}
}

func TestTallyNeverShowsPartOfADuration(t *testing.T) {
	var tally Tally
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for range 100_000 {
			tally.Add(time.Minute)
		}
	})
	for range 100_000 {
		total := tally.Load()
		require.Equal(t, time.Duration(total.Count)*time.Minute, total.Sum)
	}
}

func TestTallyLosesNothingAndNeverFallsWhileOthersAdd(t *testing.T) {
	var tally Tally
	var wg sync.WaitGroup
	added := make([]Total, 8)
	for i := range added {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 20_000 {
				d := time.Duration(random.Int64N(1 << random.IntN(32)))
				tally.Add(d)
				added[i] = added[i].Plus(Total{1, d})
			}
		})
	}
	var last Total
	for range 100_000 {
		now := tally.Load()
		require.True(t, now.Count >= last.Count && now.Sum >= last.Sum, "%v after %v", now, last)
		last = now
	}
	wg.Wait()

	var want Total
	for _, total := range added {
		want = want.Plus(total)
	}
	assert.Equal(t, want, tally.Load())
}
