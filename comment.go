package sqlkeep

import (
	"database/sql/driver"
	"hash/maphash"
	"sync"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// traceToFill returns the buffer for the caller's stack, if the comment needs it
// and the borrow has not captured it.
func (k *call) traceToFill() *stack.Trace {
	s := k.s
	if k.trace != nil || s.pool.OmitCaller || !s.comments() {
		return nil
	}
	k.trace = &s.scratch
	return k.trace
}

func (s *session) comments() bool { return !s.pool.OmitComments && !s.muted }

// comment returns a statement that is sent without a prepare, and its arguments.
func (k *call) comment(query string, args []driver.NamedValue, exec bool) (string, []driver.NamedValue) {
	s := k.s
	at, ok := s.place(query)
	if !ok {
		return query, args
	}
	var caller *stack.Frame
	if !s.pool.OmitCaller {
		caller = k.trace.Caller
	}
	var buf [usualTags]*sqltext.Tag
	c := k.merge(buf[:0], caller, true)
	if s.info.Cache != nil && c.PerRequest() {
		if args, ok = s.info.Cache.Bypass(args, exec); !ok {
			c = c.DropPerRequest()
		}
	}
	return c.Insert(query, at), args
}

// commentPrepared returns the text to prepare, and what database/sql is
// preparing it for. The text outlasts the context unless it is for one call or
// one transaction.
func (k *call) commentPrepared(query string) (string, stack.Op) {
	s, trace := k.s, k.trace
	if trace == nil {
		trace = &s.scratch
		s.pool.resolver.Capture(trace, 1)
	}
	at, ok := s.place(query)
	if !ok {
		return query, trace.Doing
	}
	caller := trace.Caller
	if s.pool.OmitCaller {
		caller = nil
	} else if trace.Doing&(stack.Direct|stack.TxPrepare) == 0 {
		caller = s.pool.preparedAt.caller(query, caller, trace.Doing&stack.Reprepare != 0)
	}
	var buf [usualTags]*sqltext.Tag
	c := k.merge(buf[:0], caller, trace.Doing&(stack.Direct|stack.TxPrepare) != 0)
	if trace.Doing&stack.Direct == 0 {
		c = c.DropPerRequest()
	}
	return c.Insert(query, at), trace.Doing
}

func (s *session) place(query string) (at int, ok bool) {
	if !s.comments() {
		return 0, false
	}
	return sqltext.Place(query, s.info.Postgres)
}

// usualTags is how many tags a comment can have without an allocation.
const usualTags = 32

// merge gathers a statement's tags in buf.
func (k *call) merge(buf sqltext.Comment, caller *stack.Frame, fromContext bool) sqltext.Comment {
	p := k.s.pool
	c := buf.With(p.tags)
	if caller != nil {
		c = c.With(caller.Tags[:])
	}
	if fromContext {
		c = c.With(k.scope.tags)
		if p.Traceparent != nil {
			c = c.With(k.traceparent())
		}
	}
	return c
}

func (k *call) traceparent() sqltext.Tags {
	s := k.s
	value := s.pool.Traceparent(k.ctx)
	if value == "" && k.tx != nil {
		value = s.pool.Traceparent(k.tx.ctx)
	}
	if value == "" {
		return nil
	}
	s.traceparent[0] = sqltext.NewTag("traceparent", value)
	s.traceparent[0].PerRequest = true
	return s.traceparent[:]
}

// prepareSites remembers where the application prepared each text. database/sql
// prepares a sql.Stmt again on every connection, from whichever line happens to
// run it, and that line would then be named for all the others.
type prepareSites struct {
	mu      sync.Mutex
	callers map[uint64]*stack.Frame // by the hash of the text
}

const maxPrepareSites = 10_000

var textSeed = maphash.MakeSeed()

func (p *prepareSites) caller(query string, caller *stack.Frame, again bool) *stack.Frame {
	hash := maphash.String(textSeed, query)
	p.mu.Lock()
	defer p.mu.Unlock()
	known, ok := p.callers[hash]
	switch {
	case again && ok:
		return known
	case again:
		return caller
	case p.callers == nil:
		p.callers = map[uint64]*stack.Frame{}
	case !ok && len(p.callers) >= maxPrepareSites:
		for victim := range p.callers {
			delete(p.callers, victim)
			break
		}
	}
	p.callers[hash] = caller
	return caller
}
