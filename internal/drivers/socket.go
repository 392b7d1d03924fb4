package drivers

import (
	"crypto/tls"
	"net"
	"sync"
	"syscall"
)

type netConn = net.Conn

// State is what a look at an idle socket shows.
type State uint8

// The results of Socket.Peek.
const (
	Unknown State = iota // the socket cannot be peeked
	Quiet                // nothing has arrived, which says nothing about a silent network
	Pending              // a notification, or the server's last words
	Dead
)

// A Socket is a connection's network link, beneath TLS.
type Socket struct {
	conn         net.Conn
	detachCancel func()    // lib/pq only
	once         sync.Once // Sever or release, whichever comes first

	raw    syscall.RawConn
	peekFD func(fd uintptr) // made once, since a closure for each call would allocate
	peeked State
}

func newSocket(c net.Conn) *Socket {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if tcp, ok := c.(*net.TCPConn); ok {
		_ = tcp.SetKeepAlive(true) // a socket that refuses still works
	}
	s := &Socket{conn: c}
	if sc, ok := c.(syscall.Conn); ok {
		s.raw, _ = sc.SyscallConn() // nil on failure, and then Peek says Unknown
		s.peekFD = func(fd uintptr) { s.peeked = peek(fd) }
	}
	return s
}

// Peek looks at the socket without reading from it or blocking. Only the
// connection's current user may call it.
func (s *Socket) Peek() State {
	if s == nil || s.raw == nil {
		return Unknown
	}
	// Read would obey a read deadline that the driver left behind.
	if s.raw.Control(s.peekFD) != nil {
		return Dead
	}
	return s.peeked
}

// Sever closes the socket, which is the one way to unblock a driver that is
// safe from any goroutine.
func (s *Socket) Sever() {
	if s != nil {
		s.once.Do(func() { _ = s.conn.Close() })
	}
}

// DetachCancel moves the driver's cancel request to the background. A prepared
// statement of lib/pq does not return before its cancel request has.
func (s *Socket) DetachCancel() {
	if s.detachCancel != nil {
		s.detachCancel()
	}
}

// release waits for a Sever in progress and disables later ones.
func (s *Socket) release() { s.once.Do(func() {}) }
