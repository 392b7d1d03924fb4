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
	unwrapped bool // the application has had the driver's own connection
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
	s.watched = watched{ctx: ctx, limit: now + s.policy.checkLimit}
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
	s.hold.unwrapped = true
}

// canLeak reports whether the borrower has something left to close, and has not
// been reported. It needs s.mu.
func (s *session) canLeak() bool {
	return s.held && s.hold.report == nil && s.hold.threshold != never &&
		(s.hasOpen() || s.trace.Doing&stack.Conn != 0 && !s.pool.blind.Load())
}

// watchHold starts the report of a leak, or else says when one could be due. It
// needs s.mu.
func (s *session) watchHold(now time.Duration) (due time.Duration) {
	if s.hold.report != nil || s.reporting {
		return never
	}
	due = s.activeAt + s.hold.threshold
	if now < due {
		return due
	}
	if s.canLeak() {
		s.reporting = true
		go s.reportLeak(s.hold.unwrapped)
	}
	return never
}

func (s *session) reportLeak(unwrapped bool) {
	p := s.pool
	defer p.watchdog.poke()
	// Work on an unwrapped connection, such as a long COPY, makes no call of ours.
	busy := unwrapped && stack.AnyInRaw()

	now := p.now()
	s.mu.Lock()
	s.reporting = false
	step := s.observe(now)
	if busy {
		s.activeAt = now
	}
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
	now := p.now()
	var logs []func()
	type candidate struct {
		s *session
		w watched
	}
	var candidates []candidate
	p.each(func(s *session) { candidates = append(candidates, candidate{s, s.watched}) })
	for _, c := range candidates {
		s := c.s
		ending := c.w.tx != nil && c.w.tx.ctx.Err() != nil || c.w.tx == nil && c.w.ctx != nil && c.w.ctx.Err() != nil
		s.mu.Lock()
		if s.canLeak() && s.step.Load()&running == 0 && (!ending || s.trace.Doing&stack.Conn != 0) {
			report, holder := s.markLeaked(now)
			logs = append(logs, func() { p.logLeak(report, holder, slog.Bool("at_close", true)) })
		}
		s.mu.Unlock()
	}
	for _, log := range logs {
		log()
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
