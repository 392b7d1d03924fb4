package sqltext

// A Comment is the sources of one statement's tags. Where they share a key, the
// later field wins.
type Comment struct {
	Line, Handler, Context *Tags
	// Traceparent, unless empty, is the value of that request tag.
	Traceparent string
	// OmitPerRequest leaves out the tags that change with every request.
	OmitPerRequest bool
	// Pad, unless nil, is where the statement is written.
	Pad *Pad
}

const traceparentKey = "traceparent"

var emptyTraceparent = NewTag(traceparentKey, "")

// PerRequest reports whether any tag changes with every request.
func (c *Comment) PerRequest() bool {
	return !c.OmitPerRequest && (c.Context.perRequest || c.Traceparent != "")
}

// Insert returns query with the comment at the spot that [Place] gave.
func (c *Comment) Insert(query string, at Spot) string {
	size, inOrder := c.joinedSize()
	if !inOrder {
		size = MaxComment
	}
	b := c.Pad.room(len(query) + size + len(" "))
	if b == nil {
		return query[:at.offset] + view(c.appendTo(make([]byte, 0, MaxComment+len(" ")), at, inOrder)) + query[at.offset:]
	}
	if at.offset > 0 {
		b, query = append(b, query[:at.offset]...), query[at.offset:]
	}
	return c.Pad.keep(append(c.appendTo(b, at, inOrder), query...))
}

// appendTo appends the comment and what sets it apart, or nothing if it has no tags.
func (c *Comment) appendTo(b []byte, at Spot, inOrder bool) []byte {
	before := len(b)
	if at.offset > 0 {
		b = append(b, at.separator)
	}
	b = append(b, "/*"...)
	start := len(b)
	if inOrder {
		b = append(append(append(b, c.Handler.text...), c.Line.text...), c.Context.text...)
		if c.Traceparent != "" {
			b = appendTrace(b, c.Traceparent)
		}
	} else if b = c.appendMerged(b); len(b) == start {
		return b[:before]
	}
	b = append(b[:len(b)-len(",")], "*/"...)
	if at.offset == 0 {
		b = append(b, ' ')
	}
	return b
}

// joinedSize returns the room for the sources' ready texts, if they can simply be joined,
// as they can for the usual keys. It leaves keys that start alike to the merge.
func (c *Comment) joinedSize() (size int, inOrder bool) {
	last := c.Line.last
	size = len("/**/") + len(c.Handler.text) + len(c.Line.text) + len(c.Context.text)
	if c.Handler.last >= c.Line.first || c.OmitPerRequest && (c.Context.perRequest || c.Traceparent != "") {
		return 0, false
	}
	if c.Context.text != "" {
		if last >= c.Context.first {
			return 0, false
		}
		last = c.Context.last
	}
	if c.Traceparent != "" {
		size += len(emptyTraceparent.pair) + len(c.Traceparent)
		return size, size <= MaxComment && last < emptyTraceparent.rank && needsNoEncoding(c.Traceparent)
	}
	return size, size <= MaxComment
}

// appendTrace is for a value that needs no encoding.
func appendTrace(b []byte, value string) []byte {
	return append(append(append(b, traceparentKey+"='"...), value...), closing...)
}

func needsNoEncoding(s string) bool {
	var all byte = 1
	for ; len(s) >= 4; s = s[4:] {
		all &= unreserved[s[0]] & unreserved[s[1]] & (unreserved[s[2]] & unreserved[s[3]])
	}
	for i := range len(s) {
		all &= unreserved[s[i]]
	}
	return all == 1
}

func (c *Comment) appendMerged(b []byte) []byte {
	const usualTags = 32
	tags := make(merged, 0, usualTags).with(c.Line.list, false).with(c.Handler.list, false).with(c.Context.list, c.OmitPerRequest)
	if c.Traceparent != "" && !c.OmitPerRequest {
		tags = tags.with([]*Tag{c.Pad.traceTag(c.Traceparent)}, false)
	}
	tags, limit := tags.fit()
	return tags.appendPairs(b, limit)
}
