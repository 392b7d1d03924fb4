package httpkeep_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
	"github.com/sqlkeep/sqlkeep/httpkeep"
)

type poolJSON struct {
	Name  string
	InUse int `json:"in_use"`
	Leaks int
	Limit *struct {
		Waiting         int
		AcquireTimeouts int `json:"acquire_timeouts"`
		Wait            struct{ Count int }
	}
	Sites []struct {
		File, Func, Stack string
		Count, Leaked     int
		Holders           []struct {
			Held float64 `json:"held_ms"`
			Tags map[string]string
		}
	}
}

func serve(page http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	page.ServeHTTP(w, get(target))
	return w
}

func readHTML(t *testing.T, page http.Handler) string {
	t.Helper()
	html := serve(page, "/").Body.String()
	require.True(t, strings.HasSuffix(strings.TrimSpace(html), "</html>"), "the template stopped early")
	return html
}

func readJSON(t *testing.T, page http.Handler) []poolJSON {
	t.Helper()
	w := serve(page, "/?format=json")
	require.Equal(t, "application/json", w.Header().Get("Content-Type"))
	var answer struct{ Pools []poolJSON }
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &answer))
	return answer.Pools
}

func TestPageGroupsTheHoldersOfAnExhaustedPoolLongestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := sqlkeep.Config{Name: "orders", Logger: slog.New(slog.DiscardHandler)}
		db, err := sqlkeep.Limit(open(t, cfg), sqlkeep.Limits{MaxConns: 3, AcquireTimeout: time.Second})
		require.NoError(t, err)
		keep(t)(db.Conn(sqlkeep.WithTag(t.Context(), "job", "export")))
		time.Sleep(time.Minute)
		for range 2 {
			keep(t)(db.Conn(t.Context()))
		}
		require.ErrorIs(t, db.Ping(), sqlkeep.ErrAcquireTimeout)
		go db.PingContext(t.Context()) //nolint:errcheck // it only has to wait
		synctest.Wait()

		page := httpkeep.Page(sqlkeep.PoolOf(db.DB))
		pool := readJSON(t, page)[0]
		assert.Equal(t, 3, pool.InUse)
		assert.Equal(t, 1, pool.Leaks)
		require.NotNil(t, pool.Limit)
		assert.Equal(t, 1, pool.Limit.Waiting)
		assert.Equal(t, 1, pool.Limit.AcquireTimeouts)
		assert.Equal(t, 3, pool.Limit.Wait.Count)
		require.Len(t, pool.Sites, 2)
		longest := pool.Sites[0]
		assert.Equal(t, []int{1, 1, 2, 0}, []int{longest.Count, longest.Leaked, pool.Sites[1].Count, pool.Sites[1].Leaked})
		assert.InDelta(t, 61000, longest.Holders[0].Held, 0)
		assert.Equal(t, "export", longest.Holders[0].Tags["job"])
		assert.Contains(t, longest.Stack, longest.File)

		html := readHTML(t, page)
		for _, text := range []string{">exhausted<", ">leaked<", ">1m1s<", ">export<", longest.File, "0 to 100µs: 3"} {
			assert.Contains(t, html, text)
		}
		assert.NotContains(t, html, "needs Limit")
	})
}

func TestPageSaysWhichFiguresNeedLimit(t *testing.T) {
	limited, err := sqlkeep.Limit(open(t, sqlkeep.Config{Name: "limited"}), sqlkeep.Limits{})
	require.NoError(t, err)
	page := httpkeep.Page(sqlkeep.PoolOf(open(t, sqlkeep.Config{Name: "plain"})), sqlkeep.PoolOf(limited.DB))

	pools := readJSON(t, page)
	require.Len(t, pools, 2)
	assert.Equal(t, []string{"plain", "limited"}, []string{pools[0].Name, pools[1].Name})
	assert.Nil(t, pools[0].Limit)
	assert.NotNil(t, pools[1].Limit)
	assert.NotNil(t, pools[0].Sites, "an empty list, not null")

	html := readHTML(t, page)
	assert.Equal(t, 3, strings.Count(html, "needs Limit"))
	assert.NotContains(t, html, ">exhausted<")
}

func TestNamesAndTagsStayText(t *testing.T) {
	const markup = `"><img src=x>`
	db := open(t, sqlkeep.Config{Name: markup})
	keep(t)(db.Conn(sqlkeep.WithTag(t.Context(), markup, markup)))
	page := httpkeep.Page(sqlkeep.PoolOf(db))

	html := readHTML(t, page)
	assert.NotContains(t, html, "<img")
	assert.Equal(t, 3, strings.Count(html, "&lt;img src=x&gt;"))
	assert.Equal(t, markup, readJSON(t, page)[0].Sites[0].Holders[0].Tags[markup])
}

func TestPageStaysSmallWithThousandsOfHolders(t *testing.T) {
	db := open(t, sqlkeep.Config{})
	ctx := sqlkeep.WithTag(t.Context(), "route", "GET /orders")
	for i := range 30 {
		ctx = sqlkeep.WithTag(ctx, "a"+strconv.Itoa(i), strings.Repeat("x", 500))
	}
	for range 3000 {
		keep(t)(db.Conn(ctx))
	}
	page := httpkeep.Page(sqlkeep.PoolOf(db))

	html := readHTML(t, page)
	assert.Less(t, len(html), 32<<10)
	assert.Contains(t, html, "and 2995 more")
	site := readJSON(t, page)[0].Sites[0]
	assert.Equal(t, 3000, site.Count)
	require.Len(t, site.Holders, 5)
	assert.Len(t, site.Holders[0].Tags, 12)
	assert.Equal(t, "GET /orders", site.Holders[0].Tags["route"])
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	w := serve(httpkeep.Page(), "/?format=xml")
	assert.Equal(t, http.StatusBadRequest, w.Code)
	assert.Equal(t, "httpkeep: format is \"xml\": use html or json\n", w.Body.String())
}

func TestANilPoolFailsAtStartUp(t *testing.T) {
	assert.PanicsWithValue(t, "httpkeep: pool 1 given to Page is nil: open its DB through sqlkeep", func() { httpkeep.Page(nil) })
}
