package sqlkeep

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// oldTries is how many pooled connections database/sql tries before it opens a new one.
const oldTries = 2

// needsFresh reports whether r's caller would get a new connection by now, on the bare driver.
func needsFresh(r *session.Request) bool {
	return r.Failures >= oldTries || r.Hold.Stack.Doing.Has(callsite.LastTry) && r.EmptyTries < oldTries
}

// retries holds the callers that ResetSession has refused, until database/sql's next try
// brings them back. So they keep their place in the queue, and their acquire timeout.
type retries struct {
	pending atomic.Bool
	mu      sync.Mutex
	list    []retry
}

// A retry is known by its goroutine, since a wrapper above may give each try a context of
// its own. Where goroutines have no numbers, two callers at once may swap their places.
type retry struct {
	goroutine         uintptr
	waited, refusedAt time.Duration
	emptyTries        int16
}

func (rs *retries) expect(r *session.Request, now time.Duration) {
	if r.Ctx.Err() != nil { // database/sql will not try again
		return
	}
	if r.Failures == 0 {
		r.EmptyTries++
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = append(rs.list, retry{r.Hold.Goroutine, now - r.Asked, now, r.EmptyTries})
	rs.pending.Store(true)
}

// resume counts the time that r's caller has waited in earlier tries. One whose context
// ends between two tries does not come back, and is forgotten after a second.
func (rs *retries) resume(r *session.Request) {
	const patience = time.Second
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = slices.DeleteFunc(rs.list, func(old retry) bool { return r.Asked > old.refusedAt+patience })
	if i := slices.IndexFunc(rs.list, func(old retry) bool { return old.goroutine == r.Hold.Goroutine }); i >= 0 {
		r.Asked, r.EmptyTries = r.Asked-rs.list[i].waited, rs.list[i].emptyTries
		rs.list = slices.Delete(rs.list, i, i+1)
	}
	rs.pending.Store(len(rs.list) > 0)
}
