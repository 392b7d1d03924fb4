// Package sqltext writes SQLCommenter comments and finds their place in a
// statement.
package sqltext

import (
	"slices"
	"strings"
)

const (
	// MaxComment is the longest comment in bytes, from "/*" to "*/".
	MaxComment = 512
	// maxTags is more tags than the longest comment has room for.
	maxTags = 128
	// minValue is the length below which shortening leaves nothing of use, so
	// that whole tags go instead.
	minValue = 16
)

// A Tag is a key and a value, together with their encoded form.
type Tag struct {
	Key, Value string
	// PerRequest marks a value that changes with every request.
	PerRequest bool

	pair  string // key='value'
	value int    // where the value starts in pair
}

// NewTag encodes a tag. What no comment could hold is cut off at once.
func NewTag(key, value string) Tag {
	key, value = key[:min(len(key), MaxComment)], value[:min(len(value), MaxComment)]
	var buf [128]byte
	b := append(appendEncoded(buf[:0], key), "='"...)
	start := len(b)
	b = append(appendEncoded(b, value), '\'')
	return Tag{Key: key, Value: value, pair: string(b), value: start}
}

var unreserved = func() (set [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~" {
		set[c] = true
	}
	return set
}()

// appendEncoded is stricter than net/url, whose escapers leave "+", "$", ":"
// or "@", each of which some driver reads as a hint or a placeholder.
func appendEncoded(b []byte, s string) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(s) {
		if c := s[i]; unreserved[c] {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return b
}

// compare orders tags as their encoded pairs sort, and equates equal keys.
func (t *Tag) compare(u *Tag) int {
	if d := int(t.pair[0]) - int(u.pair[0]); d != 0 {
		return d
	}
	return strings.Compare(t.pair[:t.value], u.pair[:u.value])
}

// Tags is a sorted list with distinct keys. It is never changed in place.
type Tags []Tag

// With returns the list with t added, in place of any tag with its key. A full
// list takes no new key.
func (ts Tags) With(t Tag) Tags {
	i, found := slices.BinarySearchFunc(ts, t, func(a, b Tag) int { return a.compare(&b) })
	rest := ts[i:]
	if found {
		rest = rest[1:]
	} else if len(ts) >= maxTags {
		return ts
	}
	return slices.Concat(ts[:i], Tags{t}, rest)
}

// A Comment collects the tags of one statement. It can be reused, and then
// allocates nothing but the finished statement.
type Comment struct {
	tags, spare []*Tag
}

// Reset empties the comment.
func (c *Comment) Reset() { c.tags = c.tags[:0] }

// Add merges ts in. They replace earlier tags with the same keys.
func (c *Comment) Add(ts Tags) {
	old, merged := c.tags, c.spare[:0]
	for i := range ts {
		t := &ts[i]
		for len(old) > 0 {
			order := old[0].compare(t)
			if order > 0 {
				break
			}
			if order < 0 {
				merged = append(merged, old[0])
			}
			old = old[1:]
		}
		merged = append(merged, t)
	}
	c.tags, c.spare = append(merged, old...), c.tags
}

// PerRequest reports whether any tag changes with every request.
func (c *Comment) PerRequest() bool { return slices.ContainsFunc(c.tags, perRequest) }

// DropPerRequest removes the tags that change with every request.
func (c *Comment) DropPerRequest() { c.tags = slices.DeleteFunc(c.tags, perRequest) }

func perRequest(t *Tag) bool { return t.PerRequest }

// Insert returns query with the comment at the offset that Place gave.
func (c *Comment) Insert(query string, at int) string {
	limit, size := MaxComment, c.size(MaxComment)
	if size > MaxComment {
		limit, size = c.shorten(), MaxComment
	}
	if len(c.tags) == 0 {
		return query
	}
	var b strings.Builder
	b.Grow(len(query) + size + 1)
	if at > 0 {
		b.WriteString(query[:at])
		b.WriteByte(' ')
	}
	b.WriteString("/*")
	for i, t := range c.tags {
		if i > 0 {
			b.WriteByte(',')
		}
		if t.valueLen() <= limit {
			b.WriteString(t.pair)
			continue
		}
		b.WriteString(t.pair[:t.value+cutPoint(t.pair[t.value:], limit)])
		b.WriteByte('\'')
	}
	b.WriteString("*/")
	if at == 0 {
		b.WriteByte(' ')
	}
	b.WriteString(query[at:])
	return b.String()
}

func (t *Tag) valueLen() int { return len(t.pair) - t.value - 1 }

// size is the comment's length with no value longer than limit.
func (c *Comment) size(limit int) int {
	n := len("/**/") - len(",")
	for _, t := range c.tags {
		n += t.value + min(t.valueLen(), limit) + len("',")
	}
	return n
}

// shorten returns the greatest length of a value at which the comment fits.
// If short values are not enough, it first drops tags, longest key first.
func (c *Comment) shorten() int {
	for excess := c.size(minValue) - MaxComment; excess > 0; {
		worst := 0
		for i, t := range c.tags {
			if t.expendability() >= c.tags[worst].expendability() {
				worst = i
			}
		}
		t := c.tags[worst]
		excess -= t.value + min(t.valueLen(), minValue) + len("',")
		c.tags = slices.Delete(c.tags, worst, worst+1)
	}
	low, high := minValue, MaxComment
	for low < high {
		if mid := (low + high + 1) / 2; c.size(mid) <= MaxComment {
			low = mid
		} else {
			high = mid - 1
		}
	}
	return low
}

func (t *Tag) expendability() int {
	switch t.Key {
	case "application", "file", "func", "route", "traceparent":
		return 0
	}
	return t.value
}

// cutPoint moves n back until it splits neither an escape nor a character.
func cutPoint(encoded string, n int) int {
	if i := strings.LastIndexByte(encoded[n-2:n], '%'); i >= 0 {
		n -= 2 - i
	}
	// %80 to %BF continue a UTF-8 sequence, which has at most three of them.
	for range 3 {
		if encoded[n] != '%' || !strings.ContainsRune("89AB", rune(encoded[n+1])) || encoded[n-3] != '%' {
			break
		}
		n -= 3
	}
	return n
}
