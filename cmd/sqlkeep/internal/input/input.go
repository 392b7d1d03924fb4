// Package input turns a file, compressed or not, into UTF-8 text.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrWindowTooLarge is wrapped by Read for zstd data that needs too much memory.
var ErrWindowTooLarge = errors.New("zstd window too large")

// Text is the content of one file. Damaged compressed data ends it early and
// without an error, so that the part before the damage can be used.
type Text struct {
	io.Reader
	source decompressed
}

// Opener opens one file after another. They share a zstd decoder, so that two of
// its windows are never in memory at once.
type Opener struct {
	zstd      *zstd.Decoder
	maxWindow int
}

// NewOpener returns an Opener that lets zstd data ask for maxWindow bytes of
// history. The caller closes it.
func NewOpener(maxWindow int) (*Opener, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(maxWindow)))
	if err != nil {
		return nil, err
	}
	return &Opener{zstd: decoder, maxWindow: maxWindow}, nil
}

// Close frees the decoder, and closes no file.
func (o *Opener) Close() { o.zstd.Close() }

// Open returns the text of file, which is valid until the next call.
func (o *Opener) Open(file io.Reader) (*Text, error) {
	buffered := bufio.NewReaderSize(file, 64<<10)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	t := &Text{source: decompressed{Reader: buffered, maxWindow: o.maxWindow}}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		if t.source.Reader, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("the gzip header is damaged (%w): copy the file again", err)
		}
	// pzstd opens with a skippable frame.
	case string(magic) == "\x28\xb5\x2f\xfd" || string(magic) == "\x50\x2a\x4d\x18":
		if err := o.zstd.Reset(buffered); err != nil {
			return nil, err
		}
		t.source.Reader = o.zstd
	}
	t.Reader = transform.NewReader(&t.source, unicode.BOMOverride(transform.Nop))
	return t, nil
}

// Damage returns why the text ended early, or nil if it did not.
func (t *Text) Damage() error { return t.source.damage }

type decompressed struct {
	io.Reader
	maxWindow int
	damage    error
}

func (d *decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	var fileErr *fs.PathError
	switch {
	case errors.As(err, &fileErr):
		return n, err
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return n, fmt.Errorf("%w: it exceeds %d MiB", ErrWindowTooLarge, d.maxWindow>>20)
	}
	d.damage = err
	return n, io.EOF
}
