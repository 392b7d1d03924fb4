// Package window buffers a stream for a parser that needs whole entries.
package window

import (
	"bytes"
	"errors"
	"io"
	"runtime/debug"
)

const (
	// Chunk is the least that Fill reads. It is small enough for the text to stay
	// in the processor's cache between being read and being parsed.
	Chunk = 256 << 10
	// lookahead lets a parser see what follows an entry of the greatest size.
	lookahead = 64
)

// Window is the unread part of a stream. Unlike bufio.Scanner it grows in a single
// step, so a huge entry never needs two huge buffers at once.
type Window struct {
	// Limit is the size of the longest entry.
	Limit int
	// Data starts Offset bytes into the stream, and is valid until the next Fill.
	Data   []byte
	Offset int64
	// EOF is set once Data holds the rest of the stream.
	EOF bool

	src io.Reader
	buf []byte
}

// Reset starts on another stream.
func (w *Window) Reset(src io.Reader) {
	*w = Window{src: src, Limit: w.Limit, buf: w.buf}
}

// Advance drops the first n bytes of Data.
func (w *Window) Advance(n int) {
	w.Data = w.Data[n:]
	w.Offset += int64(n)
}

// Final reports whether Fill can add nothing, because the stream has ended or the
// window is full.
func (w *Window) Final() bool { return w.EOF || len(w.Data) >= w.Limit+lookahead }

// Fill at least doubles Data, which keeps the rescanning of a long entry linear.
func (w *Window) Fill() error {
	kept := len(w.Data)
	want := min(kept+max(kept, Chunk), w.Limit+lookahead)
	switch {
	case want <= len(w.buf):
	case want <= 2*Chunk:
		w.buf = make([]byte, 2*Chunk)
	case want <= 4*Chunk:
		w.buf = make([]byte, 4*Chunk)
	default:
		debug.FreeOSMemory() // or else it comes on top of the garbage so far
		w.buf = make([]byte, w.Limit+lookahead)
	}
	copy(w.buf, w.Data)
	n, err := io.ReadFull(w.src, w.buf[kept:want])
	w.Data = w.buf[:kept+n]
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		w.EOF = true
		return nil
	}
	return err
}

// Rest returns the unread part of the stream. The Window is of no use after it.
func (w *Window) Rest() io.Reader {
	if w.EOF {
		return bytes.NewReader(w.Data)
	}
	return io.MultiReader(bytes.NewReader(w.Data), w.src)
}
