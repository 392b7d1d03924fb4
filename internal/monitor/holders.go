package monitor

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// Holds returns the sessions that are borrowed, longest held first.
func (m *Monitor) Holds() []session.View {
	holds := slices.DeleteFunc(m.Views(), func(v session.View) bool { return !v.Borrowed })
	slices.SortFunc(holds, func(a, b session.View) int { return cmp.Compare(a.Since, b.Since) })
	return holds
}

// ReportExhaustion logs who holds a full pool. waiting gives the goroutines that
// wait for it.
func (m *Monitor) ReportExhaustion(waiting func() []uintptr) {
	if !m.env.Log.Allows(events.Exhausted) {
		return
	}
	holds, waiters, now := m.Holds(), waiting(), m.env.Clock.Now()
	m.env.Log.Post(events.Exhausted, func() []slog.Attr {
		slices.Sort(waiters)
		stuck := len(holds) > 0 && !slices.ContainsFunc(holds, func(v session.View) bool {
			_, waits := slices.BinarySearch(waiters, v.Goroutine)
			return !waits || v.Goroutine == 0
		})
		hint := "shorten the holds, or raise Limits.MaxConns"
		if stuck {
			hint = "every holder is waiting for a second connection: use the one that it has, such as its Tx"
		}
		return []slog.Attr{
			slog.Int("in_use", len(holds)), slog.Int("waiting", len(waiters)), slog.String("holders", topHolders(holds, now)),
			slog.Bool("waiters_hold_pool", stuck), slog.String("hint", hint),
		}
	})
}

// topHolders names the lines that hold most. holds are the longest first.
func topHolders(holds []session.View, now time.Duration) string {
	const most = 3
	var longest []session.View // of each line
	counts := map[string]int{}
	for _, v := range holds {
		name := v.Stack.Name().String()
		if counts[name]++; counts[name] == 1 {
			longest = append(longest, v)
		}
	}
	slices.SortStableFunc(longest, func(a, b session.View) int { return counts[b.Stack.Name().String()] - counts[a.Stack.Name().String()] })
	var lines []string
	for _, v := range longest[:min(len(longest), most)] {
		name := v.Stack.Name().String()
		lines = append(lines, fmt.Sprintf("%d held by %s for up to %v", counts[name], cmp.Or(name, "an unknown line"), (now-v.Since).Round(time.Millisecond)))
	}
	return strings.Join(lines, "; ")
}
