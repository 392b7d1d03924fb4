package httpkeep

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCountsFitAboveAColumn(t *testing.T) {
	for n, want := range map[uint64]string{999: "999", 1234: "1.2k", 9999: "10k", 999_999: "1.0M", math.MaxUint64: "18E"} {
		assert.Equal(t, want, formatCount(n))
	}
}

func TestDurationsKeepThreeDigits(t *testing.T) {
	for ms, want := range map[millis]string{0: "0s", 0.1: "100µs", 1.2345: "1.23ms", 45678: "45.7s", 3_723_400: "1h2m3s"} {
		assert.Equal(t, want, formatDuration(ms))
	}
}
