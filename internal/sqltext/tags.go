// Package sqltext writes SQLCommenter comments and finds their place in a
// statement.
package sqltext

import (
	"encoding/binary"
	"slices"
	"sort"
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

	closing = "',"
)

// A Tag is a key and a value, together with their encoded form. Sets share it, so
// it must not change once it is in one.
type Tag struct {
	Key, Value string
	// PerRequest marks a value that changes with every request.
	PerRequest bool

	pair  string // key='value',
	value int    // where the value starts in pair
	rank  uint64 // the first bytes of key=', which settle most comparisons
}

// NewTag encodes a tag. What no comment could hold is cut off at once.
func NewTag(key, value string) *Tag {
	key, value = key[:min(len(key), MaxComment)], value[:min(len(value), MaxComment)]
	var buf [128]byte
	b := append(appendEncoded(buf[:0], key), "='"...)
	var head [8]byte
	start := len(b)
	copy(head[:], b)
	b = append(appendEncoded(b, value), closing...)
	return &Tag{Key: key, Value: value, pair: string(b), value: start, rank: binary.BigEndian.Uint64(head[:])}
}

// unreserved is 1 for the bytes that need no encoding.
var unreserved = func() (set [256]byte) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~" {
		set[c] = 1
	}
	return set
}()

// appendEncoded is stricter than net/url, whose escapers leave "+", "$", ":"
// or "@", each of which some driver reads as a hint or a placeholder.
func appendEncoded(b []byte, s string) []byte {
	const hex = "0123456789ABCDEF"
	plain := 0
	for i := range len(s) {
		if c := s[i]; unreserved[c] == 0 {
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

// Tags is a sorted set of tags with distinct keys. It is never changed in place,
// and the zero value is empty.
type Tags struct {
	list        []*Tag
	text        string // all pairs, ready for a comment
	first, last uint64 // the ranks at the ends of list, or 0
	perRequest  bool
}

// With returns the set with tags added, in place of any with the same keys. A
// full set takes no new key.
func (ts Tags) With(tags ...*Tag) Tags {
	list := append(make([]*Tag, 0, len(ts.list)+len(tags)), ts.list...)
	size := len(ts.text)
	for _, t := range tags {
		i := sort.Search(len(list), func(i int) bool { return !list[i].before(t) })
		if i < len(list) && !t.before(list[i]) {
			list[i] = t
		} else if len(list) < maxTags {
			list = slices.Insert(list, i, t)
		}
		size += len(t.pair)
	}
	var text strings.Builder
	text.Grow(size)
	with := Tags{list: list}
	for _, t := range list {
		text.WriteString(t.pair)
		with.first, with.last, with.perRequest = list[0].rank, t.rank, with.perRequest || t.PerRequest
	}
	with.text = text.String()
	return with
}

// Text identifies the set.
func (ts *Tags) Text() string { return ts.text }

// List returns the tags in order. The caller must not change them.
func (ts *Tags) List() []*Tag { return ts.list }

func (t *Tag) valueLen() int { return len(t.pair) - t.value - len(closing) }
