package dblog

import "bytes"

func opensStderr(line []byte) bool {
	_, severity, _ := cutSeverity(line)
	return severity != nil
}

// readStderr relies on the tab that PostgreSQL writes after each line end
// within a message: no text of a statement can start a line.
func (r *Reader) readStderr(data []byte, final bool) int {
	first := lineLen(data, final)
	n := first
	for n > 0 && n < len(data) && continues(data[n]) {
		more := lineLen(data[n:], final)
		if more == 0 {
			return 0
		}
		n += more
	}
	if n == 0 || n == len(data) && !final {
		return 0
	}
	prefix, severity, start := cutSeverity(data[:first])
	if severity == nil {
		prefix = data[:first]
		r.noteSkipped(prefix)
	}
	tabbed := holdsTab(prefix)
	if tabbed && r.postgres.tabFreePrefix {
		r.postgres.displaced++
		return n
	}
	text := data[start:n]
	// log_error_verbosity = verbose puts the SQLSTATE first.
	text, _ = cutPrefix(text, "00000: ")
	if m, ok := r.parseMessage(severity, text); ok {
		r.postgres.tabFreePrefix = !tabbed
		if n > first {
			m.sql = replaceInPlace(m.sql, "\n\t")
		}
		session, stamp := parsePrefix(prefix)
		at, err := r.clock.parseInPrefix(stamp)
		r.handle(&m, session, at, err)
	}
	return n
}

// holdsTab finds the mark of a continuation line behind what a collector put in
// front of it. rsyslog writes a tab in octal.
func holdsTab(text []byte) bool {
	return bytes.IndexByte(text, '\t') >= 0 || bytes.Contains(text, []byte("#011"))
}

func continues(c byte) bool { return c == '\t' || c == '\n' || c == '\r' }

var severities = []string{
	"LOG", "DETAIL", "STATEMENT", "ERROR", "CONTEXT", "HINT", "WARNING", "FATAL", "LOCATION", "QUERY",
	"NOTICE", "INFO", "DEBUG", "PANIC",
}

// cutSeverity splits a line at its first "SEVERITY:  ", and returns where the
// message starts. Later ones are text that a client chose.
func cutSeverity(line []byte) (prefix, severity []byte, start int) {
	if len(line) == 0 || line[0] == '\t' {
		return nil, nil, 0
	}
	for from := 0; ; {
		n := bytes.Index(line[from:], []byte(":  "))
		if n < 0 {
			return nil, nil, 0
		}
		end := from + n
		from = end + len(":  ")
		for _, s := range severities {
			if at := end - len(s); at >= 0 && string(line[at:end]) == s {
				return line[:at], line[at:end], from
			}
		}
	}
}
