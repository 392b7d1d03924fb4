// Package sqltext writes SQLCommenter comments and finds their place in a
// statement.
package sqltext

import (
	"encoding/binary"
	"slices"
	"sort"
)

const (
	// MaxComment is the longest comment in bytes, from "/*" to "*/".
	MaxComment = 512
	// maxTags is more tags than the longest comment has room for.
	maxTags = 128
	// minValue is the length below which shortening leaves nothing of use, so
	// that whole tags go instead.
	minValue = 16

	closing = "',"
)

// A Tag is a key and a value, together with their encoded form.
type Tag struct {
	Key, Value string
	// PerRequest marks a value that changes with every request.
	PerRequest bool

	pair  string // key='value',
	value int    // where the value starts in pair
	rank  uint64 // the first bytes of key=', which settle most comparisons
}

// NewTag encodes a tag. What no comment could hold is cut off at once.
func NewTag(key, value string) Tag {
	key, value = key[:min(len(key), MaxComment)], value[:min(len(value), MaxComment)]
	var buf [128]byte
	b := append(appendEncoded(buf[:0], key), "='"...)
	var head [8]byte
	start := len(b)
	copy(head[:], b)
	b = append(appendEncoded(b, value), closing...)
	return Tag{Key: key, Value: value, pair: string(b), value: start, rank: binary.BigEndian.Uint64(head[:])}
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
	plain := 0
	for i := range len(s) {
		if c := s[i]; !unreserved[c] {
			b = append(append(b, s[plain:i]...), '%', hex[c>>4], hex[c&15])
			plain = i + 1
		}
	}
	return append(b, s[plain:]...)
}

// before orders tags as their encoded pairs sort, leaving the values aside.
func (t *Tag) before(u *Tag) bool {
	return t.rank < u.rank || t.rank == u.rank && t.pair[:t.value] < u.pair[:u.value]
}

// Tags is a sorted list with distinct keys. It is never changed in place.
type Tags []Tag

// With returns the list with t added, in place of any tag with its key. A full
// list takes no new key.
func (ts Tags) With(t Tag) Tags {
	i := sort.Search(len(ts), func(i int) bool { return !ts[i].before(&t) })
	rest := ts[i:]
	if len(rest) > 0 && !t.before(&rest[0]) {
		rest = rest[1:]
	} else if len(ts) >= maxTags {
		return ts
	}
	return slices.Concat(ts[:i], Tags{t}, rest)
}

func (t *Tag) valueLen() int { return len(t.pair) - t.value - len(closing) }
