package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/tally"
)

type jsonGroup struct {
	Tags    map[string]string `json:"tags"`
	Count   int64             `json:"count"`
	Total   tally.Millis      `json:"total_ms"`
	Share   float64           `json:"share"`
	Mean    tally.Millis      `json:"mean_ms"`
	P95     tally.Millis      `json:"p95_ms"`
	Max     tally.Millis      `json:"max_ms"`
	Slowest jsonSlowest       `json:"slowest"`
}

type jsonSlowest struct {
	Statement string            `json:"statement"`
	Truncated bool              `json:"truncated,omitempty"`
	Time      string            `json:"time,omitempty"`
	Tags      map[string]string `json:"tags"`
}

// JSON writes one object, with a line for each group. It encodes a group at a
// time, so that the whole text is never in memory.
func JSON(w io.Writer, r tally.Report, opts Options) error {
	out := jsonWriter{Writer: bufio.NewWriter(w)}
	out.text(`{"groups":[`)
	for i, g := range opts.top(r) {
		if i > 0 {
			out.text(",")
		}
		tags := map[string]string{}
		for k, value := range g.Values {
			if value != "" {
				tags[r.By[k]] = value
			}
		}
		slowest := &g.Slowest.Statement
		out.member("\n", jsonGroup{
			Tags: tags, Count: g.Count, Total: g.Total(), Share: share(r, g), Mean: g.Mean(), P95: g.P95(), Max: g.Max(),
			Slowest: jsonSlowest{slowest.String(), slowest.Truncated(), timestamp(g.Slowest.At), slowest.Tags()},
		})
	}
	out.member("\n],\"count\":", r.Count)
	out.member(`,"total_ms":`, r.Total)
	out.member(`,"warnings":`, append([]string{}, opts.Warnings...))
	out.text("}\n")
	if out.err != nil {
		return out.err
	}
	return out.Flush()
}

// jsonWriter leaves write errors to Flush, and keeps an encoding error in err.
type jsonWriter struct {
	*bufio.Writer
	encoded bytes.Buffer
	err     error
}

func (w *jsonWriter) text(s string) { _, _ = w.WriteString(s) }

func (w *jsonWriter) member(lead string, value any) {
	w.encoded.Reset()
	encoder := json.NewEncoder(&w.encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		w.err = err
	}
	w.text(lead)
	// Package json escapes only the control characters below a space.
	for _, r := range string(bytes.TrimSpace(w.encoded.Bytes())) {
		if acts(r) {
			fmt.Fprintf(w, `\u%04x`, r)
		} else {
			_, _ = w.WriteRune(r)
		}
	}
}
