package geo

import (
	"fmt"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/requests/watch"
)

// maxFileSize is several times the largest database of cities.
const maxFileSize = 1 << 30

// A file is the last good version of a database. It is read into memory, since
// a mapped file that is overwritten in place ends the process.
type file struct {
	watch.File
	current atomic.Pointer[database]
}

// load refuses a version that lacks a field of the one before it, since rules may depend on that.
func (f *file) load(content []byte) error {
	next, err := parse(content)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	for field := range fields {
		if old := f.current.Load(); old != nil && old.has[field] && !next.has[field] {
			return fmt.Errorf("%s: it is another kind of database than before; reload the configuration to use it", f.Path)
		}
	}
	f.current.Store(next)
	return nil
}
