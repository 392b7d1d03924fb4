package stack

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
)

// An Op is a set of things that database/sql is doing. It tells a driver none
// of them, but its frames do.
type Op uint16

// The operations that a driver needs to tell apart.
const (
	inSQL     Op = 1 << iota
	Taking       // getting a connection for a caller, as opposed to opening one in the background
	Conn         // making or using a sql.Conn
	Begin        // starting a transaction
	Direct       // running a statement that the application did not prepare
	Brief        // done with the connection when the call returns
	Reprepare    // preparing an existing sql.Stmt on one more connection
	Abandon      // rolling back a transaction whose context has ended
	TxPrepare    // preparing a statement that ends with its transaction
)

const (
	takeFunc  = "database/sql.(*DB).conn"
	retryFunc = "database/sql.(*DB).retry"
	rawFunc   = "database/sql.(*Conn).Raw"
)

var ops = map[string]Op{
	"(*DB).conn":           Taking,
	"(*DB).Conn":           Conn,
	"(*DB).BeginTx":        Begin,
	"(*DB).ExecContext":    Direct | Brief,
	"(*Stmt).ExecContext":  Brief,
	"(*DB).QueryContext":   Direct,
	"(*DB).execDC":         Direct,
	"(*DB).queryDC":        Direct,
	"(*Stmt).connStmt":     Reprepare,
	"(*Tx).awaitDone":      Abandon,
	"(*Tx).StmtContext":    Reprepare,
	"(*Tx).PrepareContext": TxPrepare,
}

func opOf(name string) Op {
	if strings.HasPrefix(name, "(*Conn).") {
		return inSQL | Conn
	}
	return inSQL | ops[name]
}

// A Step is a point on database/sql's way to a connection.
type Step uint8

// The points at which database/sql consults the caller's context.
const (
	Elsewhere Step = iota
	Starting       // about to look for a free connection
	Queueing       // found none, and blocks
)

// StepAt tells where pc, the caller of a context's Done or Err, stands.
func StepAt(pc uintptr) Step {
	switch {
	case pc == landmarks().start:
		return Starting
	case shared.frame(pc).op&Taking != 0:
		return Queueing
	}
	return Elsewhere
}

// OnLastTry reports whether database/sql would pass driver.ErrBadConn on to
// the application instead of trying another connection.
func OnLastTry() bool {
	line := retryLine()
	return line != 0 && line == landmarks().lastTry
}

func retryLine() int {
	var pcs [maxDepth]uintptr
	return lineIn(pcs[:runtime.Callers(2, pcs[:])], retryFunc)
}

// AnyInRaw reports whether some goroutine is inside sql.Conn.Raw. It reads
// every goroutine's stack, so it is for rare occasions.
func AnyInRaw() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder does not fail
	return strings.Contains(stacks.String(), rawFunc+"+")
}

// lineIn returns the line at which the named function stands in pcs, or 0.
func lineIn(pcs []uintptr, function string) int {
	for frames, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.Function == function {
			return f.Line
		}
	}
	return 0
}

// landmarks finds two places in this Go release's database/sql by watching it
// give up on a connector that never connects.
var landmarks = sync.OnceValue(func() *surveyor {
	s := &surveyor{Context: context.Background()}
	db := sql.OpenDB(s)
	defer db.Close()
	_ = db.PingContext(s) // always driver.ErrBadConn
	return s
})

type surveyor struct {
	context.Context
	start   uintptr // the first look at the context
	lastTry int     // the line of the final attempt
}

func (s *surveyor) Done() <-chan struct{} {
	var pc [1]uintptr
	if runtime.Callers(2, pc[:]); s.start == 0 && lineIn(pc[:], takeFunc) != 0 {
		s.start = pc[0]
	}
	return nil
}

func (s *surveyor) Connect(context.Context) (driver.Conn, error) {
	s.lastTry = retryLine()
	return nil, driver.ErrBadConn
}

func (s *surveyor) Driver() driver.Driver { return nil }
