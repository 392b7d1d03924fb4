package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
)

type place int

const (
	inQueue place = iota // or on its way from a dial
	borrowed
	idle
	closed
)

type fakeSession struct{ place place }

var (
	errDown  = errors.New("down")
	errWrong = errors.New("wrong password")
)

// A model is a server and a database/sql around a queue. It knows where every
// session is.
type model struct {
	t *testing.T
	q *Queue[*fakeSession]

	mu        sync.Mutex
	random    *rand.Rand
	sessions  []*fakeSession
	faulty    bool
	downUntil time.Time
	limit     int // the highest since the pool last fitted its size
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), faulty: true}
	m.q = New(Config[*fakeSession]{
		Dial: m.dial, Steal: m.steal,
		Close:  func(s *fakeSession) { m.move(s, inQueue, closed); m.q.Gone(s) },
		Outage: func(err error) string { return map[error]string{errDown: "down"}[err] },

		Join: func(*fakeSession) {}, Shared: func(*fakeSession) bool { return false }, Failed: func() {},
		Exhausted: func(func() []uintptr) {}, OutageBegan: func(string) func() { return nil },
		ConnectTimeout: 3 * time.Second, ErrConnectTimeout: context.DeadlineExceeded, ReconnectWait: 200 * time.Millisecond,
	})
	return m
}

func (m *model) intN(n int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.random.IntN(n)
}

// upTo gives whole milliseconds, so that events often coincide.
func (m *model) upTo(ms int) time.Duration { return time.Duration(m.intN(ms+1)) * time.Millisecond }

func (m *model) move(s *fakeSession, from, to place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	assert.Equal(m.t, from, s.place, "a session has two owners")
	s.place = to
}

func (m *model) count(places ...place) (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sessions {
		if slices.Contains(places, s.place) {
			n++
		}
	}
	return n
}

func (m *model) dial(ctx context.Context, _ time.Time) (*fakeSession, error) {
	fate := m.intN(20)
	m.mu.Lock()
	if !m.faulty {
		fate = 19
	} else if time.Now().Before(m.downUntil) && fate > 5 {
		fate = 2
	}
	m.mu.Unlock()
	time.Sleep(m.upTo(5))
	switch fate {
	case 0:
		<-ctx.Done()
		return nil, ctx.Err()
	case 1:
		time.Sleep(m.upTo(1000)) // deaf to its context
	case 2, 3:
		return nil, errDown
	case 5:
		time.Sleep(m.upTo(1000))
		return nil, errDown
	case 4:
		return nil, errWrong
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sessions = append(m.sessions, &fakeSession{})
	return m.sessions[len(m.sessions)-1], nil
}

func (m *model) steal() (*fakeSession, bool) { return m.claimIdle(nil, inQueue) }

// claimIdle moves the given session, or any, if it is idle.
func (m *model) claimIdle(only *fakeSession, to place) (*fakeSession, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sessions {
		if s.place == idle && (only == nil || s == only) {
			s.place = to
			return s, true
		}
	}
	return nil, false
}

func (m *model) take(ctx context.Context, timeout time.Duration) (*fakeSession, error) {
	limit, _ := m.q.Size()
	fresh := limit > 0 && m.intN(8) == 0
	if !fresh {
		if s, ok := m.claimIdle(nil, borrowed); ok {
			return s, nil
		}
	}
	s, _, err := m.q.Take(ctx, Request{Asked: time.Now(), Timeout: timeout, Fresh: fresh})
	if err == nil {
		m.move(s, inQueue, borrowed)
	}
	return s, err
}

func (m *model) giveBack(s *fakeSession) {
	if m.move(s, borrowed, idle); m.q.Wanted() {
		if _, ok := m.claimIdle(s, inQueue); ok {
			m.q.Put(s)
		}
	}
}

// call is one request. A third of them wait without any bound, so that the bubble
// deadlocks if one is never woken.
func (m *model) call() {
	ctx, timeout := context.Background(), time.Duration(0)
	switch m.intN(3) {
	case 0:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.upTo(10)*time.Duration(1+m.intN(2)*100))
		defer cancel()
	case 1:
		timeout = m.upTo(10) + 1
	}
	s, err := m.take(ctx, timeout)
	if err != nil {
		return
	}
	time.Sleep(m.upTo(3))
	switch m.intN(12) {
	case 0: // broken, or reclaimed
		m.move(s, borrowed, closed)
		m.q.Gone(s)
		m.q.Gone(s)
	case 1: // raced
		replace := func(_ context.Context, fresh *fakeSession) {
			m.move(s, borrowed, closed)
			m.q.Replace(s, fresh)
		}
		if m.q.Probe(context.Background(), m.upTo(20), nil, replace) == nil {
			return
		}
		fallthrough
	default:
		m.giveBack(s)
	}
}

// checkBooks holds what must be true whenever the queue is at rest.
func (m *model) checkBooks() {
	synctest.Wait()
	q := m.q
	q.mu.Lock()
	defer q.mu.Unlock()
	require.Equal(m.t, m.count(inQueue, borrowed, idle), len(q.members), "every open session has a slot, and no other")
	require.Equal(m.t, m.count(inQueue), len(q.spares))
	if q.max == 0 {
		return
	}
	if len(q.members)+len(q.dials) <= q.max {
		m.limit = q.max
	}
	require.LessOrEqual(m.t, len(q.members)+len(q.dials), max(m.limit, q.max)+1)
	if q.takers() > 0 {
		require.Zero(m.t, m.count(inQueue, idle), "a session lies idle while a caller waits")
	}
}

// close checks that only a caller with a dial goes on waiting.
func (m *model) close() {
	synctest.Wait()
	m.q.Close()
	m.q.mu.Lock()
	defer m.q.mu.Unlock()
	assert.Nil(m.t, m.q.firstWithoutDial())
}

func TestModel(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) { newModel(t, seed).run(seed%4 != 0, seed%5 == 0) })
		})
	}
}

// Waiters are reused only outside a bubble.
func TestAReusedWaiterGetsNothingOfTheLastOnes(t *testing.T) {
	m := newModel(t, 0)
	m.faulty = false
	m.q.Resize(2, 0)
	defer m.q.Close()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 300 {
				timeout, asked := []time.Duration{0, time.Hour, time.Duration(1 + m.intN(200_000))}[i%3], time.Now()
				s, err := m.take(context.Background(), timeout)
				if err != nil {
					assert.ErrorAs(t, err, new(*TimeoutError))
					assert.True(t, timeout > 0 && time.Since(asked) >= timeout, "the timer was another's")
					continue
				}
				runtime.Gosched()
				m.giveBack(s)
			}
		})
	}
	callers.Wait()
	assert.Zero(t, m.q.Waits().Now)
}

func (m *model) run(limited, closeEarly bool) {
	size := 5
	resize := func() {
		if size = 1 + m.intN(6); limited {
			before, _ := m.q.Size()
			m.limit = max(m.limit, before)
			m.q.Resize(size, m.intN(size+1))
		}
	}
	resize()
	var callers sync.WaitGroup
	for step := range 300 {
		for range m.intN(4) {
			callers.Go(m.call)
		}
		switch {
		case closeEarly && step == 200:
			m.close()
		case m.intN(40) == 0 && (!closeEarly || step < 200):
			resize()
		case m.intN(200) == 0:
			m.mu.Lock()
			m.downUntil = time.Now().Add(300 * time.Millisecond)
			m.mu.Unlock()
		case step%100 == 99:
			time.Sleep(m.upTo(600))
		case m.intN(20) == 0:
			if s, ok := m.claimIdle(nil, closed); ok {
				m.q.Gone(s)
			}
		}
		time.Sleep(m.upTo(3))
		m.checkBooks()
	}
	callers.Wait()

	m.mu.Lock()
	m.faulty = false
	m.mu.Unlock()
	if time.Sleep(10 * time.Second); !closeEarly {
		held := make([]*fakeSession, size)
		for i := range held {
			var err error
			held[i], err = m.take(context.Background(), time.Second)
			require.NoError(m.t, err, "a slot is lost")
		}
		if limited {
			_, err := m.take(context.Background(), time.Second)
			require.ErrorAs(m.t, err, new(*TimeoutError), "a slot is gained")
		}
		for _, s := range held {
			m.giveBack(s)
		}
		m.q.Close()
	}
	time.Sleep(10 * time.Second)
	m.checkBooks()
	assert.Zero(m.t, m.count(inQueue, borrowed))
	assert.Empty(m.t, m.q.probe)
}
