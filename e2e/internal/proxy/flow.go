package proxy

import (
	"bytes"
	"net"
	"sync"
	"time"
)

const bufferSize = 16 << 10

// A flow is one client's connection and its counterpart to the server.
type flow struct {
	proxy      *Proxy
	client     *net.TCPConn
	clientGone chan struct{}

	mu          sync.Mutex
	fault       Fault
	lostSize    int // under LostReply, the shortest request that loses its reply
	unanswered  int // bytes sent to the server since it last spoke
	lastTraffic time.Time
}

func newFlow(p *Proxy, client *net.TCPConn) *flow {
	return &flow{proxy: p, client: client, clientGone: make(chan struct{}), lastTraffic: time.Now()}
}

// run returns when the client's side is closed. The server's side closes with it even in a black hole,
// which the client cannot observe, so that dead sessions do not fill the server.
func (f *flow) run(held <-chan struct{}) {
	// The queue has room for a greeting, so that a client is seen to hang up while it is held.
	requests := make(chan []byte, 16)
	f.proxy.running.Go(func() { f.readRequests(requests) })

	server := f.dial(held)
	if server != nil {
		defer server.Close()
		f.proxy.running.Go(func() { f.forwardReplies(server) })
	}
	for request := range requests {
		if server != nil {
			_, _ = server.Write(request) // forwardReplies sees the same failure, after the server's last words
		}
	}
}

// dial returns nil if the client leaves first or the server is down.
func (f *flow) dial(held <-chan struct{}) net.Conn {
	if held != nil {
		select {
		case <-held:
		case <-f.clientGone:
			return nil
		}
	}
	server, err := net.Dial("tcp", f.proxy.server)
	if err != nil {
		f.serverClosed()
		return nil
	}
	return server
}

func (f *flow) readRequests(requests chan<- []byte) {
	defer close(requests)
	defer close(f.clientGone)
	defer f.client.Close()
	buffer := make([]byte, bufferSize)
	for {
		n, err := f.client.Read(buffer)
		if err != nil {
			return
		}
		if f.passRequest(n) {
			requests <- bytes.Clone(buffer[:n])
		}
	}
}

func (f *flow) forwardReplies(server net.Conn) {
	defer f.serverClosed()
	buffer := make([]byte, bufferSize)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		pass, first := f.passReply()
		if !pass {
			continue
		}
		if first {
			f.proxy.roundTrips.Add(1)
			f.delay()
		}
		_, _ = f.client.Write(buffer[:n]) // readRequests sees the same failure, and ends the flow
	}
}

func (f *flow) delay() {
	if d := time.Duration(f.proxy.delay.Load()); d > 0 {
		select {
		case <-time.After(d):
		case <-f.clientGone:
		}
	}
}

func (f *flow) passRequest(size int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteTraffic()
	if f.fault == ResetOnWrite {
		f.reset()
	}
	f.unanswered += size
	return !f.silent()
}

// passReply reports whether the client gets what the server sent, and whether that begins an answer.
func (f *flow) passReply() (pass, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteTraffic()
	first = f.unanswered > 0
	lost := f.fault == LostReply && first && f.unanswered >= f.lostSize
	f.unanswered = 0
	if lost {
		f.client.Close()
	}
	return !lost && !f.silent(), first
}

func (f *flow) serverClosed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteTraffic()
	if !f.silent() {
		f.client.Close()
	}
}

func (f *flow) inject(fault Fault, lostSize int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case fault == FIN:
		f.client.Close()
	case fault == RST:
		f.reset()
	// A flow that has lost bytes must never pass any again.
	case fault != LostReply || !f.silent():
		f.fault, f.lostSize = fault, lostSize
	}
}

// noteTraffic applies the idle limit only now, since nobody can tell that a silent flow was dropped.
func (f *flow) noteTraffic() {
	now := time.Now()
	if limit := time.Duration(f.proxy.idleLimit.Load()); limit > 0 && now.Sub(f.lastTraffic) > limit {
		f.fault = BlackHole
	}
	f.lastTraffic = now
}

func (f *flow) silent() bool { return f.fault == BlackHole || f.fault == ResetOnWrite }

func (f *flow) reset() {
	_ = f.client.SetLinger(0) // fails only if the connection is closed already
	f.client.Close()
}
