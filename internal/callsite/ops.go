package callsite

import "strings"

// An Op is a set of things that database/sql is doing. It tells a driver none of
// them, but its frames do.
type Op uint16

// The operations that a driver needs to tell apart.
const (
	Taking    Op = 1 << iota // getting a connection for a caller, and not in the background
	Retrying                 // making one of the tries that follow each other on driver.ErrBadConn
	LastTry                  // about to pass driver.ErrBadConn on to the application
	Returning                // putting a connection back
	Conn                     // making or using a sql.Conn
	Begin                    // starting a transaction
	Direct                   // running a statement that the application did not prepare
	Reprepare                // preparing an existing sql.Stmt on one more connection
	TxPrepare                // preparing a statement that ends with its transaction
	Abandon                  // rolling back a transaction whose context has ended
	SettingUp                // only opening a connection, or nothing: any call is a wrapper's own
	Wrapped                  // another wrapper stands between it and the driver
	Unknown                  // the frames cannot be read

	// unreadable has the assumptions that are safe whatever is really going on.
	unreadable = Unknown | Conn | LastTry | Returning
)

const retryFunc = "(*DB).retry"

var ops = map[string]Op{
	retryFunc:              Retrying,
	"(*DB).conn":           Taking,
	"(*DB).putConn":        Returning,
	"(*DB).Conn":           Conn,
	"(*DB).BeginTx":        Begin,
	"(*DB).ExecContext":    Direct,
	"(*DB).QueryContext":   Direct,
	"(*DB).execDC":         Direct,
	"(*DB).queryDC":        Direct,
	"(*Stmt).connStmt":     Reprepare,
	"(*Tx).StmtContext":    Reprepare,
	"(*Tx).PrepareContext": TxPrepare,
	"(*Tx).awaitDone":      Abandon,
}

var opening = []string{"(*DB).conn", "(*DB).openNewConnection"}

func opOf(name string) Op {
	if strings.HasPrefix(name, "(*Conn).") {
		return Conn
	}
	return ops[name]
}

// Has reports whether o includes any of others.
func (o Op) Has(others Op) bool { return o&others != 0 }

// Ownerless reports whether a wrapper is setting a connection up, with no caller of
// database/sql in the stack.
func (o Op) Ownerless() bool { return o&(SettingUp|Taking) == SettingUp }
