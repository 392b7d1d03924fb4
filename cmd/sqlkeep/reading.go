package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/dblog"
	"github.com/sqlkeep/sqlkeep/cmd/sqlkeep/internal/input"
)

// reading is one pass over the files.
type reading struct {
	stdin    io.Reader
	opener   *input.Opener
	logs     *dblog.Reader
	progress *progress
	warnings []string
}

func (r *reading) readAll(files []string, stderr io.Writer) error {
	size, err := totalSize(files)
	if err != nil {
		return err
	}
	r.progress = newProgress(stderr, size)
	defer r.progress.clear()

	idle := 0
	for _, name := range files {
		err := r.readFile(name)
		// One quiet log among rotated ones is no reason to stop.
		if errors.Is(err, dblog.ErrNoDurations) {
			if idle++; idle < len(files) {
				r.warnings = append(r.warnings, err.Error())
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	warnings, err := r.logs.Finish()
	r.warnings = append(r.warnings, warnings...)
	return err
}

func (r *reading) readFile(name string) error {
	if name == stdinName {
		return r.read("standard input", r.stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.read(name, file)
}

func (r *reading) read(name string, file io.Reader) error {
	text, err := r.opener.Open(io.TeeReader(file, r.progress))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	err = r.logs.Read(text)
	if damage := text.Damage(); damage != nil {
		r.warnings = append(r.warnings,
			fmt.Sprintf("%s: the compressed data is cut off or damaged (%v); only the part before that was read", name, damage))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// totalSize returns unknownSize if any file is a stream. It also finds a
// mistyped name before the time is spent on the files ahead of it.
func totalSize(files []string) (int64, error) {
	total, streamed := int64(0), false
	for _, name := range files {
		if name == stdinName {
			streamed = true
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a directory: name the log files in it", name)
		}
		total += info.Size()
		streamed = streamed || !info.Mode().IsRegular()
	}
	if streamed {
		return unknownSize, nil
	}
	return total, nil
}
