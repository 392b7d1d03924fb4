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
	comments Comments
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
		s.comments = src.TagComments(s.comments)
	}
}

// Size returns the bytes of memory that a copy holds.
func (s *Statement) Size() int { return cap(s.text) + cap(s.comments) }

// Truncated reports whether copying dropped the end of the text.
func (s *Statement) Truncated() bool { return s.cut }

// Tags returns the decoded tags. Of two with one key, the later wins.
func (s *Statement) Tags() map[string]string {
	tags := map[string]string{}
	for _, tag := range s.TagComments(nil).AppendTags(nil) {
		tags[string(tag.Key)] = string(tag.AppendValue(nil))
	}
	return tags
}

// TagComments returns the comments that may hold tags, in the memory of buf.
func (s *Statement) TagComments(buf Comments) Comments {
	if s.cut {
		return append(buf[:0], s.comments...)
	}
	found := buf[:0]
	for from := 0; ; {
		// Searching ahead spares lexing whatever follows the last comment.
		n := bytes.Index(s.text[from:], commentOpen)
		if n < 0 {
			return found
		}
		span := s.dialect.Enclosing(s.text, from, from+n)
		from = max(span.End, from+n+1)
		if body := s.tagBody(span); body != nil && len(found)+len(body) < MaxTagBytes {
			found = append(append(found, body...), commentEnd)
		}
	}
}

// tagBody returns the inside of a block comment that opens with a key, or nil.
func (s *Statement) tagBody(span Span) []byte {
	if span.Kind != BlockComment || span.Unclosed {
		return nil
	}
	body := bytes.TrimSpace(s.text[span.Start+2 : span.End-2])
	if !opensWithKey(body) {
		return nil
	}
	return body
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
		tagged := len(appendTags(nil, s.tagBody(span))) > 0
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
