package dblog

import (
	"errors"
	"io"
)

const (
	// chunk is small enough for the text to stay in the processor's cache
	// between being read and being parsed.
	chunk = 256 << 10
	// lookahead lets a format see what follows an entry of the greatest size.
	lookahead = 64
)

// window is the unread part of a log. Unlike bufio.Scanner it grows in a single
// step, so a huge entry never needs two huge buffers at once.
type window struct {
	src    io.Reader
	limit  int
	buf    []byte
	data   []byte
	offset int64
	eof    bool
}

func (w *window) reset(src io.Reader) {
	*w = window{src: src, limit: w.limit, buf: w.buf}
}

func (w *window) advance(n int) {
	w.data = w.data[n:]
	w.offset += int64(n)
}

func (w *window) full() bool { return len(w.data) >= w.limit+lookahead }

// fill at least doubles the data, which keeps the rescanning of a long entry linear.
func (w *window) fill() error {
	kept := len(w.data)
	want := min(kept+max(kept, chunk), w.limit+lookahead)
	switch {
	case want <= len(w.buf):
	case want <= 4*chunk:
		w.buf = make([]byte, 4*chunk)
	default:
		w.buf = make([]byte, w.limit+lookahead)
	}
	copy(w.buf, w.data)
	n, err := io.ReadFull(w.src, w.buf[kept:want])
	w.data = w.buf[:kept+n]
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		w.eof = true
		return nil
	}
	return err
}
