package callsite

import (
	"cmp"
	"strings"
	"unsafe"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const (
	// longestReady is the longest statement that a stack remembers.
	longestReady = 2048
	// mostReady is how many bytes all stacks remember together. Comments get only the first
	// half: with more, a text is quicker to write anew than to fetch from memory.
	mostReady = 8 << 20
)

// A Ready is the first statement that a stack has sent. Most stacks send no other,
// and belong to one route.
type Ready struct {
	Plain string
	At    sqltext.Spot
	// Commented is Plain with the stack's tags and those whose text is Context. It is
	// empty if any of them changes with every request, or there was no room.
	Context, Commented string
}

// Ready returns what the stack remembers about plain, or nil.
func (s *Stack) Ready(plain string) *Ready {
	if r := s.ready.Load(); r != nil && r.Plain == plain {
		return r
	}
	return nil
}

// Remember keeps r if it is short, and the stack's first statement or its first with a
// lasting comment.
func (t *Table) Remember(s *Stack, r Ready) {
	had, size := s.ready.Load(), t.readySize.Load()
	if size > mostReady/2 {
		r.Context, r.Commented = "", ""
	}
	if len(r.Plain) > longestReady || had != nil && (had.Commented != "" || r.Commented == "") {
		return
	}
	known := s.line.ready.Load()
	if known == nil || *known != r {
		if size > mostReady {
			return
		}
		last := cmp.Or(known, &Ready{})
		known = &Ready{t.keep(r.Plain, last.Plain), r.At, t.keep(r.Context, last.Context), t.keep(r.Commented, last.Commented)}
		s.line.ready.Store(known)
		t.readySize.Add(int64(unsafe.Sizeof(r)))
	}
	s.ready.CompareAndSwap(had, known)
}

// keep returns kept if that is the same as text, or else a copy: some libraries build
// statements in a buffer that they reuse.
func (t *Table) keep(text, kept string) string {
	if text == kept {
		return kept
	}
	t.readySize.Add(int64(len(text)))
	return strings.Clone(text)
}
