package sqltext

import (
	"slices"
	"strings"
)

// A Comment is the tags of one statement, sorted and with distinct keys.
type Comment []*Tag

// With returns c with ts merged in, in place of any tags with the same keys. It
// is quickest where they sort after those that c has.
func (c Comment) With(ts Tags) Comment {
	for i := range ts {
		t, at := &ts[i], len(c)
		for at > 0 && t.before(c[at-1]) {
			at--
		}
		if at > 0 && !c[at-1].before(t) {
			c[at-1] = t
			continue
		}
		c = append(c, t)
		if at < len(c)-1 {
			copy(c[at+1:], c[at:])
			c[at] = t
		}
	}
	return c
}

// PerRequest reports whether any tag changes with every request.
func (c Comment) PerRequest() bool {
	for _, t := range c {
		if t.PerRequest {
			return true
		}
	}
	return false
}

// DropPerRequest removes the tags that change with every request.
func (c Comment) DropPerRequest() Comment {
	kept := c[:0] // slices.DeleteFunc would move the caller's buffer to the heap
	for _, t := range c {
		if !t.PerRequest {
			kept = append(kept, t)
		}
	}
	return kept
}

// Insert returns query with the comment at the offset that Place gave.
func (c Comment) Insert(query string, at int) string {
	limit, size := MaxComment, c.size(MaxComment)
	if size > MaxComment {
		c = c.thin()
		limit, size = c.longestValue(), MaxComment
	}
	if len(c) == 0 {
		return query
	}
	var b strings.Builder
	b.Grow(len(query) + size + len(" "))
	if at > 0 {
		b.WriteString(query[:at])
		b.WriteByte(' ')
	}
	b.WriteString("/*")
	for i, t := range c {
		text := t.pair
		if t.valueLen() > limit {
			b.WriteString(text[:t.value+cutPoint(text[t.value:], limit)])
			text = closing
		}
		if i == len(c)-1 {
			text = text[:len(text)-len(",")]
		}
		b.WriteString(text)
	}
	b.WriteString("*/")
	if at == 0 {
		b.WriteByte(' ')
	}
	b.WriteString(query[at:])
	return b.String()
}

// size is the comment's length with no value longer than limit.
func (c Comment) size(limit int) int {
	n := len("/**/") - len(",")
	for _, t := range c {
		n += t.size(limit)
	}
	return n
}

func (t *Tag) size(limit int) int { return t.value + min(t.valueLen(), limit) + len(closing) }

// thin drops tags, longest key first, until short values are enough to fit.
func (c Comment) thin() Comment {
	for excess := c.size(minValue) - MaxComment; excess > 0; {
		worst := 0
		for i, t := range c {
			if t.expendability() >= c[worst].expendability() {
				worst = i
			}
		}
		excess -= c[worst].size(minValue)
		c = slices.Delete(c, worst, worst+1)
	}
	return c
}

// longestValue is the greatest limit on values at which the comment fits.
func (c Comment) longestValue() int {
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
