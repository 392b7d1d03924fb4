package main

import (
	"errors"
	"fmt"
	"io"
	"os"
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
	job := reading{
		stdin:  std.in,
		limits: lim,
		logs: dblog.NewReader(dblog.Options{
			MaxEntry: lim.entry,
			Zone:     c.zone,
			NeedTime: c.Since != "" || c.Until != "",
		}, groups.Add),
	}
	err = job.readAll(c.Files, std.err)
	warnings := job.warnings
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

// reading is one pass over the files.
type reading struct {
	stdin    io.Reader
	limits   limits
	logs     *dblog.Reader
	progress *progress
	warnings []string
}

func (r *reading) readAll(files []string, stderr io.Writer) error {
	size, err := totalSize(files)
	if err != nil {
		return err
	}
	r.progress = newProgress(stderr, size)
	defer r.progress.clear()

	idle := 0
	for _, name := range files {
		err := r.readFile(name)
		// One quiet log among rotated ones is no reason to stop.
		if errors.Is(err, dblog.ErrNoDurations) {
			if idle++; idle < len(files) {
				r.warnings = append(r.warnings, err.Error())
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	warnings, err := r.logs.Finish()
	r.warnings = append(r.warnings, warnings...)
	return err
}

func (r *reading) readFile(name string) error {
	if name == stdinName {
		return r.read("standard input", r.stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.read(name, file)
}

func (r *reading) read(name string, file io.Reader) error {
	text, err := input.Open(io.TeeReader(file, r.progress), r.limits.zstdWindow)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer text.Close()
	err = r.logs.Read(text)
	if damage := text.Damage(); damage != nil {
		r.warnings = append(r.warnings,
			fmt.Sprintf("%s: the compressed data is cut off or damaged (%v); only the part before that was read", name, damage))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// totalSize returns unknownSize if any file is a stream. It also finds a
// mistyped name before the time is spent on the files ahead of it.
func totalSize(files []string) (int64, error) {
	total, streamed := int64(0), false
	for _, name := range files {
		if name == stdinName {
			streamed = true
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a directory: name the log files in it", name)
		}
		total += info.Size()
		streamed = streamed || !info.Mode().IsRegular()
	}
	if streamed {
		return unknownSize, nil
	}
	return total, nil
}
