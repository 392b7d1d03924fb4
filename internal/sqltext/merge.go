package sqltext

import (
	"slices"
	"strings"
)

// merged is the tags of one statement, sorted and with distinct keys.
type merged []*Tag

// with returns c with tags merged in, in place of any with the same keys.
func (c merged) with(tags []*Tag, omitPerRequest bool) merged {
	for _, t := range tags {
		at := len(c)
		for at > 0 && !c[at-1].before(t) {
			at--
		}
		switch {
		case t.PerRequest && omitPerRequest:
		case at == len(c):
			c = append(c, t)
		case t.before(c[at]):
			c = slices.Insert(c, at, t)
		default:
			c[at] = t
		}
	}
	return c
}

// fit returns the tags that fit a comment, and the limit on their values.
func (c merged) fit() (kept merged, limit int) {
	const usualLong = 16
	long := make([]int, 0, usualLong) // by how much values are longer than minValue
	size := len("/**/") - len(",")
	for _, t := range c {
		size += t.size(minValue)
		if over := t.valueLen() - minValue; over > 0 {
			long = append(long, over)
		}
	}
	if size > MaxComment {
		return c.thin(size - MaxComment).fit()
	}
	// The room that one limit leaves is shared among the values that are longer.
	for extra := 0; ; {
		room, longer := MaxComment-size, 0
		for _, over := range long {
			if room -= min(over, extra); over > extra {
				longer++
			}
		}
		if longer == 0 || room < longer {
			return c, minValue + extra
		}
		extra += room / longer
	}
}

// appendPairs appends the pairs to b, with no value longer than limit.
func (c merged) appendPairs(b []byte, limit int) []byte {
	for _, t := range c {
		text := t.pair
		if t.valueLen() > limit {
			b = append(b, text[:t.value+cutPoint(text[t.value:], limit)]...)
			text = closing
		}
		b = append(b, text...)
	}
	return b
}

func (t *Tag) size(limit int) int { return t.value + min(t.valueLen(), limit) + len(closing) }

// thin drops tags, longest key first, until short values are enough to fit.
func (c merged) thin(excess int) merged {
	for excess > 0 {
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

func (t *Tag) expendability() int {
	switch t.Key {
	case "action", "application", "file", "func", "route", "traceparent":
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
