package dialect

import (
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/binary"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/private"
)

const (
	// cancelLimit is how long lib/pq allows for dialling a cancel request.
	cancelLimit = 10 * time.Second
	// hangUpAfter ends a request that the server has not. lib/pq sets no such limit, and
	// PgBouncer 1.18 crashes if a client leaves a request that it is still passing on.
	hangUpAfter = 2 * time.Minute
)

// pq answers an ended context only by a cancel request, and goes on waiting for
// the server. To free it, we stand between it and both its socket and its dialer.
type pq struct {
	postgres
	validator driver.Validator
	status    *byte
	secret    []byte

	dialer      pqDialer
	cancelling  cancelRequests // the driver's, while under way
	interrupted atomic.Bool
}

func newPQ(conn driver.Conn, own adapt.Conn) Dialect {
	v := reflect.ValueOf(conn)
	d := &pq{status: private.Pointer[byte](v, "txnStatus")}
	d.init(own)
	d.Facts.RetriesUnsafely = true
	d.validator, _ = conn.(driver.Validator)
	if d.status == nil {
		d.Facts.moved("transaction checks")
	}
	if pid := cmp.Or(private.Pointer[int](v, "pid"), private.Pointer[int](v, "processID")); pid != nil {
		d.pid = int64(*pid)
	}
	if key, ok := private.Get[int](v, "secretKey"); ok {
		d.secret = binary.BigEndian.AppendUint32(nil, uint32(key))
	} else {
		d.secret, _ = private.Get[[]byte](v, "secretKey")
	}

	link := private.Pointer[net.Conn](v, "c")
	if link == nil {
		d.attach(nil)
		return d
	}
	d.attach(*link)
	*link = &pqSocket{*link, d}
	d.dialer, _ = private.Get[pqDialer](v, "dialer")
	slot, ours := private.Field(v, "dialer"), reflect.ValueOf(&cancelDialer{d.dialer, d})
	if d.dialer == nil || d.secret == nil || !ours.Type().AssignableTo(slot.Type()) {
		d.Facts.moved("deadlines of prepared statements")
		return d
	}
	slot.Set(ours)
	return d
}

func (d *pq) Closed() bool { return d.validator != nil && !d.validator.IsValid() }

func (d *pq) InTransaction() bool { return d.status != nil && inPostgresTx(*d.status) }

// Interrupt frees the driver from its cancel request too, because a prepared
// statement waits for that. A plain one takes its place: its key is of no use to
// anyone once the session has ended. The socket stays open meanwhile, since PgBouncer
// drops the request of a client that has gone.
func (d *pq) Interrupt() {
	if d.interrupted.Swap(true) {
		return
	}
	defer d.Sever()
	d.expire()
	requests := d.cancelling.all()
	if len(requests) == 0 {
		return
	}
	defer time.AfterFunc(cancelLimit, d.Sever).Stop()
	for _, theirs := range requests {
		theirs.takeOver()
		// Once ours is through, so is theirs, unless it is stuck in its handshake.
		defer func() { time.AfterFunc(time.Second, theirs.hangUp) }()
	}

	ours := &cancelRequest{network: requests[0].network, address: requests[0].address}
	if ours.dial(context.Background(), d.dialer) != nil {
		return
	}
	defer ours.hangUp()
	const cancelCode = 80877102
	var packet []byte
	for _, word := range []int64{int64(12 + len(d.secret)), cancelCode, d.pid} {
		packet = binary.BigEndian.AppendUint32(packet, uint32(word))
	}
	if _, err := ours.Write(append(packet, d.secret...)); err == nil {
		_, _ = io.Copy(io.Discard, ours) // the server hangs up when it has acted
	}
}

// A pqSocket keeps the driver from saying goodbye on an interrupted connection.
type pqSocket struct {
	net.Conn
	d *pq
}

func (s *pqSocket) Write(b []byte) (int, error) {
	if s.d.interrupted.Load() {
		return 0, &net.OpError{Op: "write", Err: os.ErrDeadlineExceeded}
	}
	return s.Conn.Write(b)
}

func (s *pqSocket) Close() error {
	if s.d.interrupted.Load() {
		return nil // Interrupt does
	}
	return s.Conn.Close()
}

// pqDialer has the methods of pq.Dialer.
type pqDialer interface {
	Dial(network, address string) (net.Conn, error)
	DialTimeout(network, address string, timeout time.Duration) (net.Conn, error)
}

// A cancelDialer replaces an open connection's dialer, which lib/pq then uses for
// cancel requests only.
type cancelDialer struct {
	pqDialer
	d *pq
}

// A cancelRequest is the connection for one.
type cancelRequest struct {
	network, address string
	stopDialling     context.CancelFunc
	ended            func() // follows the driver's Close

	mu       sync.Mutex
	net.Conn // nil until dialled
	limit    *time.Timer
	taken    bool // from the driver
}

// cancelRequests holds those under way. A transaction and its statement each send one.
type cancelRequests struct {
	mu   sync.Mutex
	list []*cancelRequest
}

func (rs *cancelRequests) add(r *cancelRequest) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = append(rs.list, r)
}

func (rs *cancelRequests) remove(r *cancelRequest) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = slices.DeleteFunc(rs.list, func(other *cancelRequest) bool { return other == r })
}

func (rs *cancelRequests) all() []*cancelRequest {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Clone(rs.list)
}

func (c *cancelDialer) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &cancelRequest{network: network, address: address, stopDialling: cancel}
	r.ended = func() { c.d.cancelling.remove(r) }
	c.d.cancelling.add(r)
	if err := r.dial(ctx, c.pqDialer); err != nil {
		r.ended()
		return nil, err
	}
	return r, nil
}

// dial works in a goroutine, as the application's dialer need not know about contexts.
func (r *cancelRequest) dial(ctx context.Context, dialer pqDialer) error {
	ctx, cancel := context.WithTimeout(ctx, cancelLimit)
	defer cancel()
	dialled := make(chan error, 1)
	go func() {
		var conn net.Conn
		var err error
		if modern, ok := dialer.(interface {
			DialContext(ctx context.Context, network, address string) (net.Conn, error)
		}); ok {
			conn, err = modern.DialContext(ctx, r.network, r.address)
		} else {
			conn, err = dialer.DialTimeout(r.network, r.address, cancelLimit)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && (r.taken || ctx.Err() != nil) {
			_, err = conn.Close(), context.Canceled
		} else if err == nil {
			r.Conn, r.limit = conn, time.AfterFunc(hangUpAfter, r.hangUp)
		}
		dialled <- err
	}()
	select {
	case err := <-dialled:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// takeOver makes the driver's calls on r fail, and leaves the connection open.
func (r *cancelRequest) takeOver() {
	r.stopDialling()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken = true
	if r.Conn != nil && r.SetDeadline(time.Unix(1, 0)) != nil {
		_ = r.Conn.Close()
	}
}

func (r *cancelRequest) hangUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Conn != nil {
		r.limit.Stop()
		_ = r.Conn.Close()
	}
}

// Close is the driver's.
func (r *cancelRequest) Close() error {
	r.mu.Lock()
	taken := r.taken
	r.mu.Unlock()
	r.ended()
	if !taken {
		r.hangUp()
	}
	return nil
}
