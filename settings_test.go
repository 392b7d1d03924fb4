package sqlkeep_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/internal/fakeclock"
	"github.com/sqlkeep/sqlkeep/internal/fakedb"
)

func TestVariablesWinOverTheCode(t *testing.T) {
	for name, value := range map[string]string{
		"QUERY_TIMEOUT": "2s", "KEEP_ALIVE": " OFF\r", "OMIT_CALLER": "true", "COMMENT_AT_END": "off", "APPLICATION": "ops",
		"VALIDATE_QUERY": "SELECT secret", "SLOW_QUERY": "", "LEAK_THRESHOLD": "0",
	} {
		t.Setenv("SQLKEEP_"+name, value)
	}
	r := open(t, sqlkeep.Config{QueryTimeout: time.Hour, CommentAtEnd: true, SlowQuery: time.Minute, LeakThreshold: time.Second})
	r.ok(t.Context())
	assert.Equal(t, "/*application='ops'*/ UPDATE t", r.fake.Last())
	assert.Subset(t, sqlkeep.PoolOf(r.DB).Settings(), []sqlkeep.Setting{
		{Name: "QueryTimeout", Value: "2s", FromEnv: true}, {Name: "KeepAlive", Value: "off", FromEnv: true},
		{Name: "ValidateQuery", Value: "set", FromEnv: true}, {Name: "LeakThreshold", Value: "30s", FromEnv: true},
		{Name: "SlowQuery", Value: "1m0s"}, {Name: "ReconnectWait", Value: "5s"}, {Name: "MaxLifetime", Value: "off"},
	})
	assert.Empty(t, r.log.all())
}

func TestVariablesWinOverLimits(t *testing.T) {
	t.Setenv("SQLKEEP_MAX_CONNS", "3")
	t.Setenv("SQLKEEP_ACQUIRE_TIMEOUT", "off")
	r, _ := limit(t, sqlkeep.Limits{MaxConns: 20, MinConns: 5})
	assert.Subset(t, sqlkeep.PoolOf(r.DB).Settings(), []sqlkeep.Setting{
		{Name: "MaxConns", Value: "3", FromEnv: true}, {Name: "MinConns", Value: "3"}, {Name: "AcquireTimeout", Value: "off", FromEnv: true},
	})
	assert.Empty(t, r.log.all())
}

func TestVariablesOfLimitsAreNeverIgnoredInSilence(t *testing.T) {
	t.Setenv("SQLKEEP_MAX_CONNS", "lots")
	require.ErrorContains(t, errOf(sqlkeep.WrapConnector(&fakedb.DB{}, sqlkeep.Config{})), "SQLKEEP_MAX_CONNS")
	t.Setenv("SQLKEEP_MAX_CONNS", "0")
	require.ErrorContains(t, errOf(sqlkeep.Limit(open(t, sqlkeep.Config{}).DB, sqlkeep.Limits{MaxConns: 50})), "SQLKEEP_MAX_CONNS is 0")

	t.Setenv("SQLKEEP_MAX_CONNS", "3")
	fakeclock.Test(t, func(t *testing.T) {
		plain, limited := openLinked(t, sqlkeep.Config{}), openLinked(t, sqlkeep.Config{})
		for i := range 20 {
			plain.ok(t.Context())
			limited.ok(t.Context())
			pass(time.Second)
			if i == 0 { // as after a first ping
				must(sqlkeep.Limit(limited.DB, sqlkeep.Limits{}))
			}
		}
		assert.Empty(t, limited.log.all())
		entries := plain.log.with("sqlkeep: variables need Limit")
		require.Len(t, entries, 1)
		assert.Equal(t, "MaxConns", entries[0].attrs["settings"])
	})
}

func TestAMinimumAboveTheLimitNamesItsVariable(t *testing.T) {
	t.Setenv("SQLKEEP_MIN_CONNS", "30")
	assert.ErrorContains(t, errOf(sqlkeep.Limit(open(t, sqlkeep.Config{}).DB, sqlkeep.Limits{})), "SQLKEEP_MIN_CONNS is 30")
}

func TestOffClearsAText(t *testing.T) {
	t.Setenv("SQLKEEP_VALIDATE_QUERY", "off")
	r := open(t, sqlkeep.Config{ValidateQuery: "SELECT 1"})
	r.ok(t.Context())
	assert.Len(t, r.fake.Texts(), 1)
}

func TestBadVariableIsAnErrorThatNamesIt(t *testing.T) {
	registered := freshName()
	require.NoError(t, sqlkeep.Register(registered, &fakedb.DB{}, sqlkeep.Config{}))
	for name, value := range map[string]string{"SQLKEEP_QUERY_TIMEOUT": "2", "SQLKEEP_MAX_LIFETIME": "-1s", "SQLKEEP_OMIT_CALLER": "maybe"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			assert.ErrorContains(t, errOf(sqlkeep.WrapConnector(&fakedb.DB{}, sqlkeep.Config{})), name)
			assert.ErrorContains(t, errOf(sqlkeep.Open(registered, "", sqlkeep.Config{})), name)
			assert.ErrorContains(t, errOf(sql.Open(registered, "")), name)
		})
	}
}

func TestUnknownVariableGetsOneWarningWithoutItsValue(t *testing.T) {
	name := "SQLKEEP_" + strings.ToUpper(rand.Text())
	t.Setenv(name, "secret")
	first, second := open(t, sqlkeep.Config{}), open(t, sqlkeep.Config{})
	require.Len(t, first.log.all(), 1)
	assert.Equal(t, name, first.log.all()[0].attrs["name"])
	assert.NotContains(t, fmt.Sprint(first.log.all()), "secret")
	assert.Empty(t, second.log.all())
}
