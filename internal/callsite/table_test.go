package callsite_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
)

type (
	runner   interface{ run(func()) }
	byValue  struct{ _ [3]int }
	embedder struct{ byValue }
)

func (byValue) run(f func()) { f() }

func inlined(f func()) { f() }

//go:noinline
func notInlined(f func()) { f() }

func generic[T any](_ T, f func()) { f() }

//go:noinline
func faultWithoutAFrame(p *int) int { return *p }

//go:noinline
func deep(frames int, f func()) {
	if frames == 0 {
		f()
		return
	}
	deep(frames-1, f)
}

func once(yield func(int) bool) { yield(0) }

var someRunner runner = &embedder{}

// shapes are the ways in which one function can come to call another.
var shapes = []func(func()){
	inlined, notInlined, someRunner.run, byValue{}.run,
	func(f func()) { inlined(func() { inlined(f) }) },
	func(f func()) { someRunner.run(f) },
	func(f func()) { generic(1, f) },
	func(f func()) { generic("", f) },
	func(f func()) { defer f() },
	func(f func()) { defer notInlined(f) },
	func(f func()) { deep(70, f) },
	func(f func()) { reflect.ValueOf(f).Call(nil) },
	func(f func()) { new(sync.Once).Do(f) },
	func(f func()) {
		reflect.MakeFunc(reflect.TypeOf(f), func([]reflect.Value) []reflect.Value { f(); return nil }).Interface().(func())()
	},
	func(f func()) {
		for range once {
			f()
		}
	},
	func(f func()) {
		next, stop := iter.Pull(func(func(int) bool) { f() })
		defer stop()
		next()
	},
	func(f func()) {
		var wg sync.WaitGroup
		wg.Go(f)
		wg.Wait()
	},
	func(f func()) {
		defer func() { _ = recover(); f() }()
		panic("on purpose")
	},
	func(f func()) { fault(true, f) },
	func(f func()) { fault(false, f) },
}

// fault has two lines that frame pointers cannot tell apart.
//
//go:noinline
func fault(first bool, f func()) {
	defer func() { _ = recover(); f() }()
	if first {
		faultWithoutAFrame(nil)
	}
	faultWithoutAFrame(nil)
}

// capture returns the table's answer and the runtime's, from its caller outwards.
//
//go:noinline
func capture(table *callsite.Table) (got, want []uintptr) {
	want = make([]uintptr, 1000)
	want = want[:runtime.Callers(2, want)]
	s, _ := table.Capture()
	got = s.PCs()
	return got[max(0, len(got)-len(want)):], want
}

func through(path []int, f func()) {
	if len(path) == 0 {
		f()
		return
	}
	shapes[path[0]](func() { through(path[1:], f) })
}

func TestCachedStacksEqualTheRuntimes(t *testing.T) {
	table, random := callsite.NewTable(callsite.Options{}), rand.New(rand.NewPCG(1, 1))
	for range 30_000 { // which finds most short paths again
		path := make([]int, 1+random.IntN(5))
		for i := range path {
			path[i] = random.IntN(len(shapes))
		}
		var got, want []uintptr
		through(path, func() { got, want = capture(table) })
		require.True(t, slices.Equal(want, got), "path %v", path)
	}
}

func TestKnownStackCostsNoAllocation(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	assert.Zero(t, testing.AllocsPerRun(100, func() { deep(200, func() { table.Capture() }) }))
}

func TestStackPastTheLimitKeepsItsLineAndHasNoAction(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	deep(20_000, func() {
		s, _ := table.Capture()
		assert.Contains(t, s.Name().Func, "TestStackPastTheLimit")
		assert.Empty(t, s.Name().Action)
		assert.LessOrEqual(t, len(s.PCs()), 1024)
	})
}

func nthPath(n int) []int {
	path := make([]int, 8)
	for i := range path {
		path[i] = n >> (2 * i) & 3
	}
	return path
}

func TestGoroutinesShareEachStackWhileTheTableGrows(t *testing.T) {
	const goroutines, stacks = 4, 20_000
	table := callsite.NewTable(callsite.Options{})
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for n := range stacks {
				through(nthPath(n), func() {
					s, _ := table.Capture()
					s.Record(time.Duration(n), false)
				})
			}
		})
	}
	wg.Go(func() {
		for range 20 {
			table.Samples()
		}
	})
	wg.Wait()
	times := map[time.Duration]uint64{}
	for _, s := range table.Samples() {
		times[s.Time] += s.Calls
	}
	for n := range time.Duration(stacks) {
		require.EqualValues(t, goroutines, times[goroutines*n], "stack %d", n)
	}
}

func TestForgottenStacksKeepTheirTime(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	table.LeaveRoom(1 << 20)
	const stacks = 20_000
	for n := range stacks {
		through(nthPath(n), func() {
			s, _ := table.Capture()
			s.Record(time.Second, false)
		})
	}
	var total time.Duration
	samples := table.Samples()
	for _, s := range samples {
		total += s.Time
	}
	assert.Less(t, len(samples), stacks)
	assert.Equal(t, stacks*time.Second, total)
}

func TestKnownStacksRememberNoMoreThanTheTableHolds(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	stacks := make([]*callsite.Stack, 20_000)
	for n := range stacks {
		through(nthPath(n), func() { stacks[n], _ = table.Capture() })
	}
	kept := 0
	for n, s := range stacks {
		text := fmt.Sprintf("SELECT %2000d", n)
		if table.Remember(s, callsite.Ready{Plain: text, Commented: text}); s.Ready(text) != nil {
			kept += len(text) + len(s.Ready(text).Commented)
		}
	}
	assert.Less(t, kept, 9<<20)
}

func TestPastTheRoomForCommentsAStackRemembersOnlyItsStatement(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	const plain = "SELECT 1"
	var last *callsite.Ready
	for n := range 3000 {
		var s *callsite.Stack
		through(nthPath(n), func() { s, _ = table.Capture() })
		commented := fmt.Sprintf("/*%2000d*/ %s", n, plain)
		table.Remember(s, callsite.Ready{Plain: plain, Context: "route", Commented: commented})
		last = s.Ready(plain)
		require.NotNil(t, last)
		require.Contains(t, []string{commented, ""}, last.Commented)
	}
	assert.Equal(t, &callsite.Ready{Plain: plain}, last)
}

func TestAStackThatStartsWithATraceStillRemembersAText(t *testing.T) {
	table := callsite.NewTable(callsite.Options{})
	s, _ := table.Capture()
	for _, commented := range []string{"", "/*a*/ SELECT 1", "", "/*b*/ SELECT 1"} {
		table.Remember(s, callsite.Ready{Plain: "SELECT 1", Commented: commented})
	}
	assert.Equal(t, "/*a*/ SELECT 1", s.Ready("SELECT 1").Commented)
}

func BenchmarkShapes(b *testing.B) { // also the profile for a build with PGO
	table := callsite.NewTable(callsite.Options{})
	for i := 0; b.Loop(); i++ {
		through([]int{i % 10, i % 7}, func() { table.Capture() })
	}
}
