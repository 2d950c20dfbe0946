// Package lists holds sets of networks and of values that come from files, and
// follows those files as they change. Lookups take no lock.
package lists

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Limits on one file.
const (
	maxFileSize   = 128 << 20
	maxLineLength = 8 << 10
	maxEntries    = 4_000_000
)

// A new version of a file is read once later looks have found it unchanged, so
// that a download in progress is left alone. Missing and empty are what a file
// is while its download has yet to start, which takes longer.
const (
	settleLooks      = 1
	settleLooksEmpty = 3
)

var errChanging = errors.New("it was written to while being read; write a new file and rename it into place")

// file is the last good content of a list file.
type file[T any] struct {
	path    string
	parse   func(text []byte) (T, error)
	content T

	// seen is the version at the last look, nil if there was no file.
	seen fs.FileInfo
	// quiet counts the looks since it appeared.
	quiet int
	// done is set once that version has been parsed, and reported once its error has been returned.
	done, reported bool
}

func openFile[T any](path string, parse func([]byte) (T, error)) (*file[T], error) {
	f := &file[T]{path: path, parse: parse}
	f.seen, _ = os.Stat(path)
	return f, f.read()
}

// refresh looks at the file, and reads it if a new version has settled.
func (f *file[T]) refresh() (changed bool, err error) {
	if now, _ := os.Stat(f.path); !sameVersion(now, f.seen) {
		f.seen, f.quiet, f.done, f.reported = now, 0, false, false
		return false, nil
	}
	if f.done {
		return false, nil
	}
	f.quiet++
	if f.quiet < settleLooks || f.quiet < settleLooksEmpty && (f.seen == nil || f.seen.Size() == 0) {
		return false, nil
	}
	err = f.read()
	if err != nil && (f.reported || errors.Is(err, errChanging)) {
		return false, nil
	}
	f.reported = err != nil
	return err == nil, err
}

// read replaces the content, unless it fails. A failure to get at the bytes
// leaves done unset: descriptors, for one, run out in a flood and come back.
func (f *file[T]) read() error {
	switch {
	case f.seen == nil: // ReadFile says why.
	case !f.seen.Mode().IsRegular():
		return fmt.Errorf("%s: a list must be a regular file", f.path)
	case f.seen.Size() > maxFileSize:
		return fmt.Errorf("%s: a list may be at most %d MiB", f.path, maxFileSize>>20)
	}
	text, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	if after, _ := os.Stat(f.path); !sameVersion(after, f.seen) {
		return fmt.Errorf("%s: %w", f.path, errChanging)
	}
	f.done = true
	content, err := f.parse(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		return fmt.Errorf("%s:%w", f.path, err)
	}
	f.content = content
	return nil
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// atLine starts an error with its line number, for read to put the path before.
func atLine(line int, err error) error { return fmt.Errorf("%d: %w", line, err) }

var errTooMany = fmt.Errorf("a list may have at most %d entries", maxEntries)

// eachLine calls read with each line that is neither blank nor a # comment,
// trimmed, and stops at the first error.
func eachLine(text []byte, read func(line string) error) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		var err error
		switch line = bytes.TrimSpace(line); {
		case len(line) > maxLineLength:
			err = fmt.Errorf("a line may be at most %d bytes", maxLineLength)
		case bytes.IndexByte(line, '\r') >= 0:
			err = errors.New("a carriage return in mid-line; end lines with LF or CRLF")
		case len(line) > 0 && line[0] != '#':
			err = read(string(line))
		}
		if err != nil {
			return atLine(number, err)
		}
	}
	return nil
}
