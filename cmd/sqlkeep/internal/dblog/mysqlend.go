package dblog

import (
	"bytes"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/sqltext"
)

// maxCommentOverrun is how far past a header the end of a comment is looked for.
// Unlike a stray quote, a stray "/*" is not closed by the next of its kind, so
// each would otherwise cost a search as long as the longest entry.
const maxCommentOverrun = 64 << 10

// statementLen finds the end of the statement that opens data, and reports false
// if more data is needed.
//
// The slow log escapes nothing, so a header may be text inside a string. But it
// also holds statements that failed on an unclosed quote. After one of those,
// what seems to close the string really opens another, and so runs into a word,
// a percent sign or a hash; then the first header was a true one.
// Valid SQL can look the same, as in 'a'AS b, so that end is reported as guessed.
func statementLen(data []byte, final bool) (n int, guessed, ok bool) {
	first := nextHeader(data, 0)
	for from, end := 0, first; ; end = nextHeader(data, from) {
		if end == len(data) && !final {
			return 0, false, false
		}
		span := sqltext.MySQL.Enclosing(data, from, end-1)
		switch {
		case span.Kind == sqltext.Code || span.Kind == sqltext.LineComment || span.End == end && !span.Unclosed:
			return end, false, true
		case span.Kind == sqltext.BlockComment && span.End-end > maxCommentOverrun:
			return first, first < len(data), true
		case span.End == len(data) && !final:
			return 0, false, false
		case span.Unclosed || !closesSoundly(data, span):
			return first, first < len(data), true
		}
		from = span.End
	}
}

func closesSoundly(data []byte, span sqltext.Span) bool {
	if span.Kind == sqltext.BlockComment {
		return !bytes.Contains(data[span.Start+2:span.End], []byte("/*"))
	}
	return span.End == len(data) || !sqltext.IsWordByte(data[span.End]) && data[span.End] != '%' && data[span.End] != '#'
}

// nextHeader returns the offset of the next line that looks like the start of
// an entry, or the length of data.
func nextHeader(data []byte, from int) int {
	for {
		n := bytes.IndexByte(data[from:], '#')
		if n < 0 {
			return len(data)
		}
		if from += n; (from == 0 || data[from-1] == '\n') && opensHeader(data[from:]) {
			return from
		}
		from++
	}
}

// cutOtherLog cuts from a statement a log of another format that was appended to
// the slow log, and that no header parts from the last entry.
func (r *Reader) cutOtherLog(sql []byte) []byte {
	// Only what follows a semicolon can be another log, which spares most statements the search.
	_, tail, _ := bytes.Cut(sql, []byte{';'})
	from, next := 0, len(sql)-len(tail)+lineLen(tail, true)
	for line := range bytes.Lines(sql[next:]) {
		start := next
		next += len(line)
		f := r.formatOf(line)
		if f == nil || f == r.format || start < from {
			continue
		}
		// A stderr line is told by its severity, so that must be outside quotes too.
		mark := start
		if prefix, severity, _ := cutSeverity(line); severity != nil && f.loose {
			mark += len(prefix)
		}
		span := sqltext.MySQL.Enclosing(sql, from, mark)
		if span.Kind == sqltext.Code {
			r.noteSkipped(line)
			return bytes.TrimSuffix(trimTail(sql[:start]), []byte{';'})
		}
		from = span.End
	}
	return sql
}

// trimTail trims what can follow a statement: space, a header cut off before it
// can be recognised, and three lines for each time the server reopened the log.
func trimTail(text []byte) []byte {
	if text = bytes.TrimSpace(text); !bytes.HasSuffix(text, []byte{';'}) {
		if last := bytes.LastIndexByte(text, '\n'); last > 0 && text[last+1] == '#' {
			text = text[:last]
		}
	}
	for {
		text = bytes.TrimSpace(text)
		if !bytes.HasSuffix(text, []byte("Argument")) {
			return text
		}
		rest, line := text, text
		for range 3 {
			start := bytes.LastIndexByte(rest, '\n') + 1
			rest, line = bytes.TrimSpace(rest[:start]), rest[start:]
		}
		if !opensBanner(line) {
			return text
		}
		text = rest
	}
}
