// Package callsite reads the call stack above a driver: which line and handler of
// the application are calling, and what database/sql is doing for them. It also
// keeps the time spent for each.
package callsite

import (
	"hash/maphash"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const (
	// maxFrames is the depth beyond which a stack is cut off.
	maxFrames = 1024
	// maxWalk leaves room for wrappers, whose frames runtime.Callers leaves out.
	maxWalk = 2 * maxFrames
	// maxBytes is the size past which a Table forgets its stacks and starts again.
	maxBytes = 64 << 20
)

// Options are a Table's settings.
type Options struct {
	// Skip lists packages that count as libraries, with all below them.
	Skip []string
	// Tags go into every site's comment.
	Tags sqltext.Tags
	// OmitCaller keeps the site itself out of its comment.
	OmitCaller bool
	// Unreadable makes the table trust neither frame pointers nor its reading of
	// database/sql's frames.
	Unreadable bool
}

// A Table is one pool's cache of stacks and its statistics by site. Finding a
// known stack takes no lock and allocates nothing.
type Table struct {
	options  Options
	lastTry  int // the line of database/sql's last try
	index    atomic.Pointer[index]
	prepares prepares

	readySize atomic.Int64 // of what the stacks remember, in bytes

	mu              sync.Mutex // guards writes to index, and these:
	size            int        // of the stacks themselves
	sites           map[Name]*Site
	lines, handlers map[Name]*label
}

// NewTable returns an empty table.
func NewTable(o Options) *Table {
	line, _ := survey()
	return newTable(o, line)
}

func newTable(o Options, lastTry int) *Table {
	t := &Table{options: o, lastTry: lastTry, sites: map[Name]*Site{}, lines: map[Name]*label{}, handlers: map[Name]*label{}}
	t.index.Store(newIndex(1))
	return t
}

// Capture returns the caller's stack, and a number that tells its goroutine from the
// others alive, or 0.
//
// Return addresses found by frame pointers serve only as a key. What a key means
// comes from runtime.Callers, when it is first seen.
//
//go:noinline
func (t *Table) Capture() (s *Stack, goroutine uintptr) {
	if !canWalk || t.options.Unreadable {
		return t.unwind(), 0
	}
	a, b, astray, goroutine := walk(maxWalk)
	if astray == 0 { // or else the chain leads off the stack, as into C
		if s = t.lookUp(key{a, b}); !s.skipsFrames {
			return s, goroutine
		}
	}
	return t.unwind(), goroutine
}

// Doing returns what database/sql is doing in the caller's stack.
func (t *Table) Doing() Op {
	s, _ := t.Capture()
	return s.Doing
}

var (
	seed, otherSeed = maphash.MakeSeed(), maphash.MakeSeed()

	buffers = sync.Pool{New: func() any { return new([maxWalk]uintptr) }}
)

// unwind is Capture without frame pointers.
func (t *Table) unwind() *Stack {
	pcs := buffers.Get().(*[maxWalk]uintptr)
	defer buffers.Put(pcs)
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(pcs)), runtime.Callers(1, pcs[:])*int(unsafe.Sizeof(pcs[0])))
	return t.lookUp(key{maphash.Bytes(seed, bytes), maphash.Bytes(otherSeed, bytes)})
}

func (t *Table) lookUp(k key) *Stack {
	if s, _ := t.index.Load().find(k); s != nil {
		return s
	}
	return t.add(k)
}

// add describes the caller's stack, and keeps it under k.
func (t *Table) add(k key) *Stack {
	pcs := buffers.Get().(*[maxWalk]uintptr)
	defer buffers.Put(pcs)
	described, path, name := t.describe(pcs[:runtime.Callers(2, pcs[:maxFrames])])

	t.mu.Lock()
	defer t.mu.Unlock()
	x := t.index.Load()
	if known, _ := x.find(k); known != nil {
		return known
	}
	if t.size > maxBytes {
		x, t.size = newIndex(1), 0
		t.readySize.Store(0)
		for _, line := range t.lines {
			line.ready.Store(nil)
		}
	}
	x = x.withRoom()
	s := x.next()
	s.key, s.description, s.path, s.site = k, described, path, t.siteOf(name)
	s.line, s.handler = t.labelsOf(name)
	t.size += int(unsafe.Sizeof(*s)+4*unsafe.Sizeof(x.slots[0])) + len(s.path) // with its share of the slots
	x.link()
	t.index.Store(x)
	return s
}
