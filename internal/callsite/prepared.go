package callsite

import (
	"hash/maphash"
	"sync"

	"github.com/sqlkeep/sqlkeep/internal/sqltext"
)

const maxPrepares = 10_000

// A Prepare is where the application has prepared a text.
type Prepare struct {
	// Tags have no action, since the statement outlives the request.
	Tags *sqltext.Tags
	// Version is not 0, and differs for each Prepare.
	Version uint64
}

type prepares struct {
	mu       sync.Mutex
	byHash   map[uint64]*Prepare
	versions uint64
}

// NotePrepare returns the application's Prepare behind the one at stack.
// database/sql prepares a sql.Stmt again on every connection, from whichever line
// happens to run it, and that line must not be named for all the others.
func (t *Table) NotePrepare(text string, stack *Stack) *Prepare {
	p, hash := &t.prepares, maphash.String(seed, text)
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.byHash[hash]
	switch {
	case known != nil && stack.Doing.Has(Reprepare):
		return known
	case p.byHash == nil:
		p.byHash = map[uint64]*Prepare{}
	case known == nil && len(p.byHash) >= maxPrepares:
		for victim := range p.byHash {
			delete(p.byHash, victim)
			break
		}
	}
	p.versions++
	p.byHash[hash] = &Prepare{stack.LineTags(), p.versions}
	return p.byHash[hash]
}
