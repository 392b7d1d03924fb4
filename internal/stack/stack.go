// Package stack reads the call stack above a driver: which line of the
// application is calling, and what database/sql is doing on its behalf.
package stack

import "runtime"

const (
	// maxDepth bounds the search for the application beneath deep libraries.
	maxDepth = 96
	// startDepth covers database/sql's own frames and five of the application.
	startDepth = 12
	window     = 64
)

// A Trace is a reusable buffer for one captured stack.
type Trace struct {
	// Caller is the first frame of the application, or nil if there is none.
	Caller *Frame
	// Doing holds what the database/sql frames beneath Caller are doing.
	Doing Op

	first, n int // pcs[first:n] starts above database/sql
	depth    int // frames to unwind next time
	deepest  int // frames needed in this window
	captures uint
	pcs      [maxDepth]uintptr
}

// Buffer returns the slice for runtime.Callers to fill before Resolve. The
// driver's entry point makes that call itself, because each frame between it
// and runtime.Callers would cost as much as one of the application's.
func (t *Trace) Buffer() []uintptr {
	if t.depth == 0 {
		t.depth = startDepth
	}
	return t.pcs[:t.depth]
}

// Resolve reads the n frames in t's buffer, and unwinds again if they end
// before want frames of the application; for a Brief operation, before one.
//
// Unwinding is most of what a query costs us, so the buffer follows the deepest
// of the recent stacks: it grows at once and shrinks after a whole window.
func (r *Resolver) Resolve(t *Trace, n, want int) {
	needed := r.scan(t, n, want, 0)
	if needed == 0 && n == t.depth {
		n = runtime.Callers(2, t.pcs[:])
		needed = r.scan(t, n, want, 0)
	}
	if needed == 0 {
		needed = min(n+1, maxDepth) // one more shows that the stack has ended
	}
	t.depth, t.deepest = max(t.depth, needed), max(t.deepest, needed)
	if t.captures++; t.captures%window == 0 {
		t.depth, t.deepest = t.deepest, 0
	}
}

// Capture records the calling goroutine's stack in t.
func (r *Resolver) Capture(t *Trace, want int) {
	r.Resolve(t, runtime.Callers(2, t.Buffer()), want)
}

// A Head is the top of a stack, captured before database/sql has added the
// frames that make up half of a Trace.
type Head struct {
	doing Op
	n     uint8
	pcs   [6]uintptr
}

// Buffer returns the slice for runtime.Callers to fill before Set.
func (h *Head) Buffer() []uintptr { return h.pcs[:] }

// Set records that Buffer has n frames, from which database/sql is called to do
// the given things.
func (h *Head) Set(n int, doing Op) { h.n, h.doing = uint8(n), inSQL|Taking|doing }

// Adopt makes t from h, and reports whether h reaches far enough for that.
func (r *Resolver) Adopt(t *Trace, h *Head, want int) bool {
	n := copy(t.pcs[:], h.pcs[:h.n])
	return n > 0 && (r.scan(t, n, want, h.doing) > 0 || n < len(h.pcs))
}

// scan returns how many frames it takes to include want of the application's,
// or 0 if the n at hand are too few.
func (r *Resolver) scan(t *Trace, n, want int, doing Op) int {
	t.Caller, t.Doing, t.first, t.n = nil, doing, 0, n
	found := 0
	for i, pc := range t.pcs[:n] {
		f := r.cache[homeOf(pc)].Load()
		if f == nil || f.pc != pc {
			f = r.frame(pc)
		}
		switch {
		case t.Caller == nil && f.op != 0:
			t.Doing, t.first = t.Doing|f.op, i+1
		case t.Caller == nil && f.ours && t.first == i:
			t.first++
		case f.library || t.Doing == 0:
			// What stands between the driver and database/sql is another
			// wrapper, whatever its name.
		default:
			if t.Caller == nil {
				t.Caller = f
			}
			if found++; found == want || t.Doing&Brief != 0 {
				return i + 1
			}
		}
	}
	return 0
}

// PCs returns the captured frames above database/sql. The next capture
// overwrites them.
func (t *Trace) PCs() []uintptr { return t.pcs[t.first:t.n] }

// Clear forgets the last capture.
func (t *Trace) Clear() { t.Caller, t.Doing, t.first, t.n = nil, 0, 0, 0 }
