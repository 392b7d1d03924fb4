package sqlkeep

import (
	"database/sql/driver"
	"hash/maphash"
	"runtime"
	"sync/atomic"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// comment returns a statement that is sent without a prepare, and its arguments.
func (k *call) comment(query string, args []driver.NamedValue, exec bool) (string, []driver.NamedValue) {
	s := k.s
	at, ok := s.place(query)
	if !ok {
		return query, args
	}
	var caller *stack.Frame
	if !s.pool.OmitCaller {
		trace := k.trace
		if trace == nil {
			trace = &s.scratch
			s.pool.resolver.Resolve(trace, runtime.Callers(2, trace.Buffer()), 1)
		}
		caller = trace.Caller
	}
	s.startComment(caller)
	k.addContextTags()
	if s.info.Cache != nil && s.comment.PerRequest() {
		if args, ok = s.info.Cache.Bypass(args, exec); !ok {
			s.comment.DropPerRequest()
		}
	}
	return s.comment.Insert(query, at), args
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
	s.startComment(caller)
	switch {
	case trace.Doing&stack.Direct != 0:
		k.addContextTags()
	case trace.Doing&stack.TxPrepare != 0:
		s.comment.Add(k.scope.tags)
		s.comment.DropPerRequest()
	}
	return s.comment.Insert(query, at), trace.Doing
}

func (s *session) place(query string) (at int, ok bool) {
	if s.pool.OmitComments || s.muted {
		return 0, false
	}
	return sqltext.Place(query, s.info.Postgres)
}

func (s *session) startComment(caller *stack.Frame) {
	s.comment.Reset()
	if caller != nil {
		s.comment.Add(caller.Tags[:])
	}
	s.comment.Add(s.pool.tags)
}

func (k *call) addContextTags() {
	s := k.s
	s.comment.Add(k.scope.tags)
	if s.pool.Traceparent == nil {
		return
	}
	value := s.pool.Traceparent(k.ctx)
	if value == "" && k.tx != nil {
		value = s.pool.Traceparent(k.tx.ctx)
	}
	if value != "" {
		s.traceparent[0] = sqltext.NewTag("traceparent", value)
		s.traceparent[0].PerRequest = true
		s.comment.Add(s.traceparent[:])
	}
}

// prepareSites remembers where the application prepared each text. database/sql
// prepares a sql.Stmt again on every connection, from whichever line happens to
// run it, and that line would then be named for all the others.
type prepareSites struct {
	slots [4096]atomic.Pointer[prepareSite]
}

type prepareSite struct {
	hash   uint64
	caller *stack.Frame
}

var textSeed = maphash.MakeSeed()

func (p *prepareSites) caller(query string, caller *stack.Frame, again bool) *stack.Frame {
	hash := maphash.String(textSeed, query)
	slot := &p.slots[hash%uint64(len(p.slots))]
	known := slot.Load()
	if known != nil && known.hash == hash && (again || known.caller == caller) {
		return known.caller
	}
	if !again {
		slot.Store(&prepareSite{hash, caller})
	}
	return caller
}
