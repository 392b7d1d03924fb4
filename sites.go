package sqlkeep

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A Site is the statements and commits of one line under one handler.
type Site struct {
	// File, Func and Action are the values of those tags. Action is empty where it
	// would equal Func. Past 10,000 sites, the rest share one whose Func is "other".
	File, Func, Action string
	Calls, Errors      uint64
	Time               Histogram // from the call until its rows are closed
}

// Sites returns where the pool's time has gone since it was opened, by total time,
// longest first.
func (p *Pool) Sites() (sites []Site) {
	for _, s := range p.pool.sites.Sites() {
		errors, times := s.Errors.Load(), s.Time.Load()
		if h := newHistogram(&times); h.Count > 0 {
			sites = append(sites, Site{s.File, s.Func, s.Action, h.Count, errors, h})
		}
	}
	slices.SortFunc(sites, func(a, b Site) int {
		return cmp.Or(cmp.Compare(b.Time.Sum, a.Time.Sum), cmp.Compare(a.File, b.File), cmp.Compare(a.Action, b.Action))
	})
	return sites
}

// A Sample is the part of a [Site] that came from one call stack.
type Sample struct {
	File, Func, Action string
	// PCs are for [runtime.CallersFrames], from the caller of database/sql outwards.
	// They are nil for time whose stacks the pool has had to forget.
	PCs   []uintptr
	Calls uint64
	Time  time.Duration
}

// Samples returns the time of [Pool.Sites] by call stack, in no order. Package
// pprofkeep makes a profile of them.
func (p *Pool) Samples() (samples []Sample) {
	for _, s := range p.pool.sites.Samples() {
		samples = append(samples, Sample{s.File, s.Func, s.Action, s.PCs, s.Calls, s.Time})
	}
	return samples
}

func (k *call) logSlow(took time.Duration) {
	p, s, name, failed := k.c.pool, k.s, k.stack.Name(), k.hasFailed
	tags, traceparent := &k.scope.tags, k.traceparent()
	p.log.Post(events.SlowQuery, func() []slog.Attr {
		attrs := []slog.Attr{
			slog.Duration("took", took.Round(time.Microsecond)), slog.Bool("failed", failed),
			slog.String("file", name.File), slog.String("func", name.Func), slog.String("action", name.Action), p.tagsAttr(tags),
		}
		if traceparent != "" {
			attrs = append(attrs, slog.String("traceparent", traceparent))
		}
		return append(attrs, session.Details(s, nil)...)
	})
}
