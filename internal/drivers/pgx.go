package drivers

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"time"
)

func extendPgx(info *Info, conn reflect.Value) {
	info.closed, _ = field[interface{ IsClosed() bool }](conn, "conn")

	// Every other connector stores the method value conn.Close here.
	if closer := fieldValue(conn, "close"); closer.Kind() == reflect.Func && !closer.IsNil() {
		info.Pooled = !strings.HasSuffix(runtime.FuncForPC(closer.Pointer()).Name(), ".Close-fm")
	}
	if fieldValue(conn, "lastResetSessionTime").IsValid() {
		rule := fieldValue(conn, "shouldPing")
		info.PingsAfter, info.PingsSurely = time.Second, !rule.IsValid() || rule.IsZero()
	}

	config := fieldValue(conn, "conn", "config")
	mode := fieldValue(config, "DefaultQueryExecMode")
	if !mode.IsValid() || !mode.CanInt() {
		return
	}
	cache := &StatementCache{modeType: mode.Type(), caching: pgxMode(mode.Type(), "cache statement")}
	cache.byDefault = mode.Interface() == cache.caching
	if capacity, _ := field[int](config, "DescriptionCacheCapacity"); capacity > 0 {
		// The modes with one round trip convert arguments differently, and
		// DescribeExec is unsafe behind PgBouncer.
		cache.bypass = pgxMode(mode.Type(), "cache describe")
	}
	info.Cache = cache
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

// A StatementCache is pgx's cache of server statements, keyed by their text.
type StatementCache struct {
	modeType        reflect.Type
	caching, bypass driver.Value // modes; bypass is nil if none is safe
	byDefault       bool
}

// Bypass returns the arguments with which a text that will not recur stays out
// of the cache. It reports false if there are none.
func (c *StatementCache) Bypass(args []driver.NamedValue, exec bool) ([]driver.NamedValue, bool) {
	if exec && len(args) == 0 {
		return args, true // pgx sends these by the simple protocol
	}
	for i := len(args) - 1; i >= 0; i-- {
		if reflect.TypeOf(args[i].Value) == c.modeType {
			return args, args[i].Value != c.caching
		}
	}
	if !c.byDefault || c.bypass == nil {
		return args, !c.byDefault
	}
	withMode := make([]driver.NamedValue, 1, len(args)+1)
	withMode[0] = driver.NamedValue{Ordinal: 1, Value: c.bypass}
	for _, arg := range args {
		arg.Ordinal++
		withMode = append(withMode, arg)
	}
	return withMode, true
}
