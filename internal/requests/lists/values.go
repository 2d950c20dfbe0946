package lists

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
)

// Values is the set of lines in a file, such as API keys. Since they may be
// secrets, no error quotes one.
type Values struct {
	set atomic.Pointer[valueSet]

	mu   sync.Mutex // guards file
	file *file[valueSet]
}

type valueSet map[string]struct{}

// NewValues reads a file with one value a line. White space around a value,
// blank lines and lines that start with # are dropped. Each value is stored as
// normalise returns it.
func NewValues(path string, normalise func(string) string) (*Values, error) {
	f, err := openFile(path, func(text []byte) (valueSet, error) { return parseValues(text, normalise) })
	if err != nil {
		return nil, err
	}
	v := &Values{file: f}
	v.set.Store(new(f.content))
	return v, nil
}

// Contains reports whether s is in the file.
func (v *Values) Contains(s string) bool {
	_, ok := (*v.set.Load())[s]
	return ok
}

// Refresh follows the file as Addresses.Refresh does.
func (v *Values) Refresh() (changed bool, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if changed, err = v.file.refresh(); changed {
		v.set.Store(new(v.file.content))
	}
	return changed, err
}

func parseValues(text []byte, normalise func(string) string) (valueSet, error) {
	set := valueSet{}
	err := eachLine(text, func(line string) error {
		if strings.ContainsFunc(line, unicode.IsControl) {
			return errors.New("a tab or control character; save the list as UTF-8 text with one value a line")
		}
		if set[normalise(line)] = struct{}{}; len(set) > maxEntries {
			return errTooMany
		}
		return nil
	})
	return set, err
}
