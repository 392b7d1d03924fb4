package proxy

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = 10 * time.Second
	silence  = 100 * time.Millisecond
)

// echo returns a proxy to an echo server, and the count of bytes that reach the server.
func echo(t *testing.T) (*Proxy, *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	var received counter
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.TeeReader(conn, &received))
			}()
		}
	}()
	return New(t, listener.Addr().String()), &received.Int64
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}

func dial(t *testing.T, p *Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func read(conn net.Conn, size int, wait time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, size))
	return err
}

func ask(conn net.Conn, size int, wait time.Duration) error {
	if _, err := conn.Write(make([]byte, size)); err != nil {
		return err
	}
	return read(conn, size, wait)
}

func TestFaultLooksToTheClientAsItsNameSays(t *testing.T) {
	for name, c := range map[string]struct {
		fault     Fault
		idle      error
		asking    error // nil where the connection has ended already
		delivered int64
	}{
		"FIN":            {FIN, io.EOF, nil, 0},
		"RST":            {RST, syscall.ECONNRESET, nil, 0},
		"reset on write": {ResetOnWrite, os.ErrDeadlineExceeded, syscall.ECONNRESET, 0},
		"black hole":     {BlackHole, os.ErrDeadlineExceeded, os.ErrDeadlineExceeded, 0},
		"lost reply":     {LostReply, os.ErrDeadlineExceeded, io.EOF, 1},
	} {
		t.Run(name, func(t *testing.T) {
			waitFor := func(err error) time.Duration {
				if os.IsTimeout(err) {
					return silence
				}
				return patience
			}
			p, received := echo(t)
			conn := dial(t, p)
			require.NoError(t, ask(conn, 1, patience))
			received.Store(0)

			p.Break(c.fault)

			assert.ErrorIs(t, read(conn, 1, waitFor(c.idle)), c.idle)
			if c.asking != nil {
				assert.ErrorIs(t, ask(conn, 1, waitFor(c.asking)), c.asking)
			}
			assert.Equal(t, c.delivered, received.Load())
			assert.NoError(t, ask(dial(t, p), 1, patience), "a new connection")
		})
	}
}

func TestShortRequestKeepsItsReply(t *testing.T) {
	p, _ := echo(t)
	conn := dial(t, p)
	require.NoError(t, ask(conn, 1, patience))
	p.LoseReplyTo(100)
	require.NoError(t, ask(conn, 99, patience))
	assert.ErrorIs(t, ask(conn, 100, patience), io.EOF)
}

func TestHeldConnectionGoesOnWhenReleased(t *testing.T) {
	p, _ := echo(t)
	p.HoldNew()
	conn := dial(t, p)
	require.ErrorIs(t, ask(conn, 1, silence), os.ErrDeadlineExceeded)
	p.ReleaseNew()
	assert.NoError(t, read(conn, 1, patience))
}

func TestIdleConnectionIsDroppedSilently(t *testing.T) {
	p, _ := echo(t)
	conn := dial(t, p)
	require.NoError(t, ask(conn, 1, patience))
	p.DropIdle(silence / 2)
	require.ErrorIs(t, read(conn, 1, silence), os.ErrDeadlineExceeded)
	assert.ErrorIs(t, ask(conn, 1, silence), os.ErrDeadlineExceeded)
}

func TestRoundTripsAreDelayedAndCounted(t *testing.T) {
	p, _ := echo(t)
	p.Delay(silence)
	conn := dial(t, p)
	start := time.Now()
	require.NoError(t, ask(conn, 1, patience))
	require.NoError(t, ask(conn, 1, patience))
	assert.GreaterOrEqual(t, time.Since(start), 2*silence)
	assert.Equal(t, []int{1, 1, 2}, []int{p.Accepted(), p.Open(), p.RoundTrips()})

	conn.Close()
	assert.Eventually(t, func() bool { return p.Open() == 0 }, patience, time.Millisecond)
}
