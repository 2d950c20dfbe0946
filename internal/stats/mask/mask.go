// Package mask hides the parts of a URL that may be secrets, such as the token
// of a webhook or of a password reset, before an operator or a chat sees them.
// It goes by their looks, so it hides IDs and content hashes too.
package mask

import "strings"

// Mark stands for what was hidden.
const Mark = "…"

const (
	// longWord is more letters in a row than the words of a URL usually have.
	longWord = 16
	// longNumber is more digits than a date or a row's number has.
	longNumber = 11
	// A text of ShortestToken or more is random if it has leastChanges between digits and letters, or twice as many of case.
	ShortestToken, leastChanges = 8, 3
	longestExtension            = len(".woff2")
)

// AppendPath appends a path, with a Mark for each segment that is a Token and for what
// follows a semicolon in one. Extensions stay. It stops when dst is full.
func AppendPath(dst []byte, path string) []byte {
	add := func(s string) { dst = append(dst, s[:min(len(s), cap(dst)-len(dst))]...) }
	for more := true; more && len(dst) < cap(dst); {
		var segment string
		segment, path, more = strings.Cut(path, "/")
		name, parameters, semicolon := strings.Cut(segment, ";")
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 && len(name)-dot <= longestExtension && Token(name[:dot]) {
			add(Mark)
			add(name[dot:])
		} else if Token(name) {
			add(Mark)
		} else {
			add(name)
		}
		if semicolon {
			add(";")
		}
		if parameters != "" {
			add(Mark)
		}
		if more {
			add("/")
		}
	}
	return dst
}

type class uint8

const (
	other class = iota
	digit
	lower
	upper
)

func classOf(c byte) class {
	switch {
	case '0' <= c && c <= '9':
		return digit
	case 'a' <= c && c <= 'z':
		return lower
	case 'A' <= c && c <= 'Z':
		return upper
	}
	return other
}

// Token reports whether s looks generated, and not like words and small numbers.
func Token(s string) bool {
	var previous class
	var run, word, changes, humps int
	var mixed bool // the word has letters and digits
	for i := range len(s) {
		c := classOf(s[i])
		switch {
		case c == other:
			run, word, mixed, previous = 0, 0, false, other
			continue
		case c == previous || previous == other || previous == upper && c == lower && run == 1:
		case c == digit || previous == digit:
			run, changes, mixed = 0, changes+1, true
		default:
			run, humps = 0, humps+1
		}
		run, word, previous = run+1, word+1, c
		if run >= longWord || (c == digit && run >= longNumber) || (mixed && word > longNumber) {
			return true
		}
	}
	return len(s) >= ShortestToken && (changes+humps/2 >= leastChanges || len(s) >= longWord && humps >= leastChanges && !camelCase(s))
}

// camelCase reports whether no capital of s follows another.
func camelCase(s string) bool {
	for i := 1; i < len(s); i++ {
		if classOf(s[i]) == upper && classOf(s[i-1]) == upper {
			return false
		}
	}
	return true
}
