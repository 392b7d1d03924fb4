package stack

import (
	"net/url"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const module = "github.com/sqlkeep/sqlkeep"

// libraries are the packages, with all below them, that send queries for an
// application and so are never the line that a user is looking for.
var libraries = []string{
	"database/sql", "iter", "reflect", "runtime", "slices", "sync",
	module + "/internal", module + "/postgres",
	"ariga.io/atlas",
	"contrib.go.opencensus.io/integrations/ocsql",
	"entgo.io/ent",
	"github.com/DataDog/dd-trace-go", "gopkg.in/DataDog/dd-trace-go.v1",
	"github.com/Masterminds/squirrel",
	"github.com/XSAM/otelsql",
	"github.com/aarondl/sqlboiler", "github.com/volatiletech/sqlboiler",
	"github.com/doug-martin/goqu",
	"github.com/georgysavva/scany",
	"github.com/go-gorp/gorp",
	"github.com/go-jet/jet",
	"github.com/gocraft/dbr",
	"github.com/golang-migrate/migrate",
	"github.com/jinzhu/gorm", "gorm.io",
	"github.com/jmoiron/sqlx",
	"github.com/ngrok/sqlmw",
	"github.com/pressly/goose",
	"github.com/stephenafamo/bob", "github.com/stephenafamo/scan",
	"github.com/upper/db",
	"github.com/uptrace/bun", "github.com/uptrace/opentelemetry-go-extra",
	"xorm.io",
}

// A Frame is one resolved line of code.
type Frame struct {
	pc      uintptr
	op      Op
	library bool
	ours    bool

	File string         // base name and line, as in "repo.go:42"
	Func string         // as in "orders.Repo.List"
	Tags [2]sqltext.Tag // File and Func, ready for a comment
}

const (
	cacheBits = 14
	cacheWays = 4
)

// A Resolver names frames through a cache of fixed size that takes no lock.
type Resolver struct {
	skip  []string
	cache [1<<cacheBits + cacheWays]atomic.Pointer[Frame]
}

var shared Resolver

// NewResolver returns a resolver that takes the packages in skip, and all
// below them, for libraries too.
func NewResolver(skip []string) *Resolver {
	if len(skip) == 0 {
		return &shared
	}
	return &Resolver{skip: slices.Clone(skip)}
}

func homeOf(pc uintptr) uint64 {
	const golden = 0x9E3779B97F4A7C15
	return uint64(pc) * golden >> (64 - cacheBits)
}

func (r *Resolver) frame(pc uintptr) *Frame {
	home := homeOf(pc)
	slot := &r.cache[home+uint64(pc)%cacheWays] // gives way if all are taken
	for i := range uint64(cacheWays) {
		f := r.cache[home+i].Load()
		if f == nil {
			slot = &r.cache[home+i]
			break
		}
		if f.pc == pc {
			return f
		}
	}
	f := r.describe(pc)
	slot.Store(f)
	return f
}

func (r *Resolver) describe(pc uintptr) *Frame {
	rf, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	pkg, name := splitFunc(rf.Function)
	within := func(root string) bool {
		rest, ok := strings.CutPrefix(pkg, strings.TrimSuffix(root, "/"))
		return ok && (rest == "" || rest[0] == '/')
	}
	f := &Frame{
		pc:      pc,
		File:    path.Base(rf.File) + ":" + strconv.Itoa(rf.Line),
		Func:    shortName(pkg, name),
		library: slices.ContainsFunc(libraries, within) || slices.ContainsFunc(r.skip, within),
	}
	if pkg == module && !strings.HasSuffix(rf.File, "_test.go") {
		f.library, f.ours = true, true
	}
	if pkg == "database/sql" {
		f.op = opOf(name)
	}
	f.Tags = [2]sqltext.Tag{sqltext.NewTag("file", f.File), sqltext.NewTag("func", f.Func)}
	return f
}

var receiverMarks = strings.NewReplacer("(*", "", ")", "", "[...]", "")

// splitFunc splits a linker name, in which the dots of the import path's last
// element are escaped.
func splitFunc(full string) (pkg, name string) {
	dir, last := path.Split(full)
	last, name, _ = strings.Cut(last, ".")
	if plain, err := url.PathUnescape(last); err == nil {
		last = plain
	}
	return dir + last, name
}

// shortName qualifies a function by the last element of its import path that is
// no major version.
func shortName(pkg, name string) string {
	dir, last := path.Split(pkg)
	if major, ok := strings.CutPrefix(last, "v"); ok && dir != "" {
		if n, err := strconv.Atoi(major); err == nil && n > 1 {
			last = path.Base(dir)
		}
	}
	return last + "." + receiverMarks.Replace(name)
}

// Format lays out frames as a panic does.
func Format(pcs []uintptr) string {
	var b strings.Builder
	for frames, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.Function != "runtime.goexit" {
			b.WriteString(f.Function + "\n\t" + f.File + ":" + strconv.Itoa(f.Line) + "\n")
		}
	}
	return b.String()
}
