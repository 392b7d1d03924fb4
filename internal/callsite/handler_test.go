package callsite_test

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/callsite/testdata/generated"
)

type shop struct {
	table *callsite.Table
	last  *callsite.Stack
}

type store interface{ query() }

//go:noinline
func (s *shop) query() { s.last, _ = s.table.Capture() }

func (s *shop) plain(http.ResponseWriter, *http.Request)         { s.query() }
func (s *shop) failing(http.ResponseWriter, *http.Request) error { s.query(); return nil }

type failingHandler func(http.ResponseWriter, *http.Request) error

func (h failingHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) { _ = h(w, r) }

//go:noinline
func adapt(h failingHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { _ = h(w, r) }
}

//go:noinline
func middleware(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, r) }
}

//go:noinline
func handleWith(s store) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { s.query() }
}

//go:noinline
func handleInTx(s store) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { notInlined(func() { s.query() }) }
}

func TestActionIsTheHandlerAndNoAdapter(t *testing.T) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("adapters are told by their machine code")
	}
	s := &shop{table: callsite.NewTable(callsite.Options{})}
	for _, c := range []struct {
		handler http.Handler
		want    string
	}{
		{http.HandlerFunc(s.plain), "shop.plain"},
		{middleware(http.HandlerFunc(s.plain)), "shop.plain"},
		{adapt(s.failing), "shop.failing"},
		{middleware(failingHandler(s.failing)), "shop.failing"},
		{handleWith(s), "handleWith.func1"},
		{handleInTx(s), "handleInTx.func1"},
	} {
		mux := http.NewServeMux()
		mux.Handle("/", c.handler)
		mux.ServeHTTP(nil, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, "callsite_test.shop.query", s.last.Name().Func)
		assert.Equal(t, "callsite_test."+c.want, s.last.Name().Action)
	}
}

func TestGeneratedFilesArePassedOver(t *testing.T) {
	assert.Equal(t, "callsite_test.TestGeneratedFilesArePassedOver", generated.Query(callsite.NewTable(callsite.Options{})).Name().Func)
}
