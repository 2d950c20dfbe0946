package geo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
)

// maxFileSize is several times the largest database of cities.
const maxFileSize = 1 << 30

// A file is the last good version of a database. It is read into memory, since
// a mapped file that is overwritten in place ends the process.
type file struct {
	path    string
	current atomic.Pointer[database]

	mu sync.Mutex // guards what follows
	// seen is the version at the last look, nil if there was no file.
	seen fs.FileInfo
	// done is set once that version has been parsed, and reported once its error has been returned.
	done, reported bool
}

func openFile(path string) (*file, error) {
	f := &file{path: path}
	f.seen, _ = os.Stat(path)
	return f, f.read()
}

func (f *file) refresh() (changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.moved() || f.done {
		return false, nil
	}
	if err = f.read(); err != nil && f.reported {
		return false, nil
	}
	f.reported = err != nil
	return err == nil, err
}

// moved looks at the file, and reports whether it is another version than at the last look.
func (f *file) moved() bool {
	now, _ := os.Stat(f.path)
	if now == nil && f.seen == nil || os.SameFile(now, f.seen) && now.Size() == f.seen.Size() && now.ModTime().Equal(f.seen.ModTime()) {
		return false
	}
	f.seen, f.done, f.reported = now, false, false
	return true
}

func (f *file) read() error {
	if f.seen != nil && (!f.seen.Mode().IsRegular() || f.seen.Size() > maxFileSize) {
		return fmt.Errorf("%s: a database must be a regular file of at most %d GiB", f.path, maxFileSize>>30)
	}
	content, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	if f.moved() {
		return fmt.Errorf("%s: it was written to while being read; write a new file and rename it into place", f.path)
	}
	f.done = true
	next, err := parse(content)
	if err == nil {
		err = next.covers(f.current.Load())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	f.current.Store(next)
	return nil
}

// covers fails if d lacks a field of the version before it, which rules may depend on. old may be nil.
func (d *database) covers(old *database) error {
	for field := range fields {
		if old != nil && old.has[field] && !d.has[field] {
			return errors.New("it is another kind of database than before; reload the configuration to use it")
		}
	}
	return nil
}
