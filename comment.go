package sqlkeep

import (
	"context"
	"database/sql/driver"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/dialect"
	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// comment makes k.query from a statement that is sent without a prepare.
func (k *call) comment(plain string) {
	k.plain, k.query = plain, plain
	var at sqltext.Spot
	ready := k.stack.Ready(plain)
	if ready != nil {
		at = ready.At
	} else if spot, ok := k.place(plain); ok {
		at = spot
	} else {
		return
	}

	var c sqltext.Comment
	k.tag(&c)
	c.Traceparent = k.traceparent()
	k.perRequest, k.routed = c.PerRequest(), k.s.Traits.CachesText
	if !k.perRequest && ready != nil && ready.Commented != "" && ready.Context == c.Context.Text() {
		k.query = ready.Commented
		return
	}
	if k.perRequest { // any other text may stay in a driver's cache, and its whole sheet with it
		c.Pad = &k.s.Pad
	}
	k.query = c.Insert(plain, at)
	if ready == nil || !k.perRequest {
		k.remember(at)
	}
}

func (k *call) remember(at sqltext.Spot) {
	r := callsite.Ready{Plain: k.plain, At: at}
	if !k.perRequest {
		r.Context, r.Commented = k.scope.tags.Text(), k.query
	}
	k.c.pool.sites.Remember(k.stack, r)
}

// route keeps the comment from costing the driver's statement cache anything, if need be
// by leaving out the request's tags, and then all. It returns the arguments to send.
func (k *call) route(args []driver.NamedValue, exec bool) []driver.NamedValue {
	for {
		s := dialect.Statement{Plain: k.plain, Commented: k.query, Args: args, Exec: exec, PerRequest: k.perRequest}
		if routed, ok := k.s.Dialect.Route(s); ok {
			return routed
		}
		if k.query = k.plain; k.perRequest {
			c := sqltext.Comment{OmitPerRequest: true}
			k.tag(&c)
			at, _ := k.place(k.plain)
			k.query, k.perRequest = c.Insert(k.plain, at), false
		}
	}
}

// commentPrepared returns the text to prepare, with the tags that stay true for as
// long as it lives. version is that of a statement that outlives its borrow.
func (k *call) commentPrepared(plain string) (text string, version uint64) {
	if skipped := k.c.skipped; plain != "" && plain == skipped.plain && k.stack.Doing.Has(callsite.Direct) {
		k.c.skipped.plain = ""
		return skipped.commented, 0
	}
	var c sqltext.Comment
	k.tag(&c)
	if doing := k.stack.Doing; doing.Has(callsite.Direct | callsite.TxPrepare) {
		c.Traceparent, c.OmitPerRequest = k.traceparent(), !doing.Has(callsite.Direct)
	} else {
		p := k.c.pool.sites.NotePrepare(plain, k.stack)
		c.Line, c.Handler, c.Context, version = p.Tags, &noScope.tags, &noScope.tags, p.Version
	}
	if at, ok := k.place(plain); ok {
		return c.Insert(plain, at), version
	}
	return plain, version
}

// tag gives c the tags of the call's site and context.
func (k *call) tag(c *sqltext.Comment) {
	c.Line, c.Handler, c.Context = k.stack.LineTags(), k.stack.HandlerTags(), &k.scope.tags
}

func (k *call) place(query string) (sqltext.Spot, bool) {
	p, traits := k.c.pool, &k.s.Traits
	if p.OmitComments || k.c.hasOuterWrapper {
		return sqltext.Spot{}, false
	}
	// On SQLite a suffix changes column names and results.
	return sqltext.Place(query, traits.Syntax, p.CommentAtEnd && !traits.Embedded)
}

func (k *call) traceparent() string {
	if of := k.c.pool.Traceparent; of != nil {
		return k.traceFrom(of)
	}
	return ""
}

// traceFrom asks about the call's context, and then its transaction's.
func (k *call) traceFrom(of func(context.Context) string) string {
	value := of(k.ctx)
	if value == "" && k.tx != nil {
		return of(k.tx.ctx)
	}
	return value
}
