package probe

import (
	"context"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/metrics"
	"github.com/sqlkeep/sqlkeep/internal/monitor"
	"github.com/sqlkeep/sqlkeep/internal/queue"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// A win is a race that a fresh connection has won.
type win struct {
	at   time.Duration
	next chan struct{} // closed by the next
}

// lateness returns how long a check may take before it is raced.
func (p *Prober) lateness() time.Duration { return max(50*time.Millisecond, 4*p.env.SureRoundTrip()) }

// Await waits for a check on a borrower's behalf, and has it raced once it is late.
// It reports false if ctx ends or giveUpAt comes first.
func (p *Prober) Await(ctx context.Context, giveUpAt time.Duration, s *session.Session, check *session.Check) bool {
	now := p.env.Clock.Now()
	raceAt, abandonAt := max(check.Started+p.lateness(), check.NextRace), metrics.Never
	if p.env.ValidateTimeout == 0 && s.Remote() {
		abandonAt = now + session.LastResort
	}
	timer := time.NewTimer(metrics.Never)
	defer timer.Stop()
	for now < giveUpAt && ctx.Err() == nil {
		timer.Reset(min(raceAt, abandonAt, giveUpAt) - now)
		select {
		case <-check.Done:
			p.awaitWriter(ctx, giveUpAt)
			return true
		case <-ctx.Done():
		case <-timer.C:
		}
		if now = p.env.Clock.Now(); now >= raceAt || !check.Raced.Load() {
			deadline, _ := ctx.Deadline()
			if left := giveUpAt - now; left < time.Until(deadline) {
				deadline = time.Now().Add(left)
			}
			p.race(s, check, deadline)
			raceAt, check.NextRace = metrics.Never, now+p.queue.RetryAfter()
		}
		if now >= abandonAt {
			s.Abandon(check, func() {})
		}
	}
	return false
}

// race sets a fresh connection against a check that a borrower waits for, once
// that is late. If only the fresh one answers, it takes the session's place. If the
// server answers neither, the borrower goes on waiting as it would on the bare
// driver.
//
// The race outlasts its borrower, so that callers with short deadlines are rid of a
// dead session too. A later borrower adds one connection to it, as it would have opened
// on the bare driver, since the network may have come back too late for the others.
func (p *Prober) race(s *session.Session, check *session.Check, deadline time.Time) {
	if !s.Remote() {
		return
	}
	joins, turn := check.Raced.Swap(true), queue.Race{Overtakes: true, Deadline: deadline}
	if joins {
		if check.Joined != nil {
			close(check.Joined)
		}
		check.Joined = make(chan struct{})
		turn.Replaced = check.Joined
	}
	go func() {
		if !joins {
			defer check.Raced.Store(false)
		}
		ctx, cancel := context.WithCancel(p.life)
		defer cancel()
		go func() {
			select {
			case <-check.Done:
				cancel()
			case <-ctx.Done():
			}
		}()
		if !sleep(ctx, check.Started+p.lateness()-p.env.Clock.Now()) {
			return
		}
		for limit := p.limit(); ; limit, turn.Overtakes = 2*limit, false {
			turn.Won = p.won(check, joins)
			p.raceOnce(ctx, limit, &turn, s, check)
			if joins || !sleep(ctx, time.Second) || !s.View().Awaited {
				return
			}
		}
	}()
}

// won returns a channel that is closed when a race for check need not wait for its turn.
// While the server may only be slow, one more connection is enough for it to bear.
func (p *Prober) won(check *session.Check, joins bool) <-chan struct{} {
	switch last := p.lastWin.Load(); {
	case last.at > check.Started-time.Second:
		closed := make(chan struct{})
		close(closed)
		return closed
	case joins: // or a win would start several logins for each session
		return nil
	default:
		return last.next
	}
}

func (p *Prober) raceOnce(race context.Context, limit time.Duration, turn *queue.Race, s *session.Session, check *session.Check) {
	_ = p.queue.Probe(race, limit, turn, func(ctx context.Context, fresh *session.Session) {
		start := p.env.Clock.Now()
		if ask(ctx, fresh, func(ctx context.Context) error { return fresh.Rival(ctx, check) }) != nil {
			_ = fresh.Close(session.Unused)
			return
		}
		// A server that has just woken, or a pooler's queue, may answer out of order.
		// A check that has outlasted another's race has had time enough for that.
		grace := 2 * (p.env.Clock.Now() - start)
		if p.lastWin.Load().at <= check.Started {
			grace = max(grace, 25*time.Millisecond)
		}
		won := sleep(race, min(grace, time.Second)) && s.Abandon(check, func() {
			check.Lost.Store(true)
			close(p.lastWin.Swap(&win{at: p.env.Clock.Now(), next: make(chan struct{})}).next)
			p.queue.Replace(s, fresh)
		})
		if !won {
			_ = fresh.Close(session.Unused)
		}
	})
}

// EndIfDead ends a call whose host has stopped acknowledging, with err, if a fresh
// connection shows that the fault is not on our side.
func (p *Prober) EndIfDead(v session.View, err error) {
	proved := func() bool {
		at := time.Duration(p.provedAt.Load())
		return at > 0 && p.env.Clock.Now() < at+time.Second
	}
	if !proved() {
		_ = p.with(p.life, func(ctx context.Context, fresh *session.Session) {
			if ask(ctx, fresh, fresh.Ping) == nil {
				p.provedAt.Store(int64(p.env.Clock.Now()))
			}
		})
	}
	if !proved() {
		sleep(p.life, time.Second)
		return
	}
	// If the network has only just come back, a probe may yet be answered.
	if v.Session.Dialect.Unacknowledged() >= monitor.DeadAfter {
		v.Session.Cut(v.Activity, session.DeadHost, err)
	}
}
