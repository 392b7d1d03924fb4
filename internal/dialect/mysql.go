package dialect

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/private"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// A Refusal is an error of Dialect.Stop that another try would meet too.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const (
	errProxyIDs Refusal = "a proxy shares the server's sessions between clients, or gives them ids of its own"
	errUnproven Refusal = "its session shows another text, as in a procedure, and behind a proxy that may be another client's"
	errTooEarly Refusal = "its server had only just started, and cannot be told from one that has restarted since"
	errDenied   Refusal = "the server does not let this user find and kill it"
)

// ErrOtherServer means that another connection might reach the right server.
var ErrOtherServer = errors.New("new connections lead to another server, or it has restarted")

type mysql struct {
	socket
	own       adapt.Conn
	validator driver.Validator
	status    *uint16
	shared    bool // a proxy is known to run many clients on one session
	identity  atomic.Pointer[mysqlIdentity]
	path      mysqlPath // once this connection has been asked to stop another
}

type mysqlIdentity struct {
	id     int64
	server string // the value of serverMark, or "" in the first second
}

// A mysqlPath is what lies between a connection and its server.
type mysqlPath uint8

const (
	unexplored mysqlPath = iota
	direct               // nothing
	relayed              // something that may or may not share sessions between clients
	translated           // a proxy with ids of its own
)

// serverMark differs between servers, and between two runs of one. The middle bits
// of UUID_SHORT are the second in which it started, and the end of a UUID has its
// network address.
const serverMark = "HEX(CONCAT_WS(':', @@hostname, @@port, @@server_id, UUID_SHORT() >> 24, SUBSTRING(UUID(), 20)))"

// inFirstSecond is 1 while a restart could still give the server the same mark.
const inFirstSecond = "UNIX_TIMESTAMP() = (UUID_SHORT() >> 24 & 4294967295)"

func newMySQL(conn driver.Conn, own adapt.Conn) Dialect {
	v := reflect.ValueOf(conn)
	d := &mysql{own: own, status: private.Pointer[uint16](v, "status")}
	d.Facts = Traits{Syntax: sqltext.MySQL, RunsOn: true, AsksForID: true}
	d.validator, _ = conn.(driver.Validator)
	link, _ := private.Get[net.Conn](v, "netConn")
	d.attach(link)
	d.Facts.PeeksOnReset = peeksOnReset(v, link)
	interpolates, known := private.Get[bool](v, "cfg", "InterpolateParams")
	d.Facts.PreparesArgs = known && !interpolates
	if d.status == nil {
		d.Facts.moved("transaction checks")
	}
	address, _ := private.Get[string](v, "cfg", "Addr")
	d.shared = strings.Contains(address, ".proxy-") && strings.Contains(address, ".rds.")
	return d
}

// peeksOnReset is false before v1.8, where ResetSession only set a flag for the next write.
func peeksOnReset(conn reflect.Value, link net.Conn) bool {
	if beneathTLS, _ := private.Get[net.Conn](conn, "rawConn"); beneathTLS != nil {
		link = beneathTLS
	}
	_, isSocket := link.(syscall.Conn)
	checks, _ := private.Get[bool](conn, "cfg", "CheckConnLiveness")
	return isSocket && checks && !private.Field(conn, "reset").IsValid()
}

func (d *mysql) Closed() bool { return d.validator != nil && !d.validator.IsValid() }

// The server's status flags.
const (
	inTransaction = 1
	autocommit    = 2
)

func (d *mysql) InTransaction() bool { return d.status != nil && *d.status&inTransaction != 0 }
func (d *mysql) ManualCommit() bool  { return d.status != nil && *d.status&autocommit == 0 }

// HidesStatus is true where the failure may have ended or begun a transaction,
// since an error packet has no status. A procedure or a compound statement can begin one.
func (d *mysql) HidesStatus(query string) bool {
	switch sqltext.Verb(query, sqltext.MySQL) {
	case "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE":
		return d.InTransaction()
	}
	return query != "" || d.InTransaction()
}

func (d *mysql) SessionID() int64 {
	if identity := d.identity.Load(); identity != nil {
		return identity.id
	}
	return 0
}

// Identify fails only with the connection. A server that merely speaks the
// protocol may not know these functions, and its sessions stay unknown.
func (d *mysql) Identify(ctx context.Context) (again bool, err error) {
	row, err := d.own.AskRow(ctx, "SELECT CONNECTION_ID() + 0, IF("+inFirstSecond+", '', "+serverMark+") LIMIT 1", 2)
	if err != nil {
		if d.Closed() {
			return false, err
		}
		return false, nil
	}
	id, idErr := strconv.ParseInt(row[0], 10, 64)
	if _, markErr := hex.DecodeString(row[1]); idErr != nil || markErr != nil {
		return false, nil
	}
	d.identity.Store(&mysqlIdentity{id, row[1]})
	return row[1] == "", nil
}

func (*mysql) RefusedAsReadOnly(err error) bool {
	number := mysqlNumber(err)
	return number == 1290 || number == 1792 || number == 1836
}

func (d *mysql) Role(ctx context.Context) (Role, error) {
	// MariaDB and MySQL, and their releases, name the session's setting differently.
	rows, err := d.own.Ask(ctx,
		"SHOW VARIABLES WHERE Variable_name IN ('read_only', 'innodb_read_only', 'tx_read_only', 'transaction_read_only')")
	role := Writable
	for _, row := range rows {
		switch {
		case len(row) != 2 || row[1] == "OFF":
		case strings.HasPrefix(row[0], "t"):
			return ReadOnlySession, nil
		default:
			role = ReadOnlyServer
		}
	}
	return role, err
}

// Stop kills only with proof that the id still means this session: the other
// connection is to the same run of the same server, no proxy translates ids, and
// either no proxy is in between or the session runs this very statement.
func (d *mysql) Stop(ctx context.Context, query string, since time.Time, through Dialect) error {
	other, ok := through.(*mysql)
	if !ok || d.shared {
		return errProxyIDs
	}
	victim, killer := d.identity.Load(), other.identity.Load()
	switch {
	case victim == nil || killer == nil:
		return errDenied
	case victim.server == "":
		return errTooEarly
	case victim.server != killer.server:
		return ErrOtherServer
	}
	err := other.explore(ctx)
	switch {
	case err != nil:
		return refusal(err)
	case other.path == translated:
		return errProxyIDs
	case other.path == relayed:
		rows, err := other.own.Ask(ctx, fmt.Sprintf(
			"SELECT TIME, LEFT(INFO, 1000) FROM information_schema.PROCESSLIST WHERE ID = %d AND INFO IS NOT NULL LIMIT 1", victim.id))
		if err != nil || len(rows) == 0 {
			return refusal(err)
		}
		// The statement may have spent part of its time on the way.
		if seconds, _ := strconv.Atoi(rows[0][0]); time.Duration(seconds+2)*time.Second < time.Since(since) || !sameStatement(rows[0][1], query) {
			return errUnproven
		}
	}
	// The condition holds the kill to the session that has just answered.
	err = other.own.Run(ctx, fmt.Sprintf("KILL QUERY IF(CONNECTION_ID() = %d AND %s = '%s', %d, 0)", killer.id, serverMark, killer.server, victim.id))
	const noSuchSession = 1094
	if mysqlNumber(err) == noSuchSession {
		return nil
	}
	return refusal(err)
}

func (d *mysql) explore(ctx context.Context) error {
	if d.path != unexplored {
		return nil
	}
	// A proxy with ids of its own answers this exact text itself.
	id, err := d.own.AskRow(ctx, "SELECT CONNECTION_ID()", 1)
	if err != nil {
		return err
	}
	if id[0] != strconv.FormatInt(d.SessionID(), 10) {
		d.path = translated
		return nil
	}
	host, err := d.own.AskRow(ctx, "SELECT HOST FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID() LIMIT 1", 1)
	if err != nil {
		return err
	}
	d.path = relayed
	if d.conn != nil && samePort(host[0], d.conn.LocalAddr().String()) {
		d.path = direct
	}
	return nil
}

func refusal(err error) error {
	if mysqlNumber(err) != 0 {
		return errDenied
	}
	return err
}

func samePort(a, b string) bool {
	i, j := strings.LastIndexByte(a, ':'), strings.LastIndexByte(b, ':')
	return i >= 0 && j >= 0 && a[i:] == b[j:]
}

// sameStatement compares as far as the server shows a text unchanged: up to an
// argument, a character that it may convert, or its limit on the length.
func sameStatement(shown, query string) bool {
	const longest = 900
	query = query[:min(len(query), longest)]
	if i := strings.IndexFunc(query, func(r rune) bool { return r == '?' || r == ';' || r >= 0x80 }); i >= 0 {
		query = query[:i]
	}
	query = strings.TrimSpace(query)
	return query != "" && strings.HasPrefix(strings.TrimSpace(shown), query)
}
