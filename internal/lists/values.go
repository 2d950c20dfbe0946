package lists

import (
	"bytes"
	"errors"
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

var errControl = errors.New("the line holds a control character; save the list as UTF-8 text with one value a line")

func parseValues(text []byte, normalise func(string) string) (valueSet, error) {
	set := valueSet{}
	for number, line := range numberedLines(text) {
		if len(line) > maxLineLength {
			return nil, atLine(number, errLongLine)
		}
		if bytes.ContainsFunc(line, unicode.IsControl) {
			return nil, atLine(number, errControl)
		}
		set[normalise(string(line))] = struct{}{}
		if len(set) > maxEntries {
			return nil, atLine(number, errTooMany)
		}
	}
	return set, nil
}
