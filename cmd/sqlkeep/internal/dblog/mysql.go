package dblog

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

const (
	timeLine    = "# Time: "
	userLine    = "# User@Host: "
	queryLine   = "# Query_time: "
	commandLine = "# administrator command: "
)

var errNoMySQLTime = errors.New("a statement has no time: start the server without --log-short-format")

var errGeneralLog = fmt.Errorf("%w: a MySQL general log (general_log_file), which has no durations: %s", ErrUnknownFormat, mysqlRemedy)

// generalEntry matches the time, the thread and a usual command of a general
// log. The banner cannot tell that log from a slow log, as both have the same.
var generalEntry = regexp.MustCompile(`^(\d{6} [ \d]\d:\d\d:\d\d|\d{4}-\d\d-\d\dT[\d:.Z+-]+|\t)[\t ]+\d+ ` +
	`(Connect|Init DB|Query|Prepare|Execute|Close stmt|Quit)(\t|  )`)

// mysqlHeader is what the lines ahead of a statement say.
type mysqlHeader struct {
	thread, stamp []byte
	elapsed       time.Duration
	// measured is set by a Query_time line, and timed if its number is sound.
	measured, timed bool
}

func opensMySQL(line []byte) bool {
	return opensHeader(line) || opensBanner(line) && !opensStderr(line)
}

func opensHeader(text []byte) bool {
	return hasPrefix(text, timeLine) || hasPrefix(text, userLine) || hasPrefix(text, queryLine)
}

// opensBanner recognises the first of the lines that a server writes on opening the log.
func opensBanner(line []byte) bool {
	return bytes.HasSuffix(bytes.TrimSpace(line), []byte(". started with:")) && !holdsTab(line) &&
		bytes.Contains(line, []byte(", Version: "))
}

func (r *Reader) refuseGeneralLog(data []byte, _ bool) int {
	r.err = errGeneralLog
	return min(len(data), r.window.limit)
}

func (r *Reader) readMySQL(data []byte, final bool) int {
	if !opensHeader(data) {
		n := lineLen(data, final)
		if generalEntry.Match(data[:n]) {
			return r.refuseGeneralLog(data, final)
		}
		r.noteSkipped(data[:n])
		return n
	}
	header, start := parseHeader(data, final)
	if start == 0 {
		return 0
	}
	length, guessed, ok := statementLen(data[start:], final)
	if !ok {
		return 0
	}
	if guessed {
		r.doubtful++
	}
	if header.stamp != nil {
		r.mysqlTime = parseMySQLTime(header.stamp, r.clock.zone)
	}
	sql, at := cutPreamble(trimTail(data[start : start+length]))
	sql = r.cutOtherLog(sql)
	if !header.timed || len(sql) == 0 {
		r.damaged++
		return start + length
	}
	if at.IsZero() {
		if at = r.mysqlTime; at.IsZero() {
			r.checkTime(errNoMySQLTime)
		}
	}
	r.timed++
	r.current = Execution{Statement: sqltext.NewStatement(sql, sqltext.MySQL), Elapsed: header.elapsed, At: at}
	r.joinCommands(pendingKey{session: hash(header.thread), text: mysqlKey}, sql, &r.current)
	return start + length
}

// mysqlKey is even and not 0, so a thread shares no key with a PostgreSQL session.
const mysqlKey = 2

// joinCommands makes one execution of a server-side prepared statement's commands.
func (r *Reader) joinCommands(key pendingKey, sql []byte, e *Execution) {
	open := r.pending.byKey[key]
	if open != nil && !open.near(e) {
		r.pending.drop(open)
		open = nil
	}
	command, isCommand := cutPrefix(sql, commandLine)
	if !isCommand {
		command = nil
	}
	prepared := open != nil && open.stage == mysqlPrepared
	switch string(command) {
	case "Prepare":
		r.pending.drop(open)
		e.Partial = true
		r.pending.add(key, mysqlPrepared, e)
	case "Close stmt", "Reset stmt", "Long Data", "Fetch":
		if open == nil {
			e.Partial = true
			r.emit(e)
			return
		}
		open.Elapsed += e.Elapsed
		if string(command) == "Close stmt" {
			r.pending.drop(open)
		}
	default:
		if !prepared {
			r.pending.drop(open)
			r.emit(e)
			return
		}
		e.Elapsed += open.Elapsed
		r.pending.remove(open)
		r.pending.add(key, mysqlExecuted, e)
	}
}

// parseHeader reads the "#" lines that open data and returns their length, or 0
// if more data is needed.
func parseHeader(data []byte, final bool) (h mysqlHeader, n int) {
	// MariaDB's warnings quote values as they are, line ends included.
	inWarnings := false
	for n < len(data) {
		rest := data[n:]
		length := lineLen(rest, final)
		if length == 0 {
			return h, 0
		}
		line := bytes.TrimSpace(rest[:length])
		if inWarnings = string(line) == "# Warnings" || inWarnings && !opensSettings(line); inWarnings {
			n += length
			continue
		}
		if len(line) > 0 && (line[0] != '#' || hasPrefix(line, commandLine) || h.measured && opensHeader(line)) {
			return h, n
		}
		n += length
		if value, ok := cutPrefix(line, queryLine); ok {
			h.measured = true
			h.elapsed, _, h.timed = cutDecimal(value, time.Second)
		} else if value, ok := cutPrefix(line, "# Thread_id: "); ok {
			h.thread = value[:digitsLen(value)]
		} else if value, ok := cutPrefix(line, timeLine); ok {
			h.stamp = value
		} else if hasPrefix(line, userLine) && isDigit(line[len(line)-1]) {
			// MySQL ends this line with "Id: 12" instead.
			h.thread = line[bytes.LastIndexByte(line, ' ')+1:]
		}
	}
	return h, restIf(final, data)
}

// parseMySQLTime reads a "# Time:" line, giving zero for one it cannot read.
func parseMySQLTime(stamp []byte, zone *time.Location) time.Time {
	// Old servers run on into the next header, and pad the hour with a space.
	stamp, _, _ = bytes.Cut(stamp, []byte(" #"))
	layout := "060102 15:04:05"
	if bytes.IndexByte(stamp, 'T') > 0 {
		layout = time.RFC3339
	}
	at, _ := time.ParseInLocation(layout, string(stamp), zone)
	return at
}

// cutPreamble cuts the "use" and "SET timestamp" lines that the server puts
// before a statement, and the semicolon that it puts after.
func cutPreamble(text []byte) (sql []byte, at time.Time) {
	line, rest, _ := bytes.Cut(text, []byte{'\n'})
	if hasPrefix(line, "use ") && len(rest) > 0 {
		text = bytes.TrimSpace(rest)
		line, rest, _ = bytes.Cut(text, []byte{'\n'})
	}
	if opensSettings(line) {
		_, value, _ := bytes.Cut(line, []byte("timestamp="))
		if epoch, _, ok := cutEpoch(value); ok {
			at = epoch
		}
		text = bytes.TrimSpace(rest)
	}
	return bytes.TrimSuffix(text, []byte{';'}), at
}

// opensSettings recognises the last line that the server puts before a statement.
func opensSettings(line []byte) bool {
	return hasPrefix(line, "SET timestamp=") || hasPrefix(line, "SET insert_id=") || hasPrefix(line, "SET last_insert_id=")
}
