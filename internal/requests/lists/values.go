package lists

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Values is the set of lines in a list, such as API keys. Since they may be
// secrets, no error quotes one.
type Values struct{ list *List }

// Values returns a list with one value a line. White space around a value,
// blank lines and lines that start with # are dropped. Each value is stored as
// normalise returns it, which must be the same for all values of one kind.
func (b *Library) Values(location, kind string, normalise func(string) string) (Values, error) {
	if IsURL(location) && strings.Contains(location, "#") {
		return Values{}, fmt.Errorf("%s: only a list of addresses can have a #member", Name(location))
	}
	list, err := b.open(location, location, "values "+kind, func(text []byte) (*content, error) { return parseValues(text, normalise) })
	return Values{list}, err
}

// Contains reports whether s is in the list.
func (v Values) Contains(s string) (found bool) {
	if c := v.list.content.Load(); c != nil {
		_, found = c.values[s]
	}
	return found
}

// maxCommas bounds the work of finding a value among several that are joined by commas.
const maxCommas = 4

// MostCommas returns the most that a value has, up to a small bound.
func (v Values) MostCommas() int {
	if c := v.list.content.Load(); c != nil {
		return c.commas
	}
	return 0
}

func parseValues(text []byte, normalise func(string) string) (*content, error) {
	set, commas := map[string]struct{}{}, 0
	err := eachLine(text, func(_ int, line string) error {
		if strings.ContainsFunc(line, unicode.IsControl) {
			return errors.New("a tab or control character; save the list as UTF-8 text with one value a line")
		}
		commas = max(commas, strings.Count(line, ","))
		if set[normalise(line)] = struct{}{}; len(set) > maxEntries {
			return errTooMany
		}
		return nil
	})
	return &content{values: set, entries: len(set), commas: min(commas, maxCommas)}, err
}
