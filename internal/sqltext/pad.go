package sqltext

import "unsafe"

// padSize is how much a Pad allocates at a time, and so the most that one statement
// can keep from being freed. Go's allocator fetches seven of this size at once, and
// only two of 4 or 8 KiB.
const padSize = 6912

// A Pad spares statements that are sent only once an allocation each. No byte of a
// statement is written twice, so a driver may keep what it is given.
type Pad struct {
	sheet []byte
	used  int

	// These are for traceTag, and no statement refers to them.
	trace     Tag
	tracePair [len("traceparent='',") + usualTrace]byte
}

const usualTrace = 55

// traceTag returns the traceparent tag, which is good until the next call.
func (p *Pad) traceTag(value string) *Tag {
	if p == nil || len(value) > usualTrace || !needsNoEncoding(value) {
		return NewTag(traceparentKey, value)
	}
	p.trace = *emptyTraceparent
	p.trace.Value, p.trace.pair = value, view(appendTrace(p.tracePair[:0], value))
	return &p.trace
}

// room returns an empty slice to append up to n bytes to, which is one of its own if p is
// nil. It returns nil if n is so large that clearing the memory first would cost.
func (p *Pad) room(n int) []byte {
	switch {
	case n > padSize/2:
		return nil
	case p == nil:
		return make([]byte, 0, n)
	case len(p.sheet)-p.used < n:
		p.sheet, p.used = make([]byte, padSize), 0
	}
	return p.sheet[p.used:p.used]
}

// keep returns what was appended to the last room.
func (p *Pad) keep(b []byte) string {
	if p != nil {
		p.used += len(b)
	}
	return view(b)
}

// view is string(b) without the copy.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
