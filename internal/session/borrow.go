package session

import (
	"context"
	"database/sql/driver"
	"errors"
	"log/slog"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/dialect"
	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// A Hold says who has a session, and since when.
type Hold struct {
	Since     time.Duration
	Stack     *callsite.Stack // that took the session
	Last      *callsite.Stack // of the last statement, or nil
	Goroutine uintptr
	Tags      *sqltext.Tags // of the holder's context, or nil
	Threshold time.Duration // the silence that makes the hold a leak
	// Unwrapped means that the holder has had the driver's own connection, on which
	// we see no calls.
	Unwrapped bool
	Leak      *Leak // once it has been reported
}

// A Leak is a hold that has been reported.
type Leak struct {
	ID   uint64
	Kind string
}

// borrow is all that lasts for one borrow.
type borrow struct {
	Hold
	Bounds
	cutErr error

	// Only the borrower touches these.
	failed       bool // the server has answered a call with an error
	statusHidden bool // so that the driver may not know the transaction's status
}

// LastResort is how long a borrower waits for a check that no race has decided,
// unless Policy.ValidateTimeout is set.
const LastResort = 30 * time.Second

// A Request asks for a session.
type Request struct {
	Ctx    context.Context
	Handle *Handle
	Hold   Hold          // whose Since is now
	Asked  time.Duration // when the caller began to wait
	// Own means that the session was opened just now, with the caller's context.
	Own bool
	// Reset means that database/sql has asked for the driver's ResetSession.
	Reset bool
	Setbacks
	// After is the check that the caller has just waited for, or nil.
	After *Check
}

// Setbacks is what a caller has been through, in all of its tries.
type Setbacks struct {
	// Failures counts the sessions that have failed a check or a reset. One that has lost a
	// race is none, since the winner stands ready.
	Failures int16
	Closed   int16 // sessions that a peek has found dead, which costs no time
	Refusals int16 // earlier tries that ended without a session
}

// Borrow lends the session, or else returns a check that must end first. It fails
// with driver.ErrBadConn if the session is unfit, or no longer the handle's.
func (s *Session) Borrow(r *Request) (*Check, error) {
	now := r.Hold.Since
	s.mu.Lock()
	if s.handle != r.Handle {
		s.mu.Unlock()
		return nil, driver.ErrBadConn
	}
	if s.state.owner == nobody && !r.Own {
		s.prepareToLend(r)
	}
	lent := s.state.change(lend)
	check, fit := s.check, s.state.life == open
	s.awaited = fit && !lent
	if lent {
		s.borrow.Hold, s.borrow.Ctx, s.borrow.Limit = r.Hold, r.Ctx, never
		s.times.Waits.Add(now - r.Asked)
	}
	s.mu.Unlock()

	switch {
	case !fit:
		if r.After != nil && !r.After.Lost.Load() {
			r.Failures++
		}
		return nil, driver.ErrBadConn
	case !lent:
		return check, nil
	}
	s.env.wake()
	if s.Driver.resetter != nil && (r.Reset || !r.Own && s.health.used) {
		if err := s.resetDriver(r.Ctx); err != nil {
			r.Failures++
			return nil, err
		}
	}
	return nil, nil
}

// prepareToLend dooms the session or starts a check, if either is called for. Of the
// rules for a ping, the first that applies decides: evidence from the socket comes
// before the application's query, and mere silence last. It needs s.mu.
func (s *Session) prepareToLend(r *Request) {
	now, h := r.Hold.Since, &s.health
	s.retire(now)
	if s.state.life != open {
		return
	}
	w := s.owedWork(now)
	if r.After != nil {
		w &^= flush // one share of a backlog is enough for one borrower
	}
	if w.has(askRole) && !h.refusedAgain && !s.hasTimeFor(r.Ctx) {
		w &^= askRole // it stays owed, to a caller with more time or until another write fails
	}
	link, doubtful := dialect.Unseen, now-h.answeredAt >= s.limits.validateAfter || s.suspect()
	if s.Traits.HasLink && (doubtful || !h.used || !s.Traits.PeeksOnReset) {
		link = s.Dialect.Peek()
	}
	validates, pings := s.Validates(), false
	switch {
	case link == dialect.Dead:
		if s.doom(ClosedByServer); r.After == nil {
			r.Closed++
		}
		return
	case r.After != nil && r.After.work.proves(s.env):
		s.Dialect.Pinged()
	case link == dialect.Pending:
		w, pings = w|pending, true
	case h.openTx != nil: // a ping would keep the server from ending it
	case s.env.ValidateQuery != "":
		pings = validates && (now-h.validatedAt >= s.limits.validateAfter || s.suspect())
	case h.owed.has(askID), validates && (doubtful ||
		// We stop this driver's own retry, so we must find the dead ones first.
		link == dialect.Unseen && s.Traits.RetriesUnsafely):
		deadline, _ := r.Ctx.Deadline()
		pings = s.env.Affords(deadline, s.env.RoundTrip())
	}
	if !pings && h.openTx == nil && s.Traits.HasLink && s.Dialect.PingsOnReset() {
		// Ours takes its place, since ours can be raced. The bare driver would not ping
		// before a first use, and within four round trips its ping can only do harm.
		if pings = h.used && s.hasTimeFor(r.Ctx); !pings {
			s.Dialect.Pinged()
		}
	}
	if pings {
		w |= ping | h.owed&askID
	}
	if w != 0 {
		s.startCheck(w)
	}
}

// hasTimeFor reports whether a caller's statement still fits after one more round trip.
func (s *Session) hasTimeFor(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > 4*s.env.RoundTrip()
}

func (s *Session) suspect() bool { return s.health.failureEpoch != s.env.failureEpoch.Load() }

// resetDriver runs the driver's own hook, with the borrower's context as the bare
// driver would have it.
func (s *Session) resetDriver(ctx context.Context) error {
	if s.Traits.Embedded && ctx.Done() != nil {
		ctx = context.WithoutCancel(ctx) // an interrupt could cost the database
	}
	if s.Traits.ResetMayBlock {
		s.Publish(Bounds{Ctx: ctx, Limit: s.env.Clock.Now() + Resolve(s.env.ValidateTimeout, LastResort)}, nil, nil, 0)
		s.Enter()
	}
	var why Reason
	// database/sql ignores every other error of ResetSession.
	if err := s.Driver.resetter.ResetSession(ctx); err != nil && errors.Is(err, driver.ErrBadConn) {
		why = FailedCheck
	} else if s.Traits.ResetClearsState && s.run(withoutValues{ctx}, s.env.OnConnect) != nil {
		why = FailedReset
	}
	cut := false
	if s.Traits.ResetMayBlock {
		cut = s.Leave(0)
		s.Publish(Bounds{Ctx: ctx, Limit: never}, nil, nil, 0)
	}
	if why == 0 && !cut {
		return nil
	}
	return s.failReset(ctx, why)
}

// failReset takes the session back from a borrower for whom the driver has refused it.
func (s *Session) failReset(ctx context.Context, why Reason) error {
	switch {
	case s.Traits.PeeksOnReset:
		why = ClosedByServer
	case ctx.Err() != nil:
		why = Timeout
	case s.health.openTx != nil:
		why = OpenTransaction // pgx refuses these itself
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doom(why)
	s.takeBack()
	return driver.ErrBadConn
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// Disown ends a borrow that only set the session up. Unlike Return it counts as no use,
// so nothing resets what was set.
func (s *Session) Disown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeBack()
}

// takeBack needs s.mu.
func (s *Session) takeBack() {
	s.borrow = borrow{}
	s.state.change(giveBack)
}

// NoteUnwrapped says that the borrower has been given the driver's connection.
func (s *Session) NoteUnwrapped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.borrow.Unwrapped = true
}

// Return ends the borrow, and reports whether the session can be lent again. It
// does no I/O.
func (s *Session) Return(now time.Duration) (fit bool) {
	s.LeaveOnPanic()
	inTx, manual := false, s.health.manualCommit
	if s.Broken() {
		s.DoomBroken()
	} else if s.Traits.HasLink {
		inTx, manual = s.Dialect.InTransaction(), s.Dialect.ManualCommit()
	}
	h, b := &s.health, &s.borrow
	if !inTx && h.openTx != nil {
		s.endOpenTx()
	}

	s.mu.Lock()
	if (inTx || b.statusHidden) && h.openTx == nil && s.state.life == open {
		s.judgeOpenTx(manual)
	}
	h.manualCommit = manual
	h.usedAt, h.used = now, true
	if len(s.env.OnReuse) > 0 {
		h.owed |= clean
	}
	s.retire(now)
	s.times.Holds.Add(now - b.Since)
	leak, since := b.Leak, b.Since
	s.takeBack()
	fit = s.state.life == open
	s.mu.Unlock()

	s.env.wake()
	if leak != nil {
		s.logLeakEnded(leak, now-since)
	}
	return fit
}

// judgeOpenTx deals with a transaction that this borrow has begun and not ended.
// It needs s.mu.
func (s *Session) judgeOpenTx(manual bool) {
	b := &s.borrow
	hold := b.Hold
	hold.Leak, s.health.openTx = nil, &hold
	doing := b.Stack.Doing
	abandoned := b.failed || doing.Has(callsite.Conn|callsite.Begin) && !doing.Has(callsite.Unknown)
	switch {
	case manual && (s.health.manualCommit || !abandoned): // that is how the pool is used
	case !abandoned:
		// A program with one connection may send the COMMIT in the same way.
		s.env.Log.Post(events.BegunOnPool, func() []slog.Attr {
			return []slog.Attr{
				slog.String("stack", hold.Stack.String()),
				slog.String("hint", "the next statement may get another connection: use BeginTx"),
			}
		})
	case b.statusHidden:
		s.health.owed |= askStatus
	default:
		s.doomLeftOpen()
	}
}

// doomLeftOpen needs s.mu.
func (s *Session) doomLeftOpen() {
	hold := *s.health.openTx
	s.doom(OpenTransaction)
	s.env.Log.Post(events.LeftOpen, func() []slog.Attr {
		return append([]slog.Attr{slog.String("stack", hold.Stack.String())}, append(Details(s, hold.Last),
			slog.String("hint", "its connection was closed, which rolls it back: commit or roll back first"))...)
	})
}

// Details returns the log's attributes for a session's id and a holder's last
// statement, as far as they are known.
func Details(s *Session, last *callsite.Stack) (attrs []slog.Attr) {
	if id := s.Dialect.SessionID(); id != 0 {
		attrs = append(attrs, slog.Int64("session_id", id))
	}
	if last != nil {
		attrs = append(attrs, slog.String("last_statement", last.Name().String()))
	}
	return attrs
}

// endOpenTx forgets a transaction that an earlier borrow left open.
func (s *Session) endOpenTx() {
	s.mu.Lock()
	hold := s.health.openTx
	s.health.openTx = nil
	s.mu.Unlock()
	if hold != nil && hold.Leak != nil {
		s.logLeakEnded(hold.Leak, s.env.Clock.Now()-hold.Since)
	}
}

func (s *Session) logLeakEnded(leak *Leak, held time.Duration) {
	s.env.Log.Write(events.LeakEnded, events.Attrs(
		slog.Uint64("id", leak.ID), slog.String("kind", leak.Kind), slog.Duration("held", held.Round(time.Millisecond))))
}

// Attach gives a session from the queue to a handle whose caller waits for it.
func (s *Session) Attach(h *Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handle, s.awaited = h, true
}

// StopWaiting says that h's caller no longer waits for the session. It reports
// whether h still has a session that can be lent.
func (s *Session) StopWaiting(h *Handle) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handle != h {
		return false
	}
	s.awaited = false
	return s.state.life == open
}

// Detach takes a session that is not borrowed away from h. It reports false if h
// has lost it already.
func (s *Session) Detach(h *Handle) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handle != h {
		return false
	}
	s.handle, s.awaited = nil, false
	return true
}

// Steal takes the session away from a handle that is idle, if it can be lent.
func (s *Session) Steal() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handle == nil || s.awaited || s.state.owner == borrower || s.state.life != open {
		return false
	}
	s.handle = nil
	return true
}
