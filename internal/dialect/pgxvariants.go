package dialect

import (
	"container/list"
	"database/sql/driver"
	"hash/maphash"
	"reflect"
	"strings"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

// variants keeps the comments on one statement from costing pgx more than the
// statement alone would.
//
// The first variant goes through pgx's cache of server statements as the bare text
// would. The others are sent unnamed, with a description that they all share: one
// round trip, the same conversion of arguments, and nothing left on the server.
//
// The server refuses a named statement whose result has changed with the schema,
// and so pgx learns that its description is stale. For an unnamed one we must
// compare the result ourselves, which is too late for a write. So a write that returns
// rows is sent only in the variants that have a server statement.
type variants struct {
	caches  pgxCaches
	result  reflect.Value // the connection's field for the columns of the last result
	byPlain map[string]*family
	recent  list.List // of the families, which are those that bare pgx would have cached
	others  int       // how many all families have
	crowded bool      // others have pushed out a first variant, and are since held to most
	most    int
	uses    map[uint64]uint8 // by the hash of a variant that has no server statement
	last    routed
	layout  layout
}

// A family is the variants of one statement.
type family struct {
	plain  string
	place  *list.Element
	isRead bool
	// These have server statements.
	first  string
	others map[string]struct{}
}

// noFamily is for a statement that the application sends unnamed.
var noFamily = &family{}

// promoteAfter is how many uses earn a variant a server statement, since the server
// plans an unnamed one on every call.
const promoteAfter = 16

var seed = maphash.MakeSeed()

type routed struct {
	plain, text string // as the caches see them
	family      *family
	how         routing
	// unnamed means that the description cache has an entry for text until Sent.
	unnamed bool
	shared  reflect.Value // the description that it was sent with, unless pgx asked
}

// errStale has the words and the code of the server's error for a named statement.
var errStale = staleError{}

type staleError struct{}

func (staleError) Error() string {
	return "sqlkeep: cached plan must not change result type (SQLSTATE 0A000)"
}
func (staleError) SQLState() string { return "0A000" }

// routing is what pgx would do with a statement.
type routing uint8

const (
	uncached routing = iota
	named            // a server statement, which we may choose to avoid
	unnamed          // a cached description
	ownText          // an entry for each variant, with no way round it
)

// pgxCaches is the part that differs between pgx v4 and v5.
type pgxCaches interface {
	// read says how s would be sent, and gives the keys for its two texts.
	read(s Statement) (how routing, plain, text string)
	// room gives the size of the statement cache, and how much of it is in use.
	room() (capacity, used int)
	// statement and description return a cached *pgconn.StatementDescription, or nil.
	statement(text string) reflect.Value
	description(text string) reflect.Value
	putDescription(text string, description reflect.Value)
	dropDescription(text string)
	dropStatement(text string, forGood bool)
	dropAll()
	// sendUnnamed makes the next call use the description cache, until restore.
	sendUnnamed(args []driver.NamedValue) []driver.NamedValue
	restore()
}

func (v *variants) Route(s Statement) ([]driver.NamedValue, bool) {
	if v.last.unnamed { // the call before ended in a panic
		_ = v.Sent(false)
	}
	how, plain, text := v.caches.read(s)
	v.last = routed{plain: plain, text: text, how: how}
	switch how {
	case uncached:
		return s.Args, true
	case ownText:
		return s.Args, !s.PerRequest
	}

	f := noFamily
	if how == named {
		f = v.familyOf(plain)
		v.giveWayTo(f)
	}
	v.last.family = f
	if text == f.first && how == named {
		return s.Args, true
	}
	if _, has := f.others[text]; has {
		if !v.caches.statement(text).IsNil() {
			return s.Args, true
		}
		delete(f.others, text) // pgx has needed the room
		v.others--
	}
	shared := v.caches.description(plain)
	if shared.IsNil() && f.first != "" {
		shared = v.caches.statement(f.first)
	}
	// Where the application has chosen descriptions, the bare driver's go stale too.
	sharable := !shared.IsNil() && (how == unnamed || f.isRead || v.layout.columns(shared).Len() == 0)
	if how == named && !s.PerRequest && v.name(f, text, shared.IsNil(), sharable) {
		return s.Args, true
	}
	if how == named && !sharable && !f.isRead && (!shared.IsNil() || !s.Exec) {
		return nil, false
	}
	v.last.unnamed = true
	if sharable {
		v.last.shared = shared
		v.caches.putDescription(text, v.layout.describing(text, shared))
	}
	return v.caches.sendUnnamed(s.Args), true
}

func (v *variants) familyOf(plain string) *family {
	if f := v.byPlain[plain]; f != nil {
		v.recent.MoveToFront(f.place)
		return f
	}
	if v.byPlain == nil {
		v.byPlain = map[string]*family{}
	}
	if capacity, _ := v.caches.room(); len(v.byPlain) >= capacity {
		oldest, _ := v.recent.Remove(v.recent.Back()).(*family)
		v.dropNamed(oldest, true)
		v.caches.dropDescription(oldest.plain)
		delete(v.byPlain, oldest.plain)
	}
	f := &family{plain: plain, isRead: sqltext.IsRead(plain)}
	f.place, v.byPlain[plain] = v.recent.PushFront(f), f
	return f
}

// giveWayTo halves the other variants for good if they have pushed f's first one out
// of the cache, where bare pgx would still have the statement.
func (v *variants) giveWayTo(f *family) {
	if v.others == 0 || f.first == "" {
		return
	}
	if capacity, used := v.caches.room(); used < capacity || !v.caches.statement(f.first).IsNil() {
		return
	}
	f.first, v.crowded, v.most = "", true, v.others/2
	v.dropOthers(func(string) bool { return v.others > v.most })
}

// dropOthers asks about the least recent families' variants first.
func (v *variants) dropOthers(unwanted func(text string) bool) {
	for e := v.recent.Back(); e != nil; e = e.Prev() {
		f, _ := e.Value.(*family)
		for text := range f.others {
			if unwanted(text) {
				v.caches.dropStatement(text, true)
				delete(f.others, text)
				v.others--
			}
		}
	}
}

// name counts one use of a variant that has no server statement, and reports whether
// it gets one now. Such variants take the cache's free room, and up to an eighth of
// a full one, which may hold statements that never come again.
func (v *variants) name(f *family, text string, unknown, sharable bool) bool {
	capacity, used := v.caches.room()
	if v.others > used { // as after errors or DeallocateAll
		v.dropOthers(func(text string) bool { return v.caches.statement(text).IsNil() })
	}
	fits := (used < capacity || v.others < capacity/8) && (!v.crowded || v.others < v.most)
	// The bare text stands in for every variant that does not fit, the first among them.
	isFirst := f.first == "" || unknown && len(f.others) == 0 || !fits && text == f.plain
	if !fits && !isFirst || sharable && !v.isFrequent(text, 8*capacity) {
		return false
	}
	if isFirst {
		v.caches.dropStatement(f.first, true)
		f.first = text
		return true
	}
	if f.others == nil {
		f.others = map[string]struct{}{}
	}
	f.others[text] = struct{}{}
	v.others++
	return true
}

// isFrequent counts a use of text. It starts again past so many texts.
func (v *variants) isFrequent(text string, most int) bool {
	if v.uses == nil || len(v.uses) >= most {
		v.uses = map[uint64]uint8{}
	}
	hash := maphash.String(seed, text)
	if v.uses[hash]++; v.uses[hash] < promoteAfter {
		return false
	}
	delete(v.uses, hash)
	return true
}

func (v *variants) dropNamed(f *family, forGood bool) {
	v.caches.dropStatement(f.first, forGood)
	for text := range f.others {
		v.caches.dropStatement(text, forGood)
	}
	if forGood {
		v.others, f.others = v.others-len(f.others), nil
	}
}

func (v *variants) Sent(hasRows bool) error {
	r := &v.last
	if !r.unnamed {
		return nil
	}
	r.unnamed = false
	v.caches.restore()
	defer v.caches.dropDescription(r.text)
	if !r.shared.IsValid() {
		if fresh := v.caches.description(r.text); !fresh.IsNil() {
			v.caches.dropDescription(r.plain)
			v.caches.putDescription(r.plain, v.layout.describing(r.plain, fresh))
		}
	} else if hasRows && r.how == named && !v.layout.matches(r.shared, v.result) {
		return errStale
	}
	return nil
}

// Failed forgets all variants together, as pgx would forget the bare text.
// Otherwise each would fail once after a change of the schema.
func (v *variants) Failed(err error) {
	_ = v.Sent(false)
	state := sqlState(err)
	schemaChanged := state == "0A000" || state == "08P01"
	switch r := v.last; {
	case strings.HasPrefix(state, "23"): // a constraint has refused what was understood
	case r.how == named:
		v.dropNamed(r.family, schemaChanged)
		v.caches.dropDescription(r.plain)
	case r.how == unnamed:
		v.caches.dropDescription(r.plain)
	case r.how != uncached && schemaChanged:
		v.caches.dropAll()
	}
	if f := v.last.family; v.last.how == named && v.caches.statement(f.first).IsNil() {
		f.first = "" // which was not for want of room
	}
}
