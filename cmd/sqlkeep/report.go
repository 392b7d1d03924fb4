package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/dblog"
	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/input"
	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/render"
	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/tally"
)

const (
	stdinName = "-"
	// pipeWidth is the width of a table that goes to a file or a pipe.
	pipeWidth = 120
	tableRows = 20
)

func (c *reportCommand) run(std streams) error {
	if len(c.Files) == 0 {
		if _, interactive := terminalWidth(std.in); interactive {
			return errors.New("no log to read: name a file, or pipe one in")
		}
		c.Files = []string{stdinName}
	}
	lim := limitsFor(c.Memory)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(lim.runtime))

	groups, err := tally.New(c.By, c.filter, lim.groups)
	if err != nil {
		return err
	}
	opener, err := input.NewOpener(lim.zstdWindow)
	if err != nil {
		return err
	}
	grouping := startRelay(groups.Add)
	job := reading{
		stdin:  std.in,
		opener: opener,
		logs: dblog.NewReader(dblog.Options{
			MaxEntry: lim.entry,
			Zone:     c.zone,
			NeedTime: c.Since != "" || c.Until != "",
		}, grouping.add),
	}
	readErr := job.readAll(c.Files, std.err)
	opener.Close()
	err = cmp.Or(grouping.finish(), readErr)
	warnings := job.warnings
	// Writing many groups needs the room that the reading has left.
	debug.FreeOSMemory()
	report := groups.Report()
	if err == nil {
		warnings = append(warnings, hints(report)...)
		err = c.write(std.out, report, warnings)
	}
	// These come last, where a long table does not scroll them away.
	for _, warning := range warnings {
		std.say("warning: " + warning)
	}
	return withRemedy(err)
}

func (c *reportCommand) write(out io.Writer, report tally.Report, warnings []string) error {
	opts := render.Options{Width: pipeWidth, Warnings: warnings}
	if width, ok := terminalWidth(out); ok {
		opts.Width = width
	}
	write := render.Table
	switch c.Format {
	case "json":
		write = render.JSON
	case "csv":
		write = render.CSV
	default:
		opts.Top = tableRows
	}
	if c.Top != nil {
		opts.Top = *c.Top
	}
	return write(out, report, opts)
}

// hints explains a report that has nothing to tell apart.
func hints(r tally.Report) []string {
	known := ""
	if len(r.Keys) > 0 {
		known = "; the log has the tags " + strings.Join(r.Keys, ", ")
	}
	if len(r.Groups) == 0 {
		return []string{"no statement matches the filters" + known}
	}
	var hints []string
	for k, key := range r.By {
		if known != "" && !slices.ContainsFunc(r.Groups, func(g *tally.Group) bool { return g.Values[k] != "" }) {
			hints = append(hints, fmt.Sprintf("no statement in the report has the tag %q%s", key, known))
		}
	}
	return hints
}
