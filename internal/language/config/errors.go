package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Error is a setting that Validate refuses.
type Error struct {
	// Pos is where the block that holds the setting starts. The parser, which
	// knows every line, narrows it by Setting.
	Pos Pos
	// Setting is the first word of the line at fault, or empty if the block as a whole is.
	Setting string
	Problem string
}

func (e *Error) Error() string {
	if e.Pos == "" {
		return e.Problem
	}
	return string(e.Pos) + ": " + e.Problem
}

func fault(setting, format string, args ...any) error {
	return &Error{Setting: setting, Problem: fmt.Sprintf(format, args...)}
}

// inside says which block err arose in. The innermost position wins.
func inside(pos Pos, block string, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	return &Error{Pos: cmp.Or(e.Pos, pos), Setting: e.Setting, Problem: block + ": " + e.Problem}
}

// between refuses a value outside lo..hi.
func between[T cmp.Ordered](setting, what string, v, lo, hi T) error {
	if v >= lo && v <= hi {
		return nil
	}
	return fault(setting, "%s is %v; it must be from %v to %v", what, v, lo, hi)
}

// optional is between for a setting whose zero means that it is absent.
func optional[T cmp.Ordered](setting string, v, lo, hi T) error {
	var absent T
	if v == absent {
		return nil
	}
	return between(setting, setting, v, lo, hi)
}

// choice refuses a word that is neither absent nor one of words.
func choice(setting, word string, words ...string) error {
	if word == "" || slices.Contains(words, word) {
		return nil
	}
	last := len(words) - 1
	return fault(setting, "%s cannot be %.60q; write %s", setting, word, strings.TrimPrefix(strings.Join(words[:last], ", ")+" or "+words[last], " or "))
}

var (
	nameSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)
	// tokenSyntax is HTTP's, for methods and header names.
	tokenSyntax = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
)

// CheckName refuses what cannot name a policy or a rule.
func CheckName(name string) error {
	if nameSyntax.MatchString(name) && len(name) <= maxName {
		return nil
	}
	return fault("", "%.70q is not a name; start with a letter, then use letters, digits, _, - or ., up to %d in all", name, maxName)
}

func (r Rate) validate(setting string, maxCount int) error {
	if r.Calendar || r.Window == 0 && r.Count > 0 {
		return fault(setting, "%s takes a count and a duration, such as 100/1m or 5000/1d, and not %q", setting, r)
	}
	return cmp.Or(
		between(setting, "the count of "+setting, r.Count, 1, maxCount),
		between(setting, "the window of "+setting, Duration(r.Window), minWindow, maxWindow),
	)
}

func (r Rate) validateOptional(setting string) error {
	if r == (Rate{}) {
		return nil
	}
	return r.validate(setting, MaxCount)
}
