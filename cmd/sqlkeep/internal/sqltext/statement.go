package sqltext

import (
	"bytes"
	"strings"
)

const (
	// MaxText is how many bytes of a statement's text are kept for display.
	MaxText = 2048
	// MaxTagBytes bounds the tag comments of one statement. A comment that
	// would exceed it is ignored.
	MaxTagBytes = 8192
)

// Statement is SQL text as a log holds it. The zero value is an empty statement.
type Statement struct {
	dialect Dialect
	text    []byte
	// comments stands in for the text as the source of tags once that is cut.
	comments []byte
	cut      bool
}

// NewStatement returns a statement that points into sql.
func NewStatement(sql []byte, d Dialect) Statement {
	return Statement{dialect: d, text: sql}
}

// CopyFrom makes s a copy of src that owns its memory, reusing what s had. The
// copy keeps every tag, but only the first MaxText bytes of the text.
func (s *Statement) CopyFrom(src *Statement) {
	s.dialect = src.dialect
	s.cut = src.cut || len(src.text) > MaxText
	s.text = append(s.text[:0], src.text[:min(len(src.text), MaxText)]...)
	s.comments = s.comments[:0]
	if s.cut {
		src.eachTagComment(nil, func(comment []byte) { s.comments = append(s.comments, comment...) })
	}
}

// Size returns the bytes of memory that a copy holds.
func (s *Statement) Size() int { return cap(s.text) + cap(s.comments) }

// Truncated reports whether copying dropped the end of the text.
func (s *Statement) Truncated() bool { return s.cut }

// AppendTags appends the tags of all block comments, in the order written.
func (s *Statement) AppendTags(dst []Tag) []Tag {
	return s.eachTagComment(dst, func([]byte) {})
}

// Tags returns the decoded tags. Of two with one key, the later wins.
func (s *Statement) Tags() map[string]string {
	tags := map[string]string{}
	for _, tag := range s.AppendTags(nil) {
		tags[string(tag.Key())] = string(tag.AppendValue(nil))
	}
	return tags
}

// eachTagComment visits the comments that hold tags, and appends those to tags.
func (s *Statement) eachTagComment(tags []Tag, visit func(comment []byte)) []Tag {
	sql, room := s.text, MaxTagBytes
	if s.cut {
		sql = s.comments
	}
	for from := 0; ; {
		// Searching ahead spares lexing whatever follows the last comment.
		n := bytes.Index(sql[from:], commentOpen)
		if n < 0 {
			return tags
		}
		span := s.dialect.Enclosing(sql, from, from+n)
		from = max(span.End, from+n+1)
		comment := sql[span.Start:span.End]
		if span.Kind != BlockComment || span.Unclosed || len(comment) > room {
			continue
		}
		before := len(tags)
		if tags = appendTags(tags, comment); len(tags) > before {
			room -= len(comment)
			visit(comment)
		}
	}
}

// String returns the text with LF line ends.
func (s *Statement) String() string {
	return strings.ReplaceAll(string(s.text), "\r\n", "\n")
}

// Summary returns the text on one line, without the comments that lead it or
// hold tags.
func (s *Statement) Summary() string {
	var code []byte
	leading := true
	for i := 0; i < len(s.text); {
		span := s.dialect.spanAt(s.text, i)
		part := s.text[i:max(span.End, i+1)]
		i += len(part)
		comment := span.Kind == LineComment || span.Kind == BlockComment
		tagged := span.Kind == BlockComment && !span.Unclosed && len(appendTags(nil, part)) > 0
		if comment && leading || tagged {
			part = []byte{' '}
		}
		leading = leading && part[0] <= ' '
		code = append(code, part...)
	}
	if leading {
		code = s.text
	}
	return string(bytes.Join(bytes.Fields(code), []byte{' '}))
}
