// Package tally groups executions by their tags and ranks the groups.
package tally

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch/mapping"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/dblog"
	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

// ErrTooManyGroups is wrapped by Add when the groups outgrow their Limits.
var ErrTooManyGroups = errors.New("too many groups")

const (
	maxPlacedBytes = 512 << 10
	placedOverhead = 48
)

// Limits bounds the number of groups, and the memory that they hold together.
type Limits struct{ Groups, Bytes int }

// Tally accumulates executions.
type Tally struct {
	by      []string
	filter  Filter
	wanted  []wantedTag
	limits  Limits
	buckets mapping.IndexMapping

	groups  map[string]*Group
	bytes   int
	sampler keySampler

	// placed remembers the outcome for comments already seen, as decoding them
	// would take a third of the time.
	placed      map[string]*Group
	placedBytes int
	// readsTrace is set if the grouping or the filter tells traces apart.
	readsTrace bool

	// These describe the current statement, and are reused for the next.
	comments     sqltext.Comments
	tags         []sqltext.Tag
	key, scratch []byte
}

// New returns a Tally that groups by the values of the keys in by.
func New(by []string, filter Filter, limits Limits) (*Tally, error) {
	buckets, err := mapping.NewCubicallyInterpolatedMapping(accuracy)
	if err != nil {
		return nil, err
	}
	t := &Tally{
		by: by, filter: filter, limits: limits, buckets: buckets,
		groups: map[string]*Group{}, placed: map[string]*Group{},
		readsTrace: filter.TraceID != "" || filter.Tags[sqltext.TraceKey] != nil || slices.Contains(by, sqltext.TraceKey),
	}
	for key, values := range filter.Tags {
		t.wanted = append(t.wanted, wantedTag{key, values})
	}
	return t, nil
}

// Add counts e in its group, unless the filter rejects it.
func (t *Tally) Add(e *dblog.Execution) error {
	if !t.filter.allowsTime(e.At) {
		return nil
	}
	g, err := t.place(&e.Statement)
	if g == nil {
		return err
	}
	if err := g.add(e); err != nil {
		return err
	}
	size := g.estimateSize()
	t.bytes += size - g.size
	g.size = size
	if t.bytes > t.limits.Bytes {
		return fmt.Errorf("%w: %d of them fill %d MiB", ErrTooManyGroups, len(t.groups), t.limits.Bytes>>20)
	}
	return nil
}

// place returns the group of a statement, or nil if the filter rejects its tags.
func (t *Tally) place(s *sqltext.Statement) (g *Group, err error) {
	t.comments = s.TagComments(t.comments)
	if !t.readsTrace {
		t.comments.ClearTrace()
	}
	if g, ok := t.placed[string(t.comments)]; ok {
		return g, nil
	}
	t.tags = t.comments.AppendTags(t.tags[:0])
	t.sampler.observe(t.tags)
	if t.allowsTags() {
		if g, err = t.group(); err != nil {
			return nil, err
		}
	}
	// Nothing is evicted: the comments that recur come early, and those with a
	// request's tags would only push them out.
	if t.placedBytes < maxPlacedBytes {
		t.placed[string(t.comments)] = g
		t.placedBytes += len(t.comments) + placedOverhead
	}
	return g, nil
}

// group returns the group of the current statement.
func (t *Tally) group() (*Group, error) {
	t.key = t.key[:0]
	for _, key := range t.by {
		value := t.value(key)
		// A length, unlike a separator, cannot be forged by a value.
		t.key = append(binary.AppendUvarint(t.key, uint64(len(value))), value...)
	}
	if g := t.groups[string(t.key)]; g != nil {
		return g, nil
	}
	if len(t.groups) == t.limits.Groups {
		return nil, fmt.Errorf("%w: more than %d", ErrTooManyGroups, t.limits.Groups)
	}
	g := newGroup(t.buckets)
	for _, key := range t.by {
		g.Values = append(g.Values, string(t.value(key)))
	}
	g.keySize = len(t.key)
	t.groups[string(t.key)] = g
	return g, nil
}

// Report is the outcome of a Tally.
type Report struct {
	// By holds the keys that each group's Values belong to.
	By []string
	// Groups is ranked by total time, greatest first.
	Groups []*Group
	// Count and Total cover all groups.
	Count int64
	Total Millis
	// Keys is a sorted sample of the tag keys in the logs.
	Keys []string
}

// Report ranks the groups.
func (t *Tally) Report() Report {
	r := Report{By: t.by, Keys: slices.Sorted(slices.Values(t.sampler.keys))}
	r.Groups = slices.SortedFunc(maps.Values(t.groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.micros, a.micros), cmp.Compare(b.Count, a.Count), slices.Compare(a.Values, b.Values))
	})
	var micros float64
	for _, g := range r.Groups {
		r.Count += g.Count
		micros += g.micros
	}
	r.Total = millis(micros)
	return r
}

// Share returns the part of the report's time that g took, from 0 to 1.
func (r Report) Share(g *Group) float64 {
	if r.Total == 0 {
		return 0
	}
	return float64(g.Total() / r.Total)
}
