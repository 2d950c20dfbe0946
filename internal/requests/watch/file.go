// Package watch reads a file again when it has changed, but not while it is being written.
package watch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
)

// A new version of a file is read once later looks have found it unchanged, so
// that a download in progress is left alone. Missing and empty are what a file
// is while its download has yet to start, which takes longer.
const (
	settleLooks      = 1
	settleLooksEmpty = 3
)

var errChanging = errors.New("it was written to while being read; write a new file and rename it into place")

// File follows the versions of a file. Set its exported fields, and call Read first.
type File struct {
	Path string
	// MaxSize is in bytes, and a whole number of MiB.
	MaxSize int64

	mu sync.Mutex // guards what follows
	// seen is the version at the last look, nil if there was no file.
	seen fs.FileInfo
	// good is the last version that load took.
	good fs.FileInfo
	// quiet counts the looks since it appeared.
	quiet int
	// done is set once that version has been parsed, and reported once its error has been returned.
	done, reported bool
}

// Refresh looks at the file, and reads it if a new version has settled. It returns
// the error of a bad version once, and is safe for concurrent use.
func (f *File) Refresh(load func([]byte) error) (changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now, _ := os.Stat(f.Path); !sameVersion(now, f.seen) {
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
	err = f.Read(load)
	if err != nil && (f.reported || errors.Is(err, errChanging)) {
		return false, nil
	}
	f.reported = err != nil
	return err == nil, err
}

// Read hands the file's text to load. A failure to get at the bytes leaves done
// unset: descriptors, for one, run out in a flood and come back.
func (f *File) Read(load func([]byte) error) error {
	text, version, err := readVersion(f.Path, f.MaxSize)
	if err != nil {
		return err
	}
	if f.quiet > 0 && !sameVersion(version, f.seen) { // not the version that settled
		return errChanging
	}
	f.seen, f.done = version, true
	if err := load(text); err != nil {
		return err
	}
	f.good = version
	return nil
}

// Overwritten tells load whether its text was written into the file of the last
// good version, as opposed to a new file that took its name.
func (f *File) Overwritten() bool { return f.good != nil && os.SameFile(f.good, f.seen) }

// readVersion asks the open file for its version, and not the path, to which another may be renamed meanwhile.
func readVersion(path string, maxSize int64) ([]byte, fs.FileInfo, error) {
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a FIFO would wait for a writer
	if err != nil {
		return nil, nil, err
	}
	defer handle.Close()
	version, err := handle.Stat()
	switch {
	case err != nil:
		return nil, nil, err
	case !version.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%s: it must be a regular file", path)
	case version.Size() > maxSize:
		return nil, nil, fmt.Errorf("%s: it may be at most %d MiB", path, maxSize>>20)
	}
	text := bytes.NewBuffer(make([]byte, 0, version.Size()+bytes.MinRead)) // its user may keep it
	if _, err := text.ReadFrom(io.LimitReader(handle, maxSize)); err != nil {
		return nil, nil, err
	}
	if after, _ := handle.Stat(); !sameVersion(after, version) {
		return nil, nil, fmt.Errorf("%s: %w", path, errChanging)
	}
	return text.Bytes(), version, nil
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
