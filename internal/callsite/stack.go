package callsite

import (
	"encoding/binary"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
)

// A Stack is one path of calls into the driver. It is shared, and only its
// counters change.
type Stack struct {
	key key
	description
	// OpenStatements counts the statements prepared here and not yet closed.
	OpenStatements atomic.Int32

	line, handler *label
	site          *Site
	ready         atomic.Pointer[Ready]
	time          metrics.Tally
	path          string // PCs as varints, each less the one before
}

// A description is what a stack's frames say about the call itself.
type description struct {
	// Doing holds what the database/sql frames next to the driver are doing.
	Doing Op
	// skipsFrames means that frame pointers may have missed a frame, so that other
	// stacks have the same key.
	skipsFrames bool
}

// PCs returns the frames above database/sql's, innermost first.
func (s *Stack) PCs() (pcs []uintptr) {
	pc := uintptr(0)
	for rest := []byte(s.path); len(rest) > 0; {
		step, n := binary.Varint(rest)
		pc, rest = pc+uintptr(step), rest[n:]
		pcs = append(pcs, pc)
	}
	return pcs
}

func pathOf(pcs []uintptr) string {
	path, last := make([]byte, 0, 256), uintptr(0)
	for _, pc := range pcs {
		path, last = binary.AppendVarint(path, int64(int(pc-last))), pc
	}
	return string(path)
}

// describe reads the result of runtime.Callers.
func (t *Table) describe(pcs []uintptr) (s description, path string, name Name) {
	frames := make([]*frame, len(pcs))
	for i, pc := range pcs {
		frames[i] = frameAt(pc)
		s.skipsFrames = s.skipsFrames || frames[i].skipsFrames
	}

	// Whatever stands between the driver and database/sql is another wrapper.
	i := slices.IndexFunc(frames, func(f *frame) bool { return f.pkg == sqlPackage })
	if i < 0 || slices.Contains(opening, frames[i].name) {
		s.Doing |= SettingUp
	}
	if i < 0 || slices.ContainsFunc(frames[:i], func(f *frame) bool { return !f.ours }) {
		s.Doing |= Wrapped
	}
	i = max(i, 0)
	for ; i < len(frames) && frames[i].pkg == sqlPackage; i++ {
		s.Doing |= frames[i].op
		if frames[i].name == retryFunc && frames[i].line == t.lastTry {
			s.Doing |= LastTry
		}
	}
	if t.options.Unreadable {
		s.Doing = unreadable
	}
	path, frames = pathOf(pcs[i:]), frames[i:]

	first := slices.IndexFunc(frames, t.isApplication)
	if first >= 0 && first+1 < len(frames) && frames[first+1].generated && frames[first+1].pkg == frames[first].pkg &&
		strings.HasPrefix(frames[first].file, "db.go:") { // sqlc's helpers for prepared queries
		frames = frames[first+1:]
		first = slices.IndexFunc(frames, t.isApplication)
	}
	if first < 0 {
		return s, path, name
	}
	name = Name{File: frames[first].file, Func: frames[first].function}
	if handler := t.handler(frames[first:]); handler != nil && handler.function != name.Func {
		name.Action = handler.function
	}
	return s, path, name
}

func (t *Table) isApplication(f *frame) bool { return !f.library && !f.within(t.options.Skip) }

// String lays the frames out as a panic does.
func (s *Stack) String() string {
	var b strings.Builder
	for frames, more := runtime.CallersFrames(s.PCs()), s.path != ""; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if f.Function != goexit {
			b.WriteString(f.Function + "\n\t" + f.File + ":" + strconv.Itoa(f.Line) + "\n")
		}
	}
	return b.String()
}
