package sqltext

import (
	"bytes"
	"encoding/hex"
)

// Tag is one pair of a comment. It points into the text it was found in.
type Tag struct {
	// Key is decoded.
	Key   []byte
	value []byte
	// encoded is set for SQLCommenter's key='value', and not for Rails's key:value.
	encoded bool
}

// AppendValue appends the decoded value to dst.
func (t *Tag) AppendValue(dst []byte) []byte {
	if !t.encoded {
		return append(dst, t.value...)
	}
	return appendDecoded(dst, t.value)
}

// appendDecoded differs from url.QueryUnescape in that it does not allocate,
// keeps a stray percent sign, and undoes the escapes that other writers add.
func appendDecoded(dst, src []byte) []byte {
	for i := 0; i < len(src); i++ {
		c := src[i]
		if c > '+' && c != '\\' {
			dst = append(dst, c)
			continue
		}
		switch rest := src[i+1:]; {
		case c == '+':
			// The Go and Java libraries write a space so; all write a plus as %2B.
			c = ' '
		case c == '\\' && len(rest) > 0 && rest[0] == '\'':
			continue
		case c == '%' && len(rest) > 0 && rest[0] == '%':
			// The Python library doubles the sign for its drivers' placeholders.
			continue
		case c == '%' && len(rest) > 1:
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], rest[:2]); err == nil {
				c = decoded[0]
				i += 2
			}
		}
		dst = append(dst, c)
	}
	return dst
}

// Comments is the insides of a statement's tag comments. Statements with equal
// Comments have equal tags.
type Comments []byte

// commentEnd follows each comment in Comments. No library writes it in a tag.
const commentEnd = 0

// TraceKey is the key of the tag that names a statement's trace.
const TraceKey = "traceparent"

var traceBytes = func() (set [256]bool) {
	for _, c := range "0123456789abcdef-" {
		set[c] = true
	}
	return set
}()

// ClearTrace fills the value of a traceparent with zeros if it is the last tag,
// as sorting makes it, so that the Comments of different requests are equal.
func (c Comments) ClearTrace() {
	const (
		lead     = "," + TraceKey + "='"
		noTrace  = "0000000000000000000000000000000000000000000000000000000"
		valueLen = len(noTrace)
	)
	end := len(c) - 2 // before the closing quote and commentEnd
	if end < len(lead)+valueLen || !bytes.HasSuffix(c[:end-valueLen], []byte(lead)) {
		return
	}
	value := c[end-valueLen : end]
	for _, b := range value {
		if !traceBytes[b] {
			return
		}
	}
	copy(value, noTrace)
}

// AppendTags appends the tags of all the comments, in the order written.
func (c Comments) AppendTags(dst []Tag) []Tag {
	for body := range bytes.SplitSeq(c, []byte{commentEnd}) {
		dst = appendTags(dst, body)
	}
	return dst
}

// appendTags appends the pairs inside a block comment. A comment that holds
// anything else is prose, and adds nothing.
func appendTags(dst []Tag, body []byte) []Tag {
	before := len(dst)
	for rest := body; len(rest) > 0; {
		// Filling the tag in place is markedly faster than copying it there.
		dst = append(dst, Tag{})
		var ok bool
		if rest, ok = dst[len(dst)-1].cut(rest); !ok || len(rest) > 0 && rest[0] != ',' {
			return dst[:before]
		}
		for len(rest) > 0 && (rest[0] == ',' || rest[0] == ' ') {
			rest = rest[1:]
		}
	}
	return dst
}

// cut sets t to the pair that opens text, if there is one.
func (t *Tag) cut(text []byte) (rest []byte, ok bool) {
	if t.Key, rest, t.encoded = cutKey(text); t.Key == nil {
		return nil, false
	}
	if bytes.IndexByte(t.Key, '%') >= 0 {
		t.Key = appendDecoded(nil, t.Key)
	}
	if t.encoded {
		n := quotedLen(rest, true)
		if n < 0 {
			return nil, false
		}
		t.value = rest[1 : n-1]
		return rest[n:], true
	}
	// Rails does not escape commas, so only one before another key ends a value.
	end := 0
	for ; end < len(rest); end++ {
		if rest[end] == ',' && opensWithKey(rest[end+1:]) {
			break
		}
	}
	t.value = rest[:end]
	return rest[end:], true
}

func opensWithKey(text []byte) bool {
	key, _, _ := cutKey(text)
	return key != nil
}

var keyBytes = func() (set [256]bool) {
	for c := range byte(0x80) {
		set[c] = IsWordByte(c) || c == '.' || c == '-' || c == '%'
	}
	return set
}()

// cutKey cuts "key=" before a quote, or "key:". The key is nil if text opens
// with neither.
func cutKey(text []byte) (key, rest []byte, encoded bool) {
	n := 0
	for n < len(text) && keyBytes[text[n]] {
		n++
	}
	if n == 0 || n+1 >= len(text) {
		return nil, nil, false
	}
	switch rest = text[n+1:]; {
	case text[n] == '=' && rest[0] == '\'':
		return text[:n], rest, true
	// "TODO: later" and "https://example.com" are prose.
	case text[n] == ':' && rest[0] > ' ' && !bytes.HasPrefix(rest, []byte("//")):
		return text[:n], rest, false
	}
	return nil, nil, false
}
