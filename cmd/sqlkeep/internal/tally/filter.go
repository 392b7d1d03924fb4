package tally

import (
	"bytes"
	"slices"
	"time"
)

// Filter selects executions. The zero value selects all.
type Filter struct {
	// Tags gives for each key the values of which a statement must have one.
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
		value, ok := t.value(want.key)
		if !ok || !slices.ContainsFunc(want.values, func(v string) bool { return v == string(value) }) {
			return false
		}
	}
	if t.filter.TraceID == "" {
		return true
	}
	traceparent, _ := t.value("traceparent")
	return bytes.Contains(traceparent, []byte(t.filter.TraceID))
}

// wantedTag is an entry of Filter.Tags, in a form that is quicker to walk.
type wantedTag struct {
	key    string
	values []string
}

// value returns the last value of a key in the current statement. It is valid
// until the next call.
func (t *Tally) value(key string) ([]byte, bool) {
	for i := len(t.tags) - 1; i >= 0; i-- {
		if string(t.tags[i].Key) == key {
			t.scratch = t.tags[i].AppendValue(t.scratch[:0])
			return t.scratch, true
		}
	}
	return nil, false
}
