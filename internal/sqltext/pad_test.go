package sqltext_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

func TestTextsOnAPadAreTheSameAndNeverChange(t *testing.T) {
	random, site := rand.New(rand.NewPCG(1, 1)), sqltext.Tags{}.With(sqltext.NewTag("file", "a.go:1"))
	var pad sqltext.Pad
	var got, want []string
	for i := range 2000 {
		context := sqltext.Tags{}.With(sqltext.NewTag("route", strings.Repeat("/", random.IntN(300))))
		query := "SELECT " + strings.Repeat("1", 1+random.IntN(1<<random.IntN(13))) + ";"
		at, ok := sqltext.Place(query, sqltext.Postgres, i%2 == 0)
		require.True(t, ok)
		c := sqltext.Comment{Line: &site, Handler: &sqltext.Tags{}, Context: &context, Traceparent: strconv.Itoa(i)}
		want = append(want, c.Insert(query, at))
		c.Pad = &pad
		got = append(got, c.Insert(query, at))
	}
	require.Equal(t, want, got)
}
