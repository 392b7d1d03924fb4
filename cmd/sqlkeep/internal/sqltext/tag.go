package sqltext

import (
	"bytes"
	"encoding/hex"
)

// Tag is one pair of a comment. It points into the text it was found in.
type Tag struct {
	key, value []byte
	// encoded is set for SQLCommenter's key='value', and not for Rails's key:value.
	encoded bool
}

// Key returns the decoded key.
func (t Tag) Key() []byte {
	if bytes.IndexByte(t.key, '%') < 0 {
		return t.key
	}
	return appendDecoded(nil, t.key)
}

// AppendValue appends the decoded value to dst.
func (t Tag) AppendValue(dst []byte) []byte {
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
		var tag Tag
		tag, rest = cutTag(rest)
		if tag.key == nil {
			return dst[:before]
		}
		dst = append(dst, tag)
		if len(rest) > 0 && rest[0] != ',' {
			return dst[:before]
		}
		for len(rest) > 0 && (rest[0] == ',' || rest[0] == ' ') {
			rest = rest[1:]
		}
	}
	return dst
}

// cutTag cuts the pair that opens text. The key is nil if there is none.
func cutTag(text []byte) (tag Tag, rest []byte) {
	key, rest, encoded := cutKey(text)
	if key == nil {
		return Tag{}, nil
	}
	if encoded {
		n := quotedLen(rest, true)
		if n < 0 {
			return Tag{}, nil
		}
		return Tag{key: key, value: rest[1 : n-1], encoded: true}, rest[n:]
	}
	// Rails does not escape commas, so only one before another key ends a value.
	for i, c := range rest {
		if c != ',' {
			continue
		}
		if next, _, _ := cutKey(rest[i+1:]); next != nil {
			return Tag{key: key, value: rest[:i]}, rest[i:]
		}
	}
	return Tag{key: key, value: rest}, nil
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
