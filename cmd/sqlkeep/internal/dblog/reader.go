// Package dblog reads timed statements from the logs of PostgreSQL, MySQL and
// MariaDB.
package dblog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

// Execution is one run of a statement, with the time of all its steps.
type Execution struct {
	Statement sqltext.Statement
	Elapsed   time.Duration
	// At is the time that the log gives, or zero if it gives none.
	At time.Time
	// Partial marks time spent on the statement that is not a run of its own,
	// such as a fetch from an open portal.
	Partial bool
}

// CopyFrom makes e a copy of src that owns its memory, reusing what e had.
func (e *Execution) CopyFrom(src *Execution) {
	e.Statement.CopyFrom(&src.Statement)
	e.Elapsed, e.At, e.Partial = src.Elapsed, src.At, src.Partial
}

// Options configures a Reader. MaxEntry and Zone are required.
type Options struct {
	// MaxEntry is the size in bytes of the longest entry accepted.
	MaxEntry int
	// Zone resolves zone abbreviations, and times that name no zone.
	Zone *time.Location
	// NeedTime makes a statement without a usable time an error.
	NeedTime bool
}

// Errors that Read wraps.
var (
	ErrUnknownFormat = errors.New("unknown log format")
	ErrEntryTooLong  = errors.New("entry too long")
	// ErrNoDurations leaves the Reader fit for further logs.
	ErrNoDurations = errors.New("no statement with a duration")
)

// Reader turns logs into executions. It keeps unfinished ones from one log to
// the next, because rotation can fall between the lines of one execution.
type Reader struct {
	needTime bool
	sink     func(*Execution) error
	window   window
	clock    clock
	pending  pendingSet
	postgres postgresState
	// mysqlTime is the last "# Time:" line, which is written only on a change.
	mysqlTime time.Time

	// format is that of the log being read, and other the first besides it that
	// a skipped line opened.
	format, other *format
	// formatOf is a field because the formats refer to the methods that need it,
	// and a direct call would be an initialization cycle.
	formatOf func(line []byte) *format
	// mixtures holds a warning for each log that had two formats.
	mixtures []string

	// current is lent to sink, which spares an allocation per statement.
	current Execution
	// err is the first failure, and ends the reading.
	err error

	timed, damaged, untimed, textless, doubtful int
}

// NewReader returns a Reader that passes each execution to sink, which must
// copy what it keeps. An error from sink ends the reading.
func NewReader(opts Options, sink func(*Execution) error) *Reader {
	r := &Reader{
		needTime: opts.NeedTime,
		sink:     sink,
		formatOf: formatOf,
		window:   window{limit: opts.MaxEntry},
		clock:    clock{zone: opts.Zone},
	}
	r.pending = pendingSet{byKey: map[pendingKey]*pending{}, evict: r.abandon}
	return r
}

// Read reads one log to its end, telling the format from the content.
func (r *Reader) Read(log io.Reader) error {
	w := &r.window
	w.reset(log)
	r.other = nil
	if err := r.detect(); err != nil {
		return err
	}
	f := r.format
	timed, damaged := r.timed, r.damaged
	r.postgres.tabFreePrefix = false
	for r.err == nil && (len(w.data) > 0 || !w.eof) {
		n := 0
		if len(w.data) > 0 {
			n = f.read(r, w.data, w.eof || w.full())
		}
		switch {
		case n == 0:
			r.err = w.fill()
		case n > w.limit:
			r.err = fmt.Errorf("%w: the one at byte %d exceeds %d MiB", ErrEntryTooLong, w.offset, w.limit>>20)
		default:
			w.advance(n)
		}
	}
	switch {
	case r.err != nil:
		return r.err
	case r.timed == timed && r.other != nil:
		return fmt.Errorf("%w: %s", ErrNoDurations, r.mixture())
	case r.timed == timed && r.damaged > damaged:
		return fmt.Errorf("%w in this %s (entries cut off or damaged: %d): pass the file as the server wrote it, or %s",
			ErrNoDurations, f.name, r.damaged-damaged, f.remedy)
	case r.timed == timed:
		return fmt.Errorf("%w in this %s: %s", ErrNoDurations, f.name, f.remedy)
	case f.postgres && !slices.Contains(r.postgres.formats, f):
		r.postgres.formats = append(r.postgres.formats, f)
	}
	if r.other != nil {
		r.mixtures = append(r.mixtures, r.mixture())
	}
	return nil
}

func (r *Reader) mixture() string {
	return fmt.Sprintf("lines of a %s were left out of a log read as a %s; pass each format as a file of its own",
		r.other.name, r.format.name)
}

// Finish passes on the executions whose last line never came, and returns
// warnings about what the logs held that could not be used.
func (r *Reader) Finish() (warnings []string, err error) {
	r.pending.evictOldest(len(r.pending.byKey))
	warnings = r.mixtures
	for _, w := range []struct {
		count  int
		format string
	}{
		{r.damaged, "entries left out as cut off or damaged: %d"},
		{r.doubtful, "slow log headers counted as entries that may be text inside a string or comment: %d; " +
			"the statement before has a quote or comment that is never closed, or a word directly after its closing quote"},
		{r.untimed, "statements left out for lack of a duration: %d; set log_duration = on to time all that log_statement logs"},
		{r.textless, "durations left out for lack of a statement: %d; log_min_duration_statement, without log_duration, puts both on one line"},
		{r.postgres.guessed, "durations matched to statements by order alone: %d; add [%%p] to log_line_prefix to tell sessions apart"},
		{r.postgres.displaced, "lines of statements left out, with any tags in them, for text that syslog or Docker put in front: %d; pass the log as the server wrote it"},
	} {
		if w.count > 0 {
			warnings = append(warnings, fmt.Sprintf(w.format, w.count))
		}
	}
	if len(r.postgres.formats) > 1 {
		warnings = append(warnings, "the PostgreSQL logs differ in format; if a server wrote them side by side, "+
			"its statements are counted more than once: pass the files of one log_destination")
	}
	return warnings, r.err
}

func (r *Reader) emit(e *Execution) {
	if r.err == nil {
		r.err = r.sink(e)
	}
}

// checkTime applies Options.NeedTime to the result of reading a time.
func (r *Reader) checkTime(err error) {
	if err != nil && r.needTime && r.err == nil {
		r.err = fmt.Errorf("cannot filter by time: %w", err)
	}
}

// noteDamage counts text that is no entry, unless it is blank.
func (r *Reader) noteDamage(text []byte) {
	if len(bytes.TrimSpace(text)) > 0 {
		r.damaged++
		r.noteSkipped(text)
	}
}

// noteSkipped looks for another format in a line that the log's own has no use for.
func (r *Reader) noteSkipped(line []byte) {
	if r.other != nil {
		return
	}
	if f := r.formatOf(line); f != r.format {
		r.other = f
	}
}
