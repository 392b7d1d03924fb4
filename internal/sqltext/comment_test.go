package sqltext_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

func TestCommentIsSortedAndTheLaterSourceWins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	keys := []string{"account", "action", "application", "applications", "file", "func", "route", "traceparent", "tracepath", "user"}
	for range 20_000 {
		pairs := map[string]string{}
		source := func(value string) *sqltext.Tags {
			var tags sqltext.Tags
			for range random.IntN(3) {
				key := keys[random.IntN(len(keys))]
				tags, pairs[key] = tags.With(sqltext.NewTag(key, value)), key+"='"+value+"'"
			}
			return &tags
		}
		c := sqltext.Comment{Line: source("line"), Handler: source("handler"), Context: source("context")}
		if len(pairs) == 0 || random.IntN(2) == 0 {
			c.Traceparent, pairs["traceparent"] = "00-1", "traceparent='00-1'"
		}
		want := "/*" + strings.Join(slices.Sorted(maps.Values(pairs)), ",") + "*/ SELECT 1"
		require.Equal(t, want, c.Insert("SELECT 1", sqltext.Spot{}))
	}
}
