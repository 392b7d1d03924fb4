package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	unknownSize = -1
	// progressDelay keeps a quick report from flashing a bar.
	progressDelay = 500 * time.Millisecond
)

// progress counts the bytes written to it, and shows them on a terminal once
// the work has proved long. A bar that cannot be drawn is no reason to stop.
type progress struct {
	// terminal is nil where nothing is to be shown.
	terminal   io.Writer
	size, done int64
	start      time.Time
	bar        *progressbar.ProgressBar
}

func newProgress(stderr io.Writer, size int64) *progress {
	p := &progress{size: size, start: time.Now()}
	if _, ok := terminalWidth(stderr); ok {
		p.terminal = stderr
	}
	return p
}

func (p *progress) Write(data []byte) (int, error) {
	p.done += int64(len(data))
	if p.bar == nil && p.terminal != nil && time.Since(p.start) > progressDelay {
		p.bar = progressbar.NewOptions64(p.size,
			progressbar.OptionSetWriter(p.terminal),
			progressbar.OptionSetDescription("reading"),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(15),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionClearOnFinish(),
		)
	}
	if p.bar != nil {
		_ = p.bar.Set64(p.done)
	}
	return len(data), nil
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
