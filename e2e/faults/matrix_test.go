package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sqlkeep/sqlkeep/e2e/internal/proxy"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

const (
	matrixPool = 10
	recently   = 50 * time.Millisecond
	longAgo    = 2 * time.Second
)

// A scenario breaks a warm pool, after which requests follow one by one.
type scenario struct {
	label
	fault   func(*rig)
	idle    time.Duration // from the pool's last use to the first request, if the fault is no slower
	viaConn bool          // each request borrows a sql.Conn
	private bool          // the fault would disturb a shared server

	mayFail    int              // requests, when wrapped
	breaksBare []servers.Driver // those that fail without sqlkeep however slow the machine is
}

var scenarios = []scenario{
	{label: "sessions killed, 50 ms", fault: kill, idle: recently},
	{label: "sessions killed, 2 s", fault: kill, idle: longAgo},
	{label: "sessions killed, 50 ms, db.Conn", fault: kill, idle: recently, viaConn: true},
	{label: "sessions killed, 2 s, db.Conn", fault: kill, idle: longAgo, viaConn: true},
	{label: "server idle timeout, 2 s", fault: timeOutOnServer, idle: longAgo},
	{label: "server restart", fault: restart, private: true},
	{label: "FIN, 50 ms", fault: network(proxy.FIN), idle: recently},
	{label: "RST, 50 ms", fault: network(proxy.RST), idle: recently},
	{label: "reset on next write, 50 ms", fault: network(proxy.ResetOnWrite), idle: recently, mayFail: 1, breaksBare: []servers.Driver{servers.MySQL}},
	{label: "reset on next write, 2 s", fault: network(proxy.ResetOnWrite), idle: longAgo, breaksBare: []servers.Driver{servers.MySQL}},
	{label: "black hole, 50 ms", fault: network(proxy.BlackHole), idle: recently, mayFail: 1, breaksBare: servers.Drivers},
	{label: "black hole, 2 s", fault: network(proxy.BlackHole), idle: longAgo, breaksBare: servers.Drivers},
}

func network(fault proxy.Fault) func(*rig) {
	return func(r *rig) { r.proxy.Break(fault) }
}

func kill(r *rig) {
	r.Kill(r.t, r.server, r.sessions...)
	r.awaitOpen(0)
}

func restart(r *rig) {
	r.server.Restart(r.t)
	r.awaitOpen(0)
}

func timeOutOnServer(r *rig) {
	set := "SET idle_session_timeout = '1s'"
	if r.Kind == servers.MariaDB {
		set = "SET wait_timeout = 1"
	}
	r.onEach(matrixPool, func(conn *sql.Conn) { r.exec(conn, set) })
	r.awaitOpen(0)
}

// requestLimit is each request's deadline.
func requestLimit() time.Duration { return 2*time.Second + *slack }

// An outcome sums up the requests after a fault.
type outcome struct {
	failures      []error
	hung          bool
	took          time.Duration
	tookSucceeded time.Duration
}

// requests sends them one by one, and stops at one that hangs or when enough have failed.
func (r *rig) requests(viaConn bool, enoughFailures int) outcome {
	var o outcome
	for n := range int64(requestCount) {
		began := time.Now()
		ctx, deadline := deadlineIn(r.t, requestLimit())
		err := start(func() error { return r.request(ctx, viaConn, n) })(hangsAfter(deadline))
		took := time.Since(began)
		o.took += took
		if err == nil {
			o.tookSucceeded += took
			continue
		}
		o.failures = append(o.failures, err)
		if o.hung = errors.Is(err, errHung); o.hung || len(o.failures) == enoughFailures {
			break
		}
	}
	return o
}

func (r *rig) request(ctx context.Context, viaConn bool, n int64) error {
	if !viaConn {
		return echo(ctx, r.db, n)
	}
	conn, err := r.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return echo(ctx, conn, n)
}

func (o outcome) assertRecovered(t *testing.T, mayFail int) {
	t.Helper()
	t.Logf("%d failed; the rest took %d ms", len(o.failures), o.tookSucceeded.Milliseconds())
	assert.False(t, o.hung, "a request hangs")
	assert.LessOrEqual(t, len(o.failures), mayFail, "failed requests: %v", o.failures)
	assert.LessOrEqual(t, o.tookSucceeded, promisedRecovery+*slack, "time of the requests that succeeded")
	assert.LessOrEqual(t, o.took-o.tookSucceeded, requestLimit()+promisedLateness+*slack, "time of the request that failed")
}

// A privateServer serves one rig at a time.
type privateServer struct {
	sync.Mutex
	*servers.Server
}

func TestMatrix(t *testing.T) {
	t.Parallel()
	clients := slices.Concat(bareClients, wrappedClients)
	private := map[*servers.Kind]*privateServer{
		servers.Postgres: {Server: servers.Start(t, servers.Postgres)},
		servers.MariaDB:  {Server: servers.Start(t, servers.MariaDB)},
	}
	var results table
	each(t, scenarios, func(t *testing.T, s scenario) {
		each(t, clients, func(t *testing.T, c client) {
			results.add(s.label, c, s.run(t, c, private[c.Kind]).cell())
		})
	})
	t.Run(string(lostReplyRow), func(t *testing.T) {
		each(t, clients, func(t *testing.T, c client) {
			results.add(lostReplyRow, c, cell{count: storedAfterLostReply(t, c)})
		})
	})
	if *printTable {
		fmt.Print(results.markdown())
	}
}

func (s scenario) run(t *testing.T, c client, private *privateServer) outcome {
	pool := setup{warm: matrixPool}
	if s.private {
		private.Lock()
		t.Cleanup(private.Unlock)
		pool.server = private.Server
	}
	r := newRig(t, c, pool)
	idle := time.After(s.idle)
	s.fault(r)
	<-idle

	enoughFailures := requestCount
	if c.route == bare && !*printTable {
		enoughFailures = 1
	}
	o := r.requests(s.viaConn, enoughFailures)
	switch {
	case c.route != bare:
		o.assertRecovered(t, s.mayFail)
	case c.uses(s.breaksBare...):
		assert.NotEmpty(t, o.failures, "the fault should break the bare driver")
	}
	if len(o.failures) == 0 {
		assert.Greater(t, r.proxy.Accepted(), matrixPool, "the fault should force a new connection")
	}
	return o
}

const lostReplyRow label = "reply to an INSERT lost: rows stored"

func storedAfterLostReply(t *testing.T, c client) int {
	w := newWrite(t, c)
	r := newRig(t, c, setup{warm: 3})
	r.proxy.LoseReplyTo(len(padding))
	err := errOf(r.db.ExecContext(t.Context(), w.literal()))
	stored := w.stored()
	if c.route == bare && c.uses(servers.PQ) {
		assert.Greater(t, stored, 1, "lib/pq should repeat the write")
	} else {
		assert.Error(t, err)
		assert.Equal(t, 1, stored)
	}
	return stored
}
