package dblog

import (
	"bytes"
	"time"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

// postgresState is what the lines so far have shown of the server's settings.
type postgresState struct {
	// logsFastSteps is set by a statement timed below 1 ms, the least threshold
	// other than 0.
	logsFastSteps bool
	// splitsLines is set once a statement or a duration has come on its own.
	splitsLines bool
	// guessed counts durations paired with a statement of an unknown session.
	guessed int
	// tabFreePrefix is set once this log has a statement whose prefix has no tab.
	tabFreePrefix bool
	// displaced counts continuation lines whose tab does not open the line.
	displaced int
	// formats holds those of the logs that had durations.
	formats []*format
}

// step is what a message says the server did.
type step uint8

const (
	stepNone step = iota
	stepStatement
	stepParse
	stepBind
	stepExecute
	stepFetch
	// stepError ends a statement without a duration.
	stepError
)

// message is the part of an entry that the three formats share.
type message struct {
	step    step
	sql     []byte
	timed   bool
	elapsed time.Duration
}

// parseMessage reports false for a message that says nothing about statements.
func (r *Reader) parseMessage(severity, text []byte) (m message, ok bool) {
	switch string(severity) {
	case "LOG":
	case "ERROR", "FATAL":
		return message{step: stepError}, r.postgres.splitsLines
	default:
		return m, false
	}
	text = bytes.TrimSpace(text)
	if text, m.timed = cutPrefix(text, "duration: "); m.timed {
		m.elapsed, text, ok = cutDecimal(text, time.Millisecond)
		if !ok || !hasPrefix(text, " ms") {
			r.damaged++
			return m, false
		}
		if text = bytes.TrimSpace(text[len(" ms"):]); len(text) == 0 {
			return m, true
		}
	}
	switch {
	case hasPrefix(text, "statement:"):
		m.step = stepStatement
	case hasPrefix(text, "execute fetch from "):
		m.step = stepFetch
	case hasPrefix(text, "execute "):
		m.step = stepExecute
	case m.timed && hasPrefix(text, "bind "):
		m.step = stepBind
	case m.timed && hasPrefix(text, "parse "):
		m.step = stepParse
	case hasPrefix(text, "fastpath function call: "):
		m.step, m.sql = stepStatement, text
		return m, true
	default:
		// This includes auto_explain's plans, which repeat a statement's duration.
		return m, false
	}
	// A statement's name can hold a colon, but hardly one before a space.
	_, m.sql, _ = bytes.Cut(text, []byte(": "))
	return m, true
}

// handle joins a message to the others of its execution.
func (r *Reader) handle(m *message, session []byte, at time.Time, timeErr error) {
	if m.step != stepError {
		r.checkTime(timeErr)
	}
	e := &r.current
	*e = Execution{
		Statement: sqltext.NewStatement(m.sql, sqltext.Postgres),
		Elapsed:   m.elapsed,
		At:        at,
		Partial:   m.step == stepFetch,
	}
	key := pendingKey{session: hash(session)}
	var open *pending
	if r.postgres.splitsLines {
		open = r.pending.byKey[key]
	}
	switch {
	case m.step == stepError:
		r.fail(open)
	case m.step == stepNone:
		r.loneDuration(key, open, e)
	case !m.timed:
		r.announce(key, open, m, e)
	default:
		r.timedStep(key, open, m, e)
	}
}

// fail keeps the session's next duration from being taken for a failed statement's.
func (r *Reader) fail(open *pending) {
	if open != nil && open.stage == announced && open.Elapsed == 0 {
		r.pending.remove(open)
		return
	}
	r.pending.drop(open)
}

func (r *Reader) loneDuration(key pendingKey, open *pending, e *Execution) {
	r.postgres.splitsLines = true
	switch {
	case open == nil:
		r.pending.add(key, unexplained, e).lines = 1
	case open.stage == announced:
		r.noteDuration(e.Elapsed)
		if key.session == 0 {
			r.postgres.guessed++
		}
		open.Elapsed += e.Elapsed
		open.At = e.At
		r.pending.remove(open)
		r.emit(&open.Execution)
	default:
		if open.lines == 2 {
			r.textless++
		}
		open.earlier, open.Elapsed, open.lines = open.Elapsed, e.Elapsed, 2
	}
}

func (r *Reader) announce(key pendingKey, open *pending, m *message, e *Execution) {
	r.postgres.splitsLines = true
	if m.step == stepExecute {
		r.absorbSteps(stepKey(key, m), e)
	}
	r.absorbDurations(open, m, e)
	r.pending.add(key, announced, e)
}

func (r *Reader) timedStep(key pendingKey, open *pending, m *message, e *Execution) {
	r.noteDuration(m.elapsed)
	r.pending.drop(open)
	switch m.step {
	case stepParse:
		r.prepare(stepKey(key, m), parsed, e)
	case stepBind:
		r.prepare(stepKey(key, m), bound, e)
	case stepExecute:
		r.absorbSteps(stepKey(key, m), e)
		r.emit(e)
	default:
		r.emit(e)
	}
}

// stepKey goes by text, not by name: pgx describes a statement and then parses
// it again, and lib/pq leaves most statements unnamed.
func stepKey(key pendingKey, m *message) pendingKey {
	key.text = hash(m.sql) | 1
	return key
}

func (r *Reader) noteDuration(d time.Duration) {
	r.timed++
	if d < time.Millisecond {
		r.postgres.logsFastSteps = true
	}
}

// prepare holds a parse or a bind until its execute.
func (r *Reader) prepare(key pendingKey, st stage, e *Execution) {
	p := r.pending.byKey[key]
	if p != nil && p.stage == parsed && (r.postgres.logsFastSteps || st == bound && p.near(e)) {
		p.stage, p.At = st, e.At
		p.Elapsed += e.Elapsed
		return
	}
	r.pending.drop(p)
	r.pending.add(key, st, e)
}

// absorbSteps adds to an execute the parse and the bind that were logged with text.
func (r *Reader) absorbSteps(key pendingKey, e *Execution) {
	p := r.pending.byKey[key]
	if p == nil || !r.postgres.logsFastSteps && !p.near(e) {
		r.pending.drop(p)
		return
	}
	e.Elapsed += p.Elapsed
	r.pending.remove(p)
}

// absorbDurations adds to an execute the parse and the bind that were logged without.
func (r *Reader) absorbDurations(open *pending, m *message, e *Execution) {
	if open == nil || open.stage != unexplained || m.step != stepExecute {
		r.pending.drop(open)
		return
	}
	e.Elapsed += open.earlier + open.Elapsed
	r.pending.remove(open)
}
