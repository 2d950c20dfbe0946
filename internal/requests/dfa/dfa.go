// Package dfa says whether a regular expression matches, at one table lookup a
// character. Package regexp takes a step for each live alternative instead, so
// a list of names costs it a hundred times as much.
package dfa

import (
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"
)

// The states in which a search is over, and the one in which it starts.
const (
	matched = iota
	failed
	start
)

// Regexp is a pattern in the syntax of package regexp. It is safe for concurrent use.
type Regexp struct {
	slow *regexp.Regexp
	// table is made at the first use, so that loading many patterns stays quick.
	// It is nil if it would be too large.
	table func() *table
}

type table struct {
	alphabet
	// next has a row for each state, and in it a state for each class of characters.
	next []uint16
	// atEnd says for each state whether a text that ends there matches.
	atEnd []bool
}

// An alphabet sorts characters into classes that the pattern cannot tell apart.
type alphabet struct {
	classes int
	ascii   [utf8.RuneSelf]uint16
	// Other characters come in runs. Run i starts at firsts[i], and is of class others[i].
	firsts []rune
	others []uint16
}

// Compile accepts what regexp.Compile does, with the same errors.
func Compile(pattern string) (*Regexp, error) {
	slow, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	return &Regexp{slow, sync.OnceValue(func() *table { return build(pattern) })}, nil
}

// MatchString reports whether s has a match.
func (re *Regexp) MatchString(s string) bool {
	t := re.table()
	if t == nil {
		return re.slow.MatchString(s)
	}
	state := start
	for _, c := range s {
		if state = int(t.next[state*t.classes+t.class(c)]); state < start {
			break
		}
	}
	return t.atEnd[state]
}

func (a *alphabet) class(c rune) int {
	if c < utf8.RuneSelf {
		return int(a.ascii[c])
	}
	return a.otherClass(c)
}

func (a *alphabet) otherClass(c rune) int {
	after, _ := slices.BinarySearch(a.firsts, c+1)
	return int(a.others[after-1])
}
