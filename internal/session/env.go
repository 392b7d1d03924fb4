package session

import (
	"sync/atomic"
	"time"

	"github.com/ngrok/sqlmw"

	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/metrics"
)

// Policy is the part of a pool's Config that concerns each session. Its durations
// stay as they were given, because some defaults depend on the driver.
type Policy struct {
	ValidateAfter, ValidateTimeout, KeepAlive, MaxIdleTime, MaxLifetime time.Duration

	ValidateQuery      string
	OnConnect, OnReuse []string
	// RestoresState means that OnReuse resets PostgreSQL's settings, and those from
	// before the first borrow are to be put back.
	RestoresState bool
	Interceptors  []sqlmw.Interceptor
}

// Resolve applies the meanings of zero, which is the default, and of a negative
// duration, which is off.
func Resolve(d, fallback time.Duration) time.Duration {
	switch {
	case d == 0:
		return fallback
	case d < 0:
		return never
	}
	return min(d, never)
}

// A Host is what a session tells about itself. No lock of the session's is held.
type Host interface {
	// Wake asks the watchdog for a round soon.
	Wake()
	// Gone says, perhaps repeatedly, that s no longer counts as a connection.
	Gone(s *Session)
	// FoundReadOnly says that a session's server does not take writes.
	FoundReadOnly()
}

// An Env is what the sessions of one pool share.
type Env struct {
	Policy
	Clock *metrics.Clock
	Log   *events.Log
	Host  Host

	// Alert means that a round of the watchdog is due within a tick.
	Alert atomic.Bool
	// Evictions counts the times that all sessions were retired.
	Evictions atomic.Uint64
	// RoleEpoch counts the times that a new connection could write while an old one
	// could not. Each has every older session asked for its role.
	RoleEpoch atomic.Uint64
	// DBLifetime is database/sql's own limit on a connection's age, where that does
	// not reach the sessions by itself, or 0.
	DBLifetime  atomic.Int64
	Validations atomic.Uint64

	failureEpoch atomic.Uint64 // counts broken connections
	roundTrip    atomic.Int64
	tripBefore   atomic.Int64 // the estimate when the last Trip began, or 0
	hurriedUntil atomic.Int64 // no background pings before this
	nextMeasure  atomic.Int64
	nextRoleAsk  atomic.Int64
}

func (e *Env) wake() {
	if !e.Alert.Load() {
		e.Host.Wake()
	}
}

// longestRoundTrip keeps a server's pause from being taken for its distance.
const longestRoundTrip = 500 * time.Millisecond

// RoundTrip returns the latest estimate of the time to the server and back.
func (e *Env) RoundTrip() time.Duration { return time.Duration(e.roundTrip.Load()) }

// SureRoundTrip is RoundTrip, except that a rise counts only once a second trip has
// confirmed it. One stall must not lengthen every cut-off.
func (e *Env) SureRoundTrip() time.Duration {
	const little = 15 * time.Millisecond
	if before := time.Duration(e.tripBefore.Load()); before != 0 {
		return min(e.RoundTrip(), max(before, little))
	}
	return e.RoundTrip()
}

// remeasureAt returns when a ping should tell whether one slow answer was a stall, or the server
// is now further away. A cut-off that assumed the old distance would come before a driver's
// own cancel. After a stall, the next statement usually settles it first.
func (e *Env) remeasureAt() time.Duration {
	if e.ValidateQuery != "" || e.RoundTrip() <= 25*time.Millisecond+2*e.SureRoundTrip() {
		return never
	}
	return time.Duration(e.nextMeasure.Load())
}

// A Trip times a call that gives the server no work.
type Trip struct{ start, estimate time.Duration }

// StartTrip comes just before such a call.
func (e *Env) StartTrip() Trip { return Trip{e.Clock.Now(), e.RoundTrip()} }

// EndTrip follows the answer. One stall delays all calls that are under way, so only a
// trip that began after a slow one had ended can confirm that.
func (e *Env) EndTrip(t Trip) {
	now := e.Clock.Now()
	e.tripBefore.Store(int64(t.estimate))
	e.setRoundTrip(now - t.start)
	e.nextMeasure.Store(int64(now + e.RoundTrip()))
}

func (e *Env) setRoundTrip(d time.Duration) {
	e.roundTrip.Store(int64(min(max(d, 1), longestRoundTrip)))
}

// NoteAtLeastOneTrip takes the time of any call that the server has answered. That
// confirms nothing, as the statement may be slow itself.
func (e *Env) NoteAtLeastOneTrip(d time.Duration) {
	if d < e.RoundTrip() {
		e.setRoundTrip(d)
	}
}

// noteLogin takes the time of a login, which is at least two round trips, for the first estimate.
func (e *Env) noteLogin(d time.Duration) {
	if e.RoundTrip() == 0 {
		e.setRoundTrip(d / 2)
	}
}

// Allowance is the longest wait that is cheap for a caller with the deadline: a
// twentieth of its time.
func Allowance(deadline time.Time) time.Duration { return time.Until(deadline) / 20 }

// Affords reports whether a wait of d is within the Allowance of the deadline, which
// is zero for none. Where it is not, background pings pause too, since a caller would
// have to wait for one that it meets.
func (e *Env) Affords(deadline time.Time, d time.Duration) bool {
	const pause = time.Minute
	if deadline.IsZero() || d <= Allowance(deadline) {
		return true
	}
	if d > time.Millisecond { // below that, nobody would notice the wait
		e.hurriedUntil.Store(int64(e.Clock.Now() + pause))
	}
	return false
}
