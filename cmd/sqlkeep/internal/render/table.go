package render

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/mattn/go-runewidth"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/tally"
)

const (
	gap      = "  "
	barWidth = 10
	// minLabel is the least room worth giving to tags beside the figures.
	minLabel = 16
	ellipsis = "…"
	indent   = "    "
	untagged = "(untagged)"
)

// Table writes the groups for a terminal: the figures, the tags beside them, and
// beneath both the slowest statement. Tags too long to stand beside the figures
// get a line of their own, because a cut route or file name identifies nothing.
func Table(w io.Writer, r tally.Report, opts Options) error {
	groups := opts.top(r)
	figures := figureLines(r, groups, barWidth)
	if runewidth.StringWidth(figures[0]) > opts.Width {
		figures = figureLines(r, groups, 0)
	}
	labels := labelLines(r, groups)
	room := opts.Width - runewidth.StringWidth(figures[0]) - len(gap)

	out := bufio.NewWriter(w)
	line := func(s string) {
		fmt.Fprintln(out, runewidth.Truncate(strings.TrimRight(s, " "), opts.Width, ellipsis))
	}
	beside := room >= minLabel && !slices.ContainsFunc(labels, func(s string) bool { return runewidth.StringWidth(s) > room })
	for i, row := range figures {
		switch {
		case beside:
			line(row + gap + labels[i])
		case i == 0:
			line(row)
		default:
			line(row)
			for _, part := range pack(namedTags(r.By, groups[i-1]), opts.Width-len(indent)) {
				line(indent + part)
			}
		}
		if i > 0 {
			line(indent + slowestLine(r.By, groups[i-1]))
		}
	}
	line("")
	line(fmt.Sprintf("%s in %s, %s in all", plural(r.Count, "statement"), plural(int64(len(r.Groups)), "group"), duration(r.Total)))
	if len(groups) < len(r.Groups) {
		line(fmt.Sprintf("Showing the first %d; --top 0 shows all.", len(groups)))
	}
	return out.Flush()
}

// figureLines returns the header and a line for each group, all of one width.
func figureLines(r tally.Report, groups []*tally.Group, bar int) []string {
	rows := []table.Row{{"#", "COUNT", "TOTAL", "SHARE" + shareBar(0, bar), "MEAN", "P95", "MAX"}}
	for i, g := range groups {
		mean, p95 := "-", "-"
		if g.Count > 0 {
			mean, p95 = duration(g.Mean()), duration(g.P95())
		}
		rows = append(rows, table.Row{
			i + 1, g.Count, duration(g.Total()), fmt.Sprintf("%.1f%%", 100*r.Share(g)) + shareBar(r.Share(g), bar),
			mean, p95, duration(g.Max()),
		})
	}
	return align(rows, text.AlignRight)
}

// labelLines returns the keys, and each group's values in columns beneath them.
func labelLines(r tally.Report, groups []*tally.Group) []string {
	rows := make([]table.Row, 1+len(groups))
	for k, key := range r.By {
		rows[0] = append(rows[0], Printable(strings.ToUpper(key)))
		for i, g := range groups {
			value := Printable(g.Values[k])
			switch {
			case k == 0 && g.Untagged():
				value = untagged
			case value == "" && !g.Untagged():
				value = "-"
			}
			rows[i+1] = append(rows[i+1], value)
		}
	}
	return align(rows, text.AlignLeft)
}

func align(rows []table.Row, to text.Align) []string {
	t := table.NewWriter()
	t.SetStyle(table.Style{Box: table.BoxStyle{MiddleVertical: gap}, Options: table.Options{SeparateColumns: true}})
	columns := make([]table.ColumnConfig, len(rows[0]))
	for i := range columns {
		columns[i] = table.ColumnConfig{Number: i + 1, Align: to}
	}
	t.SetColumnConfigs(columns)
	t.AppendRows(rows)
	return strings.Split(t.Render(), "\n")
}

func namedTags(by []string, g *tally.Group) []string {
	if g.Untagged() {
		return []string{untagged}
	}
	var pairs []string
	for k, value := range g.Values {
		if value != "" {
			pairs = append(pairs, Printable(by[k]+"="+value))
		}
	}
	return pairs
}

// pack joins as many parts on each line as fit.
func pack(parts []string, width int) []string {
	lines := parts[:1:1]
	for _, part := range parts[1:] {
		last := len(lines) - 1
		if joined := lines[last] + gap + part; runewidth.StringWidth(joined) <= width {
			lines[last] = joined
		} else {
			lines = append(lines, part)
		}
	}
	return lines
}

// slowestLine names the line of code too, unless the group already does.
func slowestLine(by []string, g *tally.Group) string {
	lead := "slowest"
	if file := g.Slowest.Statement.Tags()["file"]; file != "" && !slices.Contains(by, "file") {
		lead += " at " + file
	}
	return Printable(lead + ": " + g.Slowest.Statement.Summary())
}

// shareBar draws a share in eighths of a cell, after a space.
func shareBar(share float64, width int) string {
	if width == 0 {
		return ""
	}
	eighths := int(math.Round(share * float64(width) * 8))
	bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
	return " " + runewidth.FillRight(bar, width)
}

// duration gives three significant digits, in the greatest unit that leaves a whole part.
func duration(ms tally.Millis) string {
	value, unit := float64(ms), "ms"
	switch {
	case ms < 1:
		return fmt.Sprintf("%.0fµs", value*1000)
	case ms >= 3600e3:
		value, unit = value/3600e3, "h"
	case ms >= 600e3:
		value, unit = value/60e3, "min"
	case ms >= 999.5:
		value, unit = value/1000, "s"
	}
	places := 0
	if value < 9.995 {
		places = 2
	} else if value < 99.95 {
		places = 1
	}
	return strconv.FormatFloat(value, 'f', places, 64) + unit
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
