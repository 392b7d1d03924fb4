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
// A try that we have not refused may have ended in a failed statement.
func needsFresh(r *session.Request) bool {
	doing := r.Hold.Stack.Doing
	if !doing.Has(callsite.LastTry) {
		return r.Failures >= oldTries
	}
	return r.Failures+r.Closed >= oldTries || !doing.Has(callsite.Conn) && r.Refusals < oldTries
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
	setbacks          session.Setbacks
}

func (rs *retries) expect(r *session.Request, now time.Duration) {
	if r.Ctx.Err() != nil { // database/sql will not try again
		return
	}
	r.Refusals++
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = append(rs.list, retry{r.Hold.Goroutine, now - r.Asked, now, r.Setbacks})
	rs.pending.Store(true)
}

// resume counts what r's caller has been through in earlier tries. One whose context
// ends between two tries does not come back, and is forgotten after a second.
func (rs *retries) resume(r *session.Request) {
	const patience = time.Second
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.list = slices.DeleteFunc(rs.list, func(old retry) bool { return r.Asked > old.refusedAt+patience })
	if i := slices.IndexFunc(rs.list, func(old retry) bool { return old.goroutine == r.Hold.Goroutine }); i >= 0 {
		r.Asked, r.Setbacks = r.Asked-rs.list[i].waited, rs.list[i].setbacks
		rs.list = slices.Delete(rs.list, i, i+1)
	}
	rs.pending.Store(len(rs.list) > 0)
}
