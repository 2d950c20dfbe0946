package match

import "strings"

// text is a literal that may have anything before it, after it, or both.
type text struct {
	literal             string
	anyBefore, anyAfter bool
}

// parseText reads a pattern in which a leading or trailing * stands for anything.
func parseText(pattern string) (t text) {
	t.literal, t.anyBefore = strings.CutPrefix(pattern, "*")
	t.literal, t.anyAfter = strings.CutSuffix(t.literal, "*")
	return t
}

func (t text) fits(s string) bool {
	switch {
	case t.anyBefore && t.anyAfter:
		return strings.Contains(s, t.literal)
	case t.anyBefore:
		return strings.HasSuffix(s, t.literal)
	case t.anyAfter:
		return strings.HasPrefix(s, t.literal)
	}
	return s == t.literal
}

// fitsLowered is t.fits(strings.ToLower(s)) without the copy, for an ASCII s
// and a t that is tied to at least one end.
func (t text) fitsLowered(s string) bool {
	n := len(t.literal)
	switch {
	case len(s) < n, len(s) > n && !t.anyBefore && !t.anyAfter:
		return false
	case t.anyBefore:
		s = s[len(s)-n:]
	}
	for i := range n {
		c := s[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != t.literal[i] {
			return false
		}
	}
	return true
}

// fitsBetweenCommas reports whether t fits some stretch of s that has a comma
// or an end of s on each side.
func (t text) fitsBetweenCommas(s string) bool {
	for from := 0; from <= len(s); {
		i := strings.Index(s[from:], t.literal)
		if i < 0 {
			break
		}
		start := from + i
		end := start + len(t.literal)
		if (t.anyBefore || start == 0 || s[start-1] == ',') && (t.anyAfter || end == len(s) || s[end] == ',') {
			return true
		}
		from = start + 1
	}
	return false
}
