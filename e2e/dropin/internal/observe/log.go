package observe

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The messages of a leak report and of its follow-up.
const (
	Leak     = "sqlkeep: connection leak"
	Returned = "sqlkeep: leaked connection returned"
)

// Patience is how long a test waits for what must happen, on a loaded machine.
const Patience = 20 * time.Second

// A Record is one log entry, with the keys that tests look at.
type Record struct {
	Msg, Level  string
	ID          uint64
	Kind, Stack string
	Held        time.Duration
	Tags        map[string]string
	AtClose     bool `json:"at_close"`
	Statement   string
}

// A Log collects a logger's output. The zero value is ready for use.
type Log struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewJSONHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

// String returns all that has been logged.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}

// Records returns the entries so far that have the message.
func (l *Log) Records(tb testing.TB, msg string) []Record {
	tb.Helper()
	var records []Record
	for line := range bytes.Lines([]byte(l.String())) {
		var r Record
		require.NoError(tb, json.Unmarshal(line, &r))
		if r.Msg == msg {
			records = append(records, r)
		}
	}
	return records
}

// Await returns the first entry with the message, once there is one.
func (l *Log) Await(tb testing.TB, msg string) Record {
	tb.Helper()
	Until(tb, "a record "+msg, func() bool { return len(l.Records(tb, msg)) > 0 })
	return l.Records(tb, msg)[0]
}

// Until polls in the test's own goroutine, so that happened may fail the test.
func Until(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !happened(); time.Sleep(5 * time.Millisecond) {
		require.True(tb, time.Now().Before(deadline), "still waiting for %s after %v", what, Patience)
	}
}
