// Package dialect holds what sqlkeep knows about particular drivers and their
// servers, one file for each. It imports none of them.
package dialect

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// A Dialect answers for one connection. Its methods are for whoever has the
// connection, unless they say otherwise.
type Dialect interface {
	Link
	Cache
	// Traits never change.
	Traits() Traits

	// Closed reports whether the driver has given the connection up.
	Closed() bool
	// InTransaction and ManualCommit give the status that the server last reported.
	InTransaction() bool
	ManualCommit() bool
	// HidesStatus reports whether InTransaction may be wrong, until the next answer,
	// after query has failed.
	HidesStatus(query string) bool
	// SessionID returns the server's own id for the session, or 0. Any goroutine
	// may call it.
	SessionID() int64
	// Identify asks the server for that id, where Traits.AsksForID. again means that
	// a later answer will tell more.
	Identify(context.Context) (again bool, err error)

	// PingsOnReset reports whether the driver's ResetSession would ping now.
	PingsOnReset() bool
	// Pinged tells the driver that it need not.
	Pinged()

	// RefusedAsReadOnly reports whether err says that writing is not allowed.
	RefusedAsReadOnly(err error) bool
	// Role asks the server what keeps the session from writing.
	Role(context.Context) (Role, error)
	// Stop ends query, which this closed connection had been running for a while,
	// through another one, where Traits.RunsOn. Any goroutine may call it.
	Stop(ctx context.Context, query string, since time.Time, through Dialect) error

	// Release is the last call before the driver's Close.
	Release(fit bool)
}

// A Link is the network beneath a connection. Any goroutine may call its methods,
// except for Peek.
type Link interface {
	// Peek looks at the socket without reading from it or blocking.
	Peek() State
	// Interrupt frees a blocked call, at the cost of the session. A request to
	// cancel the call still reaches the server.
	Interrupt()
	// Sever closes the socket.
	Sever()
	// Unacknowledged returns how long the server's host has not answered although
	// it was asked, or 0. From the first call on, it is asked every few seconds.
	Unacknowledged() time.Duration
	// Unused waits until nothing reads from the socket, and returns the time since
	// it was last used, or a very long one if that is unknown.
	Unused() time.Duration
}

// A Cache is a driver's cache of statements by their text, which sees every
// variant of our comment as another statement.
type Cache interface {
	// Route returns the arguments with which to send s. It reports false if there is
	// no safe way to send its comment in one round trip, and so never for a bare text.
	Route(s Statement) ([]driver.NamedValue, bool)
	// Sent follows the driver's call. It fails if that has given rows which cannot be
	// trusted.
	Sent(hasRows bool) error
	// Failed follows any error of the statement that was last routed.
	Failed(err error)
}

// A Statement is about to be sent without a prepare.
type Statement struct {
	Plain, Commented string
	Args             []driver.NamedValue
	Exec, PerRequest bool
}

// Traits describes a connection. The zero value fits an unknown driver.
type Traits struct {
	Syntax sqltext.Syntax
	// HasLink means that the Link methods work.
	HasLink bool
	// Embedded engines have no network, and a connection may be the database.
	Embedded bool
	// Mock drivers count pings against a test's expectations.
	Mock bool
	// HasInnerWrapper means that another sqlkeep, beneath, guards the connection.
	HasInnerWrapper bool
	// Pooled means that Close only hands the session back to a pgxpool.
	Pooled bool
	// RetriesUnsafely means that driver.ErrBadConn can follow a statement that
	// reached the server.
	RetriesUnsafely bool
	// RunsOn means that the server goes on with a statement whose client has gone.
	RunsOn bool
	// AsksForID means that the session's id costs a round trip.
	AsksForID bool
	// PeeksOnReset means that the driver's ResetSession looks at the socket, and does no more.
	PeeksOnReset bool
	// ResetClearsState means that the driver's ResetSession may undo OnConnect.
	ResetClearsState bool
	// ResetMayBlock means that it may talk to the server, over a link that we can cut.
	ResetMayBlock bool
	// PreparesArgs means that a statement with unnamed arguments always gets driver.ErrSkip.
	PreparesArgs bool
	// CachesText means that the Cache methods have work to do.
	CachesText bool
	// Grace is how long the application lets the driver go on after a context ends.
	Grace time.Duration
	// Lost says what sqlkeep cannot do on this connection.
	Lost []string
}

// State is what a look at an idle socket shows.
type State uint8

// The results of Link.Peek.
const (
	Unseen  State = iota // the socket cannot be peeked
	Quiet                // nothing has arrived, which says nothing about a silent network
	Pending              // a notification, or the server's last words
	Dead
)

// A Role tells whether a session can write.
type Role uint8

// The results of Dialect.Role.
const (
	Writable        Role = iota
	ReadOnlySession      // by its own setting, whatever the server is
	ReadOnlyServer
)
