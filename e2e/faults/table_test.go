package faults

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sqlkeep/sqlkeep/e2e/internal/servers"
)

// A cell is what one client made of one scenario, or the worst of several.
type cell struct {
	count int
	took  time.Duration
	hung  bool
}

func (o outcome) cell() cell { return cell{len(o.failures), o.took, o.hung} }

func (c cell) String() string {
	const noticeable = 500 * time.Millisecond
	switch {
	case c.hung:
		return "hangs"
	case c.took >= noticeable:
		return fmt.Sprintf("%d, %.1f s", c.count, c.took.Seconds())
	default:
		return fmt.Sprint(c.count)
	}
}

type position struct {
	row     label
	driver  string
	wrapped bool
}

// A table keeps the worst result for each scenario and driver, bare and wrapped.
type table struct {
	mu    sync.Mutex
	cells map[position]cell
}

func (t *table) add(row label, c client, result cell) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cells == nil {
		t.cells = map[position]cell{}
	}
	at := position{row, c.Name, c.route != bare}
	worst := t.cells[at]
	t.cells[at] = cell{max(worst.count, result.count), max(worst.took, result.took), worst.hung || result.hung}
}

func (t *table) markdown() string {
	var b strings.Builder
	b.WriteString("| Fault, time since last use | lib/pq | pgx | mysql | sqlkeep on lib/pq | on pgx | on mysql |\n")
	b.WriteString("|---|---|---|---|---|---|---|\n")
	for _, s := range scenarios {
		b.WriteString(t.line(s.label))
	}
	return b.String() + t.line(lostReplyRow)
}

func (t *table) line(row label) string {
	columns := []string{string(row)}
	for _, wrapped := range []bool{false, true} {
		for _, d := range servers.Drivers {
			text := "not run"
			if c, ok := t.cells[position{row, d.Name, wrapped}]; ok {
				text = c.String()
			}
			columns = append(columns, text)
		}
	}
	return "| " + strings.Join(columns, " | ") + " |\n"
}
