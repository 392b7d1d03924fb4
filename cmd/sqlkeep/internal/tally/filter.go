package tally

import (
	"bytes"
	"slices"
	"time"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

// Filter selects executions. The zero value selects all.
type Filter struct {
	// Tags gives for each key the values of which a statement must have one.
	// An absent tag has the empty value, as it has in a Group.
	Tags map[string][]string
	// TraceID is the trace ID, in lower case, that traceparent must hold.
	TraceID string
	// Since is inclusive and Until exclusive. Zero sets no bound.
	Since, Until time.Time
}

func (f *Filter) allowsTime(at time.Time) bool {
	return (f.Since.IsZero() || !at.Before(f.Since)) && (f.Until.IsZero() || at.Before(f.Until))
}

func (t *Tally) allowsTags() bool {
	for _, want := range t.wanted {
		value := t.value(want.key)
		if !slices.ContainsFunc(want.values, func(v string) bool { return v == string(value) }) {
			return false
		}
	}
	if t.filter.TraceID == "" {
		return true
	}
	return bytes.Contains(t.value(sqltext.TraceKey), []byte(t.filter.TraceID))
}

// wantedTag is an entry of Filter.Tags, in a form that is quicker to walk.
type wantedTag struct {
	key    string
	values []string
}

// value returns the last value of a key in the current statement, or nil. It is
// valid until the next call.
func (t *Tally) value(key string) []byte {
	for i := len(t.tags) - 1; i >= 0; i-- {
		if string(t.tags[i].Key) == key {
			t.scratch = t.tags[i].AppendValue(t.scratch[:0])
			return t.scratch
		}
	}
	return nil
}
