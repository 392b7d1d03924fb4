package dialect

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/sqlkeep/sqlkeep/internal/private"
)

type pgx5Caches struct {
	// These are the connection's fields, which DeallocateAll sets anew.
	statements, descriptions reflect.Value
	descriptionType          reflect.Type
	// These are their methods, which would take microseconds through reflect.
	get func(cache unsafe.Pointer, text string) (description unsafe.Pointer)
	put func(cache, description unsafe.Pointer)

	modeType                                 reflect.Type
	defaultMode, statementMode, describeMode driver.Value
}

// pgx5Cache has those methods of pgx's caches whose types we can name.
type pgx5Cache interface {
	Invalidate(sql string)
	InvalidateAll()
	RemoveInvalidated()
	Cap() int
	Len() int
}

func newPgx5Caches(conn reflect.Value) pgxCaches {
	c := &pgx5Caches{statements: private.Field(conn, "statementCache"), descriptions: private.Field(conn, "descriptionCache")}
	mode := private.Field(conn, "config", "DefaultQueryExecMode")
	if !mode.CanInt() || c.statements.Kind() != reflect.Interface || c.descriptions.Kind() != reflect.Interface {
		return nil
	}
	if !c.findMethods() {
		return nil
	}
	c.modeType, c.defaultMode = mode.Type(), mode.Interface()
	// The modes that need no description convert arguments differently, and
	// DescribeExec is unsafe behind PgBouncer.
	c.statementMode, c.describeMode = pgxMode(c.modeType, "cache statement"), pgxMode(c.modeType, "cache describe")
	if c.statementMode == nil || c.describeMode == nil {
		return nil
	}
	return c
}

// findMethods sets get and put, and reports whether the caches are as expected.
func (c *pgx5Caches) findMethods() bool {
	var t reflect.Type
	for _, field := range []reflect.Value{c.statements, c.descriptions} {
		if field.IsNil() {
			continue
		}
		if t != nil && t != field.Elem().Type() {
			return false
		}
		t = field.Elem().Type()
	}
	if t == nil {
		return true // both are switched off
	}
	get, hasGet := t.MethodByName("Get")
	put, hasPut := t.MethodByName("Put")
	if t.Kind() != reflect.Pointer || !t.Implements(reflect.TypeFor[pgx5Cache]()) || !hasGet || !hasPut ||
		put.Type.NumIn() != 2 || !isDescription(put.Type.In(1)) {
		return false
	}
	c.descriptionType = put.Type.In(1).Elem()
	return get.Type.NumOut() == 1 && get.Type.Out(0) == put.Type.In(1) && private.Bind(&c.get, get.Func) && private.Bind(&c.put, put.Func)
}

// pgxMode returns the pgx.QueryExecMode with the given name, or nil.
func pgxMode(t reflect.Type, name string) driver.Value {
	const modes = 8
	for i := range int64(modes) {
		v := reflect.New(t).Elem()
		v.SetInt(i)
		if s, ok := reflect.TypeAssert[fmt.Stringer](v); ok && s.String() == name {
			return s
		}
	}
	return nil
}

func (c *pgx5Caches) read(s Statement) (how routing, plain, text string) {
	if s.Exec && len(s.Args) == 0 {
		return uncached, "", "" // pgx sends these by the simple protocol
	}
	mode, chosen, rewriter := c.options(s.Args)
	switch {
	case mode == c.statementMode && !c.statements.IsNil():
		how = named
		if chosen || c.descriptions.IsNil() {
			return ownText, "", ""
		}
	case mode == c.describeMode && !c.descriptions.IsNil():
		how = unnamed
	default:
		return uncached, "", ""
	}
	if !rewriter.IsValid() {
		return how, s.Plain, s.Commented
	}
	plain, plainOK := c.rewrite(rewriter, s.Plain)
	text, textOK := c.rewrite(rewriter, s.Commented)
	if !plainOK || !textOK {
		return ownText, "", ""
	}
	return how, plain, text
}

// options reads the arguments ahead of the statement's own.
func (c *pgx5Caches) options(args []driver.NamedValue) (mode driver.Value, chosen bool, rewriter reflect.Value) {
	mode = c.defaultMode
	for _, arg := range args {
		switch arg.Value.(type) {
		case nil, int, int32, int64, float64, bool, string, []byte, time.Time: // spares them reflection
			return mode, chosen, rewriter
		}
		switch t := reflect.TypeOf(arg.Value); {
		case t == c.modeType:
			mode, chosen = arg.Value, true
		case t.NumMethod() > 0 && reflect.ValueOf(arg.Value).MethodByName("RewriteQuery").IsValid():
			rewriter = reflect.ValueOf(arg.Value)
		case t.PkgPath() != c.modeType.PkgPath():
			return mode, chosen, rewriter
		}
	}
	return mode, chosen, rewriter
}

// rewrite returns what pgx's own named arguments make of text. The application's
// rewriters may have side effects, and are not called.
func (c *pgx5Caches) rewrite(rewriter reflect.Value, text string) (string, bool) {
	method := rewriter.MethodByName("RewriteQuery")
	t := method.Type()
	if rewriter.Type().PkgPath() != c.modeType.PkgPath() || t.NumIn() != 4 || t.In(2).Kind() != reflect.String || t.NumOut() != 3 {
		return "", false
	}
	out := method.Call([]reflect.Value{reflect.ValueOf(context.Background()), reflect.Zero(t.In(1)), reflect.ValueOf(text), reflect.Zero(t.In(3))})
	return out[0].String(), out[2].IsNil()
}

func asCache(field reflect.Value) (pgx5Cache, bool) { return reflect.TypeAssert[pgx5Cache](field) }

func (c *pgx5Caches) room() (capacity, used int) {
	cache, ok := asCache(c.statements)
	if !ok {
		cache, _ = asCache(c.descriptions)
	}
	return cache.Cap(), cache.Len()
}

func (c *pgx5Caches) statement(text string) reflect.Value   { return c.find(c.statements, text) }
func (c *pgx5Caches) description(text string) reflect.Value { return c.find(c.descriptions, text) }

func (c *pgx5Caches) find(cache reflect.Value, text string) reflect.Value {
	return reflect.NewAt(c.descriptionType, c.get(cache.Elem().UnsafePointer(), text))
}

func (c *pgx5Caches) putDescription(_ string, description reflect.Value) {
	c.put(c.descriptions.Elem().UnsafePointer(), description.UnsafePointer())
}

func (c *pgx5Caches) dropDescription(text string) {
	cache, _ := asCache(c.descriptions)
	cache.Invalidate(text)
	cache.RemoveInvalidated()
}

func (c *pgx5Caches) dropStatement(text string, _ bool) {
	if cache, ok := asCache(c.statements); ok {
		cache.Invalidate(text)
	}
}

func (c *pgx5Caches) dropAll() {
	for _, field := range []reflect.Value{c.statements, c.descriptions} {
		if cache, ok := asCache(field); ok {
			cache.InvalidateAll()
		}
	}
}

func (c *pgx5Caches) sendUnnamed(args []driver.NamedValue) []driver.NamedValue {
	if mode, _, _ := c.options(args); mode == c.describeMode {
		return args
	}
	withMode := make([]driver.NamedValue, 1, len(args)+1)
	withMode[0] = driver.NamedValue{Ordinal: 1, Value: c.describeMode}
	for _, arg := range args {
		arg.Ordinal++
		withMode = append(withMode, arg)
	}
	return withMode
}

func (*pgx5Caches) restore() {}
