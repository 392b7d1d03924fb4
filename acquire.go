package sqlkeep

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// An acquisition is a context that ends for database/sql's wait for a
// connection, and for nobody else. That wait comes before any driver call, so
// the context is the only part of it that we supply. A context that really
// ended would also interrupt the statement, and would cost every query a timer
// and a goroutine although few of them wait.
//
// The methods that the driver calls do nothing on a nil acquisition.
type acquisition struct {
	context.Context
	limiter *limiter
	shared  bool         // may serve many calls, at once too
	origin  *acquisition // the shared one, if this keeps one waiter's clock apart
	head    stack.Head   // of the one call

	started  atomic.Int64 // the pool's clock plus 1, or 0 between calls
	retrying atomic.Bool  // the next try continues this call
	holding  atomic.Bool  // the one call has its connection
	queued   atomic.Bool  // there has been a wait

	mu    sync.Mutex
	waits []*queueing
}

// A queueing is one caller blocked inside database/sql.
type queueing struct {
	since  time.Duration
	cancel context.CancelFunc
	stop   func() bool
	over   atomic.Bool
}

type acquisitionKey struct{}

// acquisition returns the one in ctx, whose caller has just been given a
// connection or the right to dial.
func (p *pool) acquisition(ctx context.Context) *acquisition {
	l := p.limiter.Load()
	if l == nil {
		return nil
	}
	a, _ := ctx.Value(acquisitionKey{}).(*acquisition)
	if a == nil || a.limiter != l {
		return nil
	}
	if q := a.dequeue(); q != nil && a.shared {
		own := &acquisition{limiter: l, shared: true, origin: a}
		own.started.Store(int64(q.since) + 1)
		return own
	}
	return a
}

func (a *acquisition) Value(key any) any {
	if _, ours := key.(acquisitionKey); ours {
		return a
	}
	return a.Context.Value(key)
}

func (a *acquisition) Done() <-chan struct{} {
	step := stack.Elsewhere
	switch {
	case a.holding.Load():
	case !a.shared && a.started.Load() == 0:
		step = stack.Starting // always the first to ask
	default:
		var pc [1]uintptr
		runtime.Callers(2, pc[:])
		step = stack.StepAt(pc[0])
	}
	if step == stack.Queueing {
		return a.enqueue()
	}
	if step == stack.Starting && !a.isRetry() {
		a.started.Store(int64(a.limiter.pool.now()) + 1)
	}
	return a.Context.Done()
}

// isRetry reports whether database/sql starts over within one wait for a
// connection: we refused the last one, or it did so itself.
func (a *acquisition) isRetry() bool {
	return a.retrying.Load() && a.retrying.Swap(false) || !a.shared && a.dequeue() != nil
}

func (a *acquisition) Err() error {
	err := a.Context.Err()
	if !a.queued.Load() || a.holding.Load() {
		return err
	}
	var pc [1]uintptr
	if runtime.Callers(2, pc[:]); stack.StepAt(pc[0]) != stack.Queueing {
		return err
	}
	q := a.dequeue()
	if err != nil {
		return err
	}
	waited := a.limiter.AcquireTimeout
	if q != nil {
		waited = max(waited, a.limiter.pool.now()-q.since)
	}
	return a.limiter.timeout(waited)
}

func (a *acquisition) enqueue() <-chan struct{} {
	l := a.limiter
	now := l.pool.now()
	q := &queueing{since: now - a.elapsed(now)}
	var ctx context.Context
	ctx, q.cancel = context.WithTimeout(a.Context, a.leftAt(now))
	l.waiting.Add(1)
	if a.shared {
		// Some waits end without a word to us, as when the opener's dial fails.
		q.stop = context.AfterFunc(ctx, func() { l.endWait(q) })
	}

	a.queued.Store(true)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waits = append(slices.DeleteFunc(a.waits, func(q *queueing) bool { return q.over.Load() }), q)
	return ctx.Done()
}

// dequeue ends the oldest wait, if there is one. Among the callers that share a
// context there is no telling whose it is, so their timers are left running.
func (a *acquisition) dequeue() *queueing {
	if !a.queued.Load() {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waits) == 0 {
		return nil
	}
	q := a.waits[0]
	a.waits = a.waits[1:]
	if a.limiter.endWait(q); a.shared {
		q.stop()
	} else {
		q.cancel()
	}
	return q
}

func (l *limiter) endWait(q *queueing) {
	if q.over.CompareAndSwap(false, true) {
		l.waiting.Add(-1)
	}
}

func (a *acquisition) elapsed(now time.Duration) time.Duration {
	started := a.started.Load()
	if started == 0 {
		return 0
	}
	return max(now-time.Duration(started-1), 0)
}

// left returns what remains of the acquire timeout.
func (a *acquisition) left() time.Duration {
	if a == nil {
		return never
	}
	return a.leftAt(a.limiter.pool.now())
}

func (a *acquisition) leftAt(now time.Duration) time.Duration {
	return a.limiter.AcquireTimeout - a.elapsed(now)
}

func (a *acquisition) hasQueued() bool {
	return a != nil && (a.origin != nil || !a.shared && a.queued.Load())
}

func (a *acquisition) willRetry() {
	switch {
	case a == nil:
	case a.origin != nil:
		a.origin.started.Store(a.started.Load())
		a.origin.willRetry()
	default:
		a.retrying.Store(true)
	}
}

func (a *acquisition) acquired(now time.Duration) {
	if a == nil {
		return
	}
	l, waited := a.limiter, a.elapsed(now)
	a.started.Store(0)
	a.holding.Store(!a.shared)
	l.waitsMu.Lock()
	l.waits.add(waited)
	l.waitsMu.Unlock()
}

// released makes way for the wait of a retry.
func (a *acquisition) released() {
	if a != nil {
		a.holding.Store(false)
	}
}

// expire returns the error for an acquisition whose time ran out in the driver.
func (a *acquisition) expire() error {
	defer a.started.Store(0)
	return a.limiter.timeout(a.elapsed(a.limiter.pool.now()))
}

// timeout counts an acquire timeout, and says who has the connections.
func (l *limiter) timeout(waited time.Duration) error {
	l.timeouts.Add(1)
	type site struct {
		name    string
		count   int
		longest time.Duration
	}
	var sites []*site
	byName := map[string]*site{}
	for _, h := range l.pool.holders() {
		name := cmp.Or(strings.TrimSpace(h.File+" "+h.Func), "an unknown line")
		if byName[name] == nil {
			byName[name] = &site{name: name, longest: h.Held}
			sites = append(sites, byName[name])
		}
		byName[name].count++
	}
	slices.SortStableFunc(sites, func(a, b *site) int { return b.count - a.count })

	const mostSites = 3
	var held strings.Builder
	for _, s := range sites[:min(len(sites), mostSites)] {
		fmt.Fprintf(&held, "; %d held by %s for up to %v", s.count, s.name, s.longest.Round(time.Millisecond))
	}
	l.pool.mu.Lock()
	failure := l.pool.lateFailure
	l.pool.mu.Unlock()
	if failure != nil {
		fmt.Fprintf(&held, "; the last connect failed: %v", failure)
	}
	stats := l.Stats()
	return fmt.Errorf("%w after %v: pool %q has %d of %d in use, %d idle, %d more waiting%s", ErrAcquireTimeout,
		waited.Round(time.Millisecond), l.Name(), stats.InUse, stats.MaxConns, stats.Idle, stats.Waiting, held.String())
}
