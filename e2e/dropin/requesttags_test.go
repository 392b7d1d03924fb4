package dropin_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/e2e/dropin/internal/observe"
	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// pgxConnectors holds the ways to make a connector from a DSN.
var pgxConnectors = map[string]func(t *testing.T, dsn string) driver.Connector{
	"GetConnector": func(t *testing.T, dsn string) driver.Connector {
		config, err := pgx.ParseConfig(dsn)
		require.NoError(t, err)
		return stdlib.GetConnector(*config)
	},
	"OpenConnector": func(t *testing.T, dsn string) driver.Connector {
		c, err := stdlib.GetDefaultDriver().(driver.DriverContext).OpenConnector(dsn)
		require.NoError(t, err)
		return c
	},
}

func request(t *testing.T, id int) context.Context {
	return sqlkeep.WithRequestTag(sqlkeep.WithTag(t.Context(), "route", "/orders"), "request_id", strconv.Itoa(id))
}

// cachedTexts counts the session's server statements for ownText.
func cachedTexts(t *testing.T, db *sql.DB) int {
	return scalar[int](t.Context(), t, db, "SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%current' || '_query%'")
}

func TestRequestTagsNeverFillPgxStatementCache(t *testing.T) {
	t.Parallel()
	target := newDatabase(t, servers.PGX)
	cases := []struct {
		name   string
		target servers.Target
		mode   []any // ahead of the arguments
		sent   bool  // the request tag reaches the server
	}{
		{name: "default settings", target: target, sent: true},
		{name: "description cache off", target: target.With("description_cache_capacity", "0")},
		{name: "exec mode in the DSN", target: target.With("default_query_exec_mode", "exec"), sent: true},
		{name: "exec mode in the call", target: target, mode: []any{pgx.QueryExecModeExec}, sent: true},
		{name: "caching mode in the call", target: target, mode: []any{pgx.QueryExecModeCacheStatement}},
	}
	for way, connector := range pgxConnectors {
		for _, c := range cases {
			t.Run(way+"/"+c.name, func(t *testing.T) {
				db := openWrapped(t, connector(t, servers.PGX.DSN(c.target)), sqlkeep.Config{})
				args := slices.Concat(c.mode, []any{1})
				for id := range 20 {
					_, err := db.ExecContext(request(t, id), ownText(servers.PGX), args...)
					require.NoError(t, err)
					tags := observe.Tags(t, scalar[string](request(t, id), t, db, ownText(servers.PGX), args...))

					require.Equal(t, "/orders", tags["route"])
					if c.sent {
						require.Equal(t, strconv.Itoa(id), tags["request_id"])
					} else {
						require.NotContains(t, tags, "request_id")
					}
				}
				if c.sent {
					assert.Zero(t, cachedTexts(t, db))
				} else {
					assert.Equal(t, 2, cachedTexts(t, db), "one for each line that sends the text")
				}
			})
		}
	}
}

// The modes of pgx disagree on these, so equal results show that a request tag
// has neither chosen a lossy mode nor overridden the application's.
func sendArgumentsThatDependOnTheMode(r *transcript, mode ...any) {
	zoned := time.Date(2024, 2, 29, 23, 30, 0, 0, time.FixedZone("", -5*3600))
	for _, c := range []struct {
		cast string
		arg  any
	}{
		{"text", []byte("ab")},
		{"timestamp", zoned},
		{"date", zoned},
		{"jsonb", []byte(`{"a": 1}`)},
		{"jsonb", map[string]int{"a": 1}},
		{"jsonb", struct{ A int }{1}},
		{"uuid", [16]byte{15: 1}},
		{"bigint[]", []int64{1, 2}},
	} {
		_ = r.query(r.db, fmt.Sprintf("SELECT $1::%s::text", c.cast), slices.Concat(mode, []any{c.arg})...)
	}
}

func TestRequestTagsLeavePgxArgumentsAsTheyAre(t *testing.T) {
	t.Parallel()
	target := newDatabase(t, servers.PGX)
	compare := func(t *testing.T, target servers.Target, mode ...any) []string {
		play := func(c driver.Connector) []string {
			r := &transcript{t: t, ctx: request(t, 1), db: openOne(t, c)}
			sendArgumentsThatDependOnTheMode(r, mode...)
			return r.lines
		}
		bare := play(servers.PGX.Connector(t, target))
		assert.Equal(t, bare, play(wrap(t, servers.PGX.Connector(t, target), sqlkeep.Config{})))
		return bare
	}

	byDefault := compare(t, target)
	assert.Contains(t, byDefault, "value string ab")
	assert.Equal(t, byDefault, compare(t, target.With("description_cache_capacity", "0")))
	assert.NotEqual(t, byDefault, compare(t, target.With("default_query_exec_mode", "exec")))
	assert.NotEqual(t, byDefault, compare(t, target, pgx.QueryExecModeSimpleProtocol))
}

func TestTraceIDsGiveOneTextUnderDefaultSettings(t *testing.T) {
	t.Parallel()
	const calls = 10000
	db := openWrapped(t, servers.PGX.Connector(t, newDatabase(t, servers.PGX)), sqlkeep.Config{})
	texts := map[string]int{}
	for i := range calls {
		ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID{1, byte(i), byte(i >> 8)}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled,
		}))
		texts[scalar[string](ctx, t, db, ownText(servers.PGX), 1)]++
	}
	assert.Equal(t, 1, len(texts))
	assert.Equal(t, 1, cachedTexts(t, db))
}
