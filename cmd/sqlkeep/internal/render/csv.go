package render

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/tally"
)

// CSV writes a header, and a record of one line for each group.
func CSV(w io.Writer, r tally.Report, opts Options) error {
	out := csv.NewWriter(w)
	header := append(cells(r.By),
		"count", "total_ms", "share", "mean_ms", "p95_ms", "max_ms", "slowest_time", "slowest_statement")
	if err := out.Write(header); err != nil {
		return err
	}
	for _, g := range opts.top(r) {
		record := append(cells(g.Values),
			strconv.FormatInt(g.Count, 10), decimal(g.Total()), decimal(share(r, g)),
			decimal(g.Mean()), decimal(g.P95()), decimal(g.Max()),
			timestamp(g.Slowest.At), cell(g.Slowest.Statement.String()))
		if err := out.Write(record); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func decimal[F ~float64](f F) string { return strconv.FormatFloat(float64(f), 'f', -1, 64) }

func cells(texts []string) []string {
	row := make([]string, len(texts))
	for i, text := range texts {
		row[i] = cell(text)
	}
	return row
}

// formula matches the start of one. Where the comma is the decimal sign, a
// spreadsheet also starts a cell at each semicolon.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@＝＋－＠])`)

// cell puts an apostrophe before text that a spreadsheet would run as a formula.
func cell(text string) string { return formula.ReplaceAllString(Printable(text), "$1'$2") }
