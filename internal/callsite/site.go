package callsite

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
)

// maxSites is how many sites have statistics of their own.
const maxSites = 10_000

// A Name identifies a site, in the form of its tags. It is empty for a stack with
// no frame of the application.
type Name struct {
	File   string // base name and line, as in "repo.go:42"
	Func   string // as in "orders.Repo.List"
	Action string // the handler, unless that is Func
}

// String returns the file and the function.
func (n Name) String() string { return strings.TrimSpace(n.File + " " + n.Func) }

// A Site is the statistics of one Name.
type Site struct {
	Name
	Errors atomic.Uint64
	Time   metrics.SharedHistogram
}

// siteOf returns where name is counted. It needs t.mu.
func (t *Table) siteOf(name Name) *Site {
	if t.sites[name] == nil && len(t.sites) >= maxSites {
		name = Name{Func: "other"}
	}
	if t.sites[name] == nil {
		t.sites[name] = &Site{Name: name}
	}
	return t.sites[name]
}

// Record counts one call. took must not be negative.
func (s *Stack) Record(took time.Duration, failed bool) {
	s.site.Time.Bucket(took).Add(took)
	s.time.Add(took)
	if failed {
		s.site.Errors.Add(1)
	}
}

// Sites returns every site seen, in no order.
func (t *Table) Sites() []*Site {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.sites))
}

// A Sample is the time spent under one stack.
type Sample struct {
	Name
	PCs   []uintptr // nil for the part of a site whose stacks were forgotten
	Calls uint64
	Time  time.Duration
}

// Samples returns all the time of all sites, by stack.
func (t *Table) Samples() (samples []Sample) {
	// The sites are read first, so that calls in between leave no false remainder.
	rest := map[*Site]Sample{}
	for _, site := range t.Sites() {
		total := Sample{Name: site.Name}
		for _, b := range site.Time.Load() {
			total.Calls, total.Time = total.Calls+b.Count, total.Time+b.Sum
		}
		rest[site] = total
	}
	x := t.index.Load()
	for i := range x.count.Load() {
		s := x.stack(i)
		total := s.time.Load()
		if total.Count == 0 {
			continue
		}
		sample, r := Sample{s.site.Name, s.PCs(), total.Count, total.Sum}, rest[s.site]
		r.Calls, r.Time = r.Calls-min(r.Calls, sample.Calls), r.Time-min(r.Time, sample.Time)
		samples, rest[s.site] = append(samples, sample), r
	}
	for _, r := range rest {
		if r.Calls > 0 {
			samples = append(samples, r)
		}
	}
	return samples
}
