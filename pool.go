package sqlkeep

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A pool is what sqlkeep knows about the connections of one sql.DB. The pooling
// itself stays with database/sql.
type pool struct {
	*settings
	name  string
	epoch time.Time
	life  context.Context // ends with db.Close
	end   context.CancelFunc

	warnings  atomic.Uint64 // failures, each of which makes every session suspect
	evictions atomic.Uint64
	// A wrapper above us can hide IsValid, and with it every return. These say
	// that there is proof that one does, and that none does.
	blind, sighted atomic.Bool
	limiter        atomic.Pointer[limiter]
	spare          atomic.Pointer[session] // dialled by the limiter for the next Connect

	connectFailures, validations, queryTimeouts, leaks atomic.Uint64

	watchdog       watchdog
	roundTrip      roundTrip
	dialer         dialer
	preparedAt     prepareSites
	cannotValidate sync.Once
	releaseName    sync.Once

	mu          sync.Mutex // before session.mu
	sessions    map[*session]struct{}
	closed      bool
	pastHolds   histogram // of the sessions that are gone
	connects    histogram
	lateFailure error // of a connect that no caller saw fail, since the last success
	closes      [len(closeReasons)]uint64
}

// poolNames holds the names of the open pools.
var poolNames sync.Map

func newPool(s *settings) *pool {
	p := &pool{settings: s, name: s.Name, epoch: time.Now(), sessions: map[*session]struct{}{}}
	p.life, p.end = context.WithCancel(context.Background())
	p.dialer.handoff = make(chan *session)
	p.watchdog.pool, p.watchdog.due = p, never
	for n := 2; ; n++ {
		if _, taken := poolNames.LoadOrStore(p.name, nil); !taken {
			return p
		}
		p.name = s.Name + "-" + strconv.Itoa(n)
	}
}

// now reads the monotonic clock only, which is half the cost of time.Now.
func (p *pool) now() time.Duration { return time.Since(p.epoch) }

func (p *pool) add(s *session) {
	p.mu.Lock()
	p.sessions[s] = struct{}{}
	p.closed = false // a connector may serve a second sql.DB
	p.mu.Unlock()
	p.watchdog.poke()
}

// remove counts a session as closed, once.
func (p *pool) remove(s *session) {
	defer p.watchdog.poke()
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.sessions[s]; !ok {
		return
	}
	delete(p.sessions, s)
	s.mu.Lock()
	defer s.mu.Unlock()
	p.pastHolds.merge(&s.holds)
	p.closes[s.reason]++
}

// each calls f for every session, with its lock held.
func (p *pool) each(f func(*session)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachLocked(f)
}

func (p *pool) eachLocked(f func(*session)) {
	for s := range p.sessions {
		s.mu.Lock()
		f(s)
		s.mu.Unlock()
	}
}

func (p *pool) countConnect(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connects.add(took)
	p.lateFailure = nil
}

// close stops all background work. Connections that are still out go on
// working, and their deadlines go on holding.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.end()
	p.releaseName.Do(func() { poolNames.Delete(p.name) })
	p.reportUnreturned()
	p.watchdog.poke()
}
