package sqlkeep

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// leakFrames is how many frames of the application a borrow records.
const leakFrames = 5

// A hold is one borrow of a session.
type hold struct {
	since     time.Duration
	scope     *scope
	threshold time.Duration
	// unwrapped is the step after which the application may be working on the
	// driver's own connection, or 0.
	unwrapped uint64
	report    *leakReport
}

type leakReport struct {
	id        uint64
	kind      string
	since     time.Duration
	reclaimed bool
	logged    chan struct{}
}

var leakIDs atomic.Uint64

// wantsStack reports whether anything would use the stack of a borrow.
func (s *session) wantsStack(sc *scope) bool {
	p := s.pool
	return !s.muted && (!p.OmitCaller && !p.OmitComments ||
		resolve(sc.leakThreshold, p.leakThreshold) != never || p.limiter.Load() != nil)
}

// startHold needs s.mu.
func (s *session) startHold(ctx context.Context, sc *scope, now time.Duration) {
	s.watched = watched{ctx: ctx, limit: never}
	if s.held {
		return
	}
	s.held, s.activeAt = true, now
	s.hold.since, s.hold.scope, s.hold.threshold = now, noScope, s.pool.leakThreshold
	if s.muted {
		s.hold.threshold = never
	}
	s.hold.adopt(sc, s.muted)
	// A statement on the pool has the same stack as its borrow.
	s.traceFresh = s.trace.Doing != 0 && s.trace.Doing&(stack.Conn|stack.Begin) == 0
}

// adopt takes the tags of the first context that has any, and the threshold of
// the last.
func (h *hold) adopt(sc *scope, muted bool) {
	if h.scope.tags == nil {
		h.scope = sc
	}
	if !muted {
		h.threshold = resolve(sc.leakThreshold, h.threshold)
	}
}

func (s *session) noteUnwrapped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold.unwrapped = s.step.Load()
}

// canLeak reports whether the session is surely out, and has not been reported.
// It needs s.mu.
func (s *session) canLeak() bool {
	p := s.pool
	return s.held && s.hold.report == nil && s.hold.threshold != never &&
		(s.hasOpen() || p.sighted.Load() || s.trace.Doing&stack.Conn != 0 && !p.blind.Load())
}

// watchHold starts the report of a leak, or else says when one could be due. It
// needs s.mu.
func (s *session) watchHold(now time.Duration) (due time.Duration) {
	if !s.canLeak() || s.reporting {
		return never
	}
	next, silence := s.reportLeak, s.hold.threshold
	if s.hold.unwrapped != 0 && s.hold.unwrapped == s.seenStep {
		next, silence = s.lookForRaw, silence/8
	}
	if due = s.activeAt + silence; now < due {
		return due
	}
	s.reporting = true
	go next()
	return never
}

// lookForRaw stands in for the calls that we do not see, such as a long COPY on
// an unwrapped connection. The silence starts when Conn.Raw is over.
func (s *session) lookForRaw() {
	busy := stack.AnyInRaw()
	s.mu.Lock()
	s.reporting, s.activeAt = false, s.pool.now()
	if !busy && s.hold.unwrapped == s.seenStep {
		s.hold.unwrapped = 0
	}
	s.mu.Unlock()
	s.pool.watchdog.poke()
}

func (s *session) reportLeak() {
	p := s.pool
	defer p.watchdog.poke()
	now := p.now()
	s.mu.Lock()
	s.reporting = false
	step := s.observe(now)
	if !s.canLeak() || now < s.activeAt+s.hold.threshold {
		s.mu.Unlock()
		return
	}
	report, holder := s.markLeaked(now)
	if p.ReclaimLeaks && s.info.Socket != nil {
		report.reclaimed = s.cut(step, closedReclaimed, fmt.Errorf(
			"%w (id %d) after %v without use: close it sooner, or mark the hold with sqlkeep.WithLeakThreshold",
			ErrReclaimed, report.id, s.hold.threshold))
	}
	s.mu.Unlock()

	if report.reclaimed {
		p.remove(s) // its holder may never return it
		go p.limiter.Load().replace(1)
	}
	p.logLeak(report, holder, slog.Bool("reclaimed", report.reclaimed))
}

// markLeaked needs s.mu.
func (s *session) markLeaked(now time.Duration) (*leakReport, holderRecord) {
	s.pool.leaks.Add(1)
	s.hold.report = &leakReport{id: leakIDs.Add(1), kind: s.kind(), since: s.hold.since, logged: make(chan struct{})}
	return s.hold.report, s.holder(now)
}

// reportUnreturned logs the connections that are still out when the pool closes.
// Those at work, or on their way back because their context has ended, are no
// leaks.
func (p *pool) reportUnreturned() {
	contexts := map[*session]context.Context{}
	p.each(func(s *session) {
		switch {
		case !s.canLeak():
		case s.trace.Doing&stack.Conn != 0:
			contexts[s] = context.Background() // no context returns a sql.Conn
		case !s.hasOpen():
		case s.watched.tx != nil:
			contexts[s] = s.watched.tx.ctx
		default:
			contexts[s] = s.watched.ctx
		}
	})
	for s, ctx := range contexts {
		if ctx.Err() != nil {
			continue
		}
		s.mu.Lock()
		if !s.canLeak() || s.step.Load()&running != 0 {
			s.mu.Unlock()
			continue
		}
		report, holder := s.markLeaked(p.now())
		s.mu.Unlock()
		p.logLeak(report, holder, slog.Bool("at_close", true))
	}
}

func (p *pool) logLeak(report *leakReport, record holderRecord, detail slog.Attr) {
	defer close(report.logged)
	h := record.resolve()
	var tags []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(h.Tags)) {
		tags = append(tags, slog.String(key, h.Tags[key]))
	}
	p.logger().Warn("sqlkeep: connection leak",
		"id", report.id, "pool", p.name, "kind", h.Kind, "held", h.Held.Round(time.Millisecond),
		slog.GroupAttrs("tags", tags...), detail, "stack", h.Stack,
		"hint", "close it, or mark a deliberate hold with sqlkeep.WithLeakThreshold")
}

// leakEnded follows up on a report, and never overtakes it.
func (s *session) leakEnded(report *leakReport, now time.Duration) {
	p := s.pool
	if report.reclaimed {
		go p.limiter.Load().replace(-1)
	}
	log := func() {
		<-report.logged
		p.logger().Info("sqlkeep: leaked connection returned",
			"id", report.id, "pool", p.name, "kind", report.kind, "held", (now - report.since).Round(time.Millisecond))
	}
	select {
	case <-report.logged:
		log()
	default:
		go log()
	}
}
