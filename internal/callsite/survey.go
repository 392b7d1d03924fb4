package callsite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"runtime"
	"slices"
	"sync"
)

// Readable reports whether this Go release's database/sql has the frames that
// this package expects. Tests may replace it.
var Readable = func() bool {
	_, ok := survey()
	return ok
}

var survey = sync.OnceValues(runSurvey)

// runSurvey drives database/sql over a driver that only looks at its stacks. It
// finds the line of the last try, and checks that every Op reads as it should.
func runSurvey() (lastTry int, ok bool) {
	s := &surveyor{table: newTable(Options{}, 0), refuse: true, rolledBack: make(chan struct{})}
	db := sql.OpenDB(s)
	defer db.Close()
	background := context.Background()
	_ = db.Ping() // fails three times
	s.table, s.seen = newTable(Options{}, s.retryLine), nil
	lastTry = s.retryLine
	_ = db.Ping()
	s.refuse = false

	_, execErr := db.Exec("")
	stmt, prepareErr := db.Prepare("")
	conn, connErr := db.Conn(background) // takes the statement's connection
	if errors.Join(execErr, prepareErr, connErr) != nil {
		return 0, false
	}
	defer conn.Close()
	_, stmtErr := stmt.Exec()
	_, onConnErr := conn.ExecContext(background, "")
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	tx, beginErr := db.BeginTx(ctx, nil)
	if errors.Join(stmtErr, onConnErr, beginErr) != nil {
		return 0, false
	}
	_, txErr := tx.Prepare("")
	cancel()
	<-s.rolledBack

	const take, connect = Retrying | Taking, Retrying | Taking | SettingUp
	want := []Op{
		connect, connect, connect | LastTry, // Ping
		connect | Direct, Retrying | Direct, Retrying | Direct | Returning, // Exec
		take, Retrying, Retrying | Returning, // Prepare
		take | Conn,
		connect | Reprepare, Retrying | Reprepare, Retrying | Returning, // Stmt.Exec
		Conn | Direct,
		take | Begin, TxPrepare, Abandon,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return lastTry, txErr == nil && len(s.seen) >= len(want) && slices.Equal(s.seen[:len(want)], want)
}

// A surveyor is a connector, and its own connection, statement and transaction.
type surveyor struct {
	table      *Table
	refuse     bool
	retryLine  int
	rolledBack chan struct{}

	mu   sync.Mutex
	seen []Op
}

func (s *surveyor) look() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, s.table.Doing())
}

func (s *surveyor) Connect(context.Context) (driver.Conn, error) {
	s.look()
	if !s.refuse {
		return s, nil
	}
	s.retryLine = callerLine(retryFunc)
	return nil, driver.ErrBadConn
}

func (s *surveyor) ResetSession(context.Context) error  { s.look(); return nil }
func (s *surveyor) IsValid() bool                       { s.look(); return true }
func (s *surveyor) Prepare(string) (driver.Stmt, error) { s.look(); return s, nil }
func (s *surveyor) Rollback() error                     { s.look(); close(s.rolledBack); return nil }

func (s *surveyor) Driver() driver.Driver                      { return nil }
func (s *surveyor) Begin() (driver.Tx, error)                  { return s, nil }
func (s *surveyor) Commit() error                              { return nil }
func (s *surveyor) Close() error                               { return nil }
func (s *surveyor) NumInput() int                              { return 0 }
func (s *surveyor) Exec([]driver.Value) (driver.Result, error) { return driver.ResultNoRows, nil }
func (s *surveyor) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

// callerLine returns the line at which database/sql's named function stands in
// the caller's stack, or 0.
func callerLine(name string) int {
	var pcs [32]uintptr
	for _, pc := range pcs[:runtime.Callers(2, pcs[:])] {
		if f := frameAt(pc); f.pkg == sqlPackage && f.name == name {
			return f.line
		}
	}
	return 0
}
