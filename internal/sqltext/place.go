package sqltext

import "strings"

// Place returns the offset at which a comment can go into query without
// changing how a driver, proxy or server reads it. It reports false for text
// that must stay as it is. PostgreSQL has its own rules for nested comments and
// for hints.
func Place(query string, postgres bool) (at int, ok bool) {
	i := 0
	for i < len(query) && !isWordByte(query[i]) {
		n, block := skip(query[i:], postgres)
		if n == 0 {
			return 0, false
		}
		if i += n; block {
			at = i
		}
	}

	var buf [len("CHECKPOINT")]byte
	verb, start := buf[:0], i
	for ; i < len(query) && isWordByte(query[i]); i++ {
		if len(verb) == len(buf) {
			return 0, false
		}
		verb = append(verb, query[i]&^0x20)
	}
	if !doesWork(verb) {
		return 0, false
	}
	if i == len(query) {
		// One word is more likely the name of a prepared statement or of a
		// procedure, unless it is a whole statement and spelled like one.
		word := query[start:]
		return at, word == "VACUUM" || word == "ANALYZE" || word == "CHECKPOINT" || word == "CLUSTER" || word == "REINDEX"
	}
	if rest := query[i:]; !isSpace(rest[0]) && strings.IndexByte("(*'\"`;@", rest[0]) < 0 &&
		!strings.HasPrefix(rest, "/*") && !strings.HasPrefix(rest, "--") {
		return 0, false
	}

	// Planners read a hint only if no other comment comes before it. Most want it
	// right after the verb, but pg_hint_plan looks past any plain words.
	for {
		for i < len(query) && (isSpace(query[i]) || postgres && isPlain(query[i])) {
			i++
		}
		if !strings.HasPrefix(query[i:], "/*+") {
			return at, true
		}
		n := blockLen(query[i:], postgres)
		if n == 0 {
			return 0, false
		}
		i += n
		at = i
	}
}

func isPlain(c byte) bool {
	return isWordByte(c) || c >= '0' && c <= '9' || c == '_' || c == ',' || c == '(' || c == ')'
}

func doesWork(verb []byte) bool {
	switch string(verb) {
	case "SELECT", "WITH", "VALUES", "TABLE", "EXPLAIN", "DECLARE", "FETCH",
		"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "UPSERT", "LOAD", "LOCK",
		"CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "COMMENT", "GRANT", "REVOKE",
		"CALL", "DO", "EXEC", "EXECUTE",
		"VACUUM", "ANALYZE", "REINDEX", "CLUSTER", "REFRESH", "CHECKPOINT", "OPTIMIZE", "REPAIR", "CHECK":
		return true
	}
	return false
}

// skip returns the length of the space, parenthesis or comment that s starts
// with, or 0 if there is none or servers disagree on where it ends.
func skip(s string, nested bool) (n int, block bool) {
	switch {
	case isSpace(s[0]) || s[0] == '(':
		return 1, false
	case strings.HasPrefix(s, "/*"):
		return blockLen(s, nested), true
	case strings.HasPrefix(s, "--") || s[0] == '#':
		// A lone carriage return ends the comment in PostgreSQL only.
		end := strings.IndexByte(s, '\n')
		if end < 0 || strings.Contains(s[:end-1], "\r") {
			return 0, false
		}
		return end + 1, false
	}
	return 0, false
}

// blockLen returns the length of the block comment that s starts with, or 0.
func blockLen(s string, nested bool) int {
	for i, depth := 2, 1; i+1 < len(s); i++ {
		switch {
		case s[i] == '*' && s[i+1] == '/':
			i++
			if depth--; depth > 0 {
				continue
			}
			// MySQL runs what stands in /*! */, where a string can hide "*/".
			executable := strings.HasPrefix(s, "/*!") || strings.HasPrefix(s, "/*M!")
			if executable && strings.ContainsAny(s[:i], "'\"`") {
				return 0
			}
			return i + 1
		case nested && s[i] == '/' && s[i+1] == '*':
			i++
			depth++
		}
	}
	return 0
}

func isWordByte(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isSpace(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }
