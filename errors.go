package sqlkeep

import "errors"

var (
	// ErrConnLost means that the connection ended after a statement or commit
	// may have reached the server: it may or may not have taken effect. Unlike
	// driver.ErrBadConn, database/sql does not retry it.
	ErrConnLost = errors.New("sqlkeep: connection lost, so the statement may or may not have taken effect")

	// ErrAcquireTimeout means that no connection could be had within
	// Limits.AcquireTimeout. Nothing was sent.
	ErrAcquireTimeout = errors.New("sqlkeep: timed out waiting for a connection")

	// ErrReclaimed means that Config.ReclaimLeaks ended the session, and so the
	// server rolled back its transaction. Nothing was sent.
	ErrReclaimed = errors.New("sqlkeep: connection was reclaimed as a leak")
)
