package drivers

import (
	"context"
	"database/sql/driver"
	"net"
	"reflect"
	"sync"
	"time"
)

// cancelLimit is how long lib/pq allows for dialling a cancel request. It sets
// no limit on the exchange that follows.
const cancelLimit = 10 * time.Second

// pqDialer has the methods of pq.Dialer.
type pqDialer interface {
	Dial(network, address string) (net.Conn, error)
	DialTimeout(network, address string, timeout time.Duration) (net.Conn, error)
}

// A cancelDialer stands in front of an open connection's dialer, which lib/pq
// then uses for cancel requests only, so that those can be ended.
type cancelDialer struct {
	pqDialer
	ctx context.Context
}

func extendPQ(info *Info, conn reflect.Value) {
	inner, ok := field[pqDialer](conn, "dialer")
	slot := fieldValue(conn, "dialer")
	if !ok || info.Socket == nil || !reflect.TypeFor[*cancelDialer]().AssignableTo(slot.Type()) {
		return
	}
	// The twin has the connection's cancel key, and nothing can abort its dials.
	slot.Set(reflect.ValueOf(&cancelDialer{inner, context.Background()}))
	twin := reflect.New(conn.Elem().Type())
	twin.Elem().Set(conn.Elem())

	ctx, abort := context.WithCancel(context.Background())
	slot.Set(reflect.ValueOf(&cancelDialer{inner, ctx}))
	info.Socket.detachCancel = sync.OnceFunc(func() {
		abort()
		go sendCancel(ctx, twin)
	})
}

// sendCancel has lib/pq send a cancel request that nobody waits for. It does so
// for any call that is blocked while its context has ended, so the twin pings a
// pipe that nobody reads.
func sendCancel(ended context.Context, twin reflect.Value) {
	pipe, _ := net.Pipe()
	defer pipe.Close()
	_ = pipe.SetDeadline(time.Now().Add(time.Second))
	fieldValue(twin, "c").Set(reflect.ValueOf(pipe))
	if pinger, ok := reflect.TypeAssert[driver.Pinger](twin); ok {
		_ = pinger.Ping(ended)
	}
}

// DialContext dials in a goroutine, as the application's dialer need not know
// about contexts.
func (d *cancelDialer) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(d.ctx, cancelLimit)
	c := &cancelConn{done: cancel}
	dialled := make(chan error, 1)
	go func() {
		conn, err := d.dial(ctx, network, address)
		if err == nil {
			c.Conn = conn
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		dialled <- err
	}()
	select {
	case err := <-dialled:
		if err != nil {
			cancel()
			return nil, err
		}
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *cancelDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if cd, ok := d.pqDialer.(interface {
		DialContext(ctx context.Context, network, address string) (net.Conn, error)
	}); ok {
		return cd.DialContext(ctx, network, address)
	}
	return d.DialTimeout(network, address, cancelLimit)
}

type cancelConn struct {
	net.Conn
	done context.CancelFunc
}

// Close leaves the closing to the function that waits on the request's context.
func (c *cancelConn) Close() error {
	c.done()
	return nil
}
