package request

import (
	"iter"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// pathTraits is what one scan has learnt about a path.
type pathTraits uint8

const (
	scanned pathTraits = 1 << iota
	hasUpper
	hasNonASCII
	// unclean marks a slash that is followed by a slash or a dot. In byteTraits
	// it marks the second of those bytes, and the next bit the first.
	unclean
	slash
)

var byteTraits = func() (t [256]pathTraits) {
	for c := range t {
		switch {
		case c >= utf8.RuneSelf:
			t[c] = hasNonASCII
		case 'A' <= c && c <= 'Z':
			t[c] = hasUpper
		}
	}
	t['/'], t['.'] = slash|unclean, unclean
	return t
}()

func scan(p string) pathTraits {
	var all, pairs, previous pathTraits
	for i := range len(p) {
		t := byteTraits[p[i]]
		all, pairs, previous = all|t, pairs|previous>>1&t, t
	}
	return scanned | all&(hasUpper|hasNonASCII) | pairs&unclean
}

// Path returns the path as it is matched: decoded, in lower case, with dot
// segments resolved and slashes merged. A trailing slash stays.
func (r *Request) Path() string {
	if r.lower == "" {
		r.lower, _ = r.CasedPath()
		if r.traits&(hasUpper|hasNonASCII) != 0 {
			r.lower = strings.ToLower(r.lower)
		}
	}
	return r.lower
}

// CasedPath returns Path with its letters as they were sent, and whether it is
// known to be all ASCII.
func (r *Request) CasedPath() (p string, ascii bool) {
	if r.traits == 0 {
		r.normalise()
	}
	return r.cased, r.traits&hasNonASCII == 0
}

func (r *Request) normalise() {
	p := r.DecodedPath()
	r.traits = scan(p)
	if r.traits&unclean != 0 {
		p = Clean(p)
	}
	r.cased = p
}

// DecodedPath returns the path with its escapes decoded and nothing else
// changed. A percent sign that starts no escape stands for itself, so that one
// bad escape cannot hide the rest of a path.
func (r *Request) DecodedPath() string {
	if r.URL != nil && r.URL.Opaque == "" {
		return rooted(r.URL.Path)
	}
	return decode(r.rawPath())
}

// EscapedPath returns the path as url.URL's method of that name does.
func (r *Request) EscapedPath() string {
	if r.URL != nil && r.URL.Opaque == "" {
		return rooted(r.URL.EscapedPath())
	}
	u := url.URL{Path: r.DecodedPath(), RawPath: r.rawPath()}
	return u.EscapedPath()
}

// rawPath returns the undecoded path of Target, or of an opaque URL.
func (r *Request) rawPath() string {
	p, _, _ := strings.Cut(r.Target, "?")
	if r.URL != nil {
		p = r.URL.Opaque
	} else if r.Target == "" {
		return ""
	}
	// Schemes can be stacked: a proxy written in Go forwards "x:http://host/a"
	// as "http://host/a".
	for p != "" && p[0] != '/' {
		end := strings.IndexAny(p, ":/")
		if end < 0 || p[end] == '/' {
			break
		}
		p = p[end+1:]
		if authority, ok := strings.CutPrefix(p, "//"); ok {
			_, p, _ = strings.Cut(authority, "/")
			p = "/" + p
		}
	}
	return rooted(p)
}

// rooted gives a path the leading slash that an origin would read into it:
// "GET http://host" asks for "/".
func rooted(p string) string {
	if strings.HasPrefix(p, "/") || p == "*" {
		return p
	}
	return "/" + p
}

func decode(s string) string {
	first := strings.IndexByte(s, '%')
	if first < 0 {
		return s
	}
	var room [128]byte // on the stack, so that a usual path allocates once
	b := append(slices.Grow(room[:0], len(s)), s[:first]...)
	for i := first; i < len(s); i++ {
		c := s[i]
		if startsEscape(s[i:]) {
			c = hexValue(s[i+1])<<4 | hexValue(s[i+2])
			i += 2
		}
		b = append(b, c)
	}
	return string(b)
}

// hexValue takes a hex digit, of which only the letters have bit 6 set.
func hexValue(c byte) byte { return c&0xf + 9*(c>>6) }

func startsEscape(s string) bool { return len(s) >= 3 && s[0] == '%' && isHex(s[1]) && isHex(s[2]) }

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

// Clean resolves dot segments and merges slashes, keeping a trailing one.
func Clean(p string) string {
	clean := path.Clean(p)
	if clean != "/" && strings.HasSuffix(p, "/") {
		return clean + "/"
	}
	return clean
}

// Query yields the decoded values of the query parameter with the given name.
// A semicolon or a bad escape stands for itself. Go would drop that pair, but most origins read it.
func (r *Request) Query(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for n, value, rest, ok := nextPair(r.RawQuery()); ok; n, value, rest, ok = nextPair(rest) {
			if unescapeQuery(n) == name && !yield(unescapeQuery(value)) {
				return
			}
		}
	}
}

// HasQuery reports whether the query has a pair.
func (r *Request) HasQuery() bool {
	_, _, _, ok := nextPair(r.RawQuery())
	return ok
}

// RawQuery returns the query as it was sent.
func (r *Request) RawQuery() string {
	if r.URL != nil {
		return r.URL.RawQuery
	}
	_, query, _ := strings.Cut(r.Target, "?")
	return query
}

// nextPair returns the first pair of a query, still escaped.
func nextPair(query string) (name, value, rest string, ok bool) {
	for query != "" {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		if pair != "" {
			name, value, _ = strings.Cut(pair, "=")
			return name, value, query, true
		}
	}
	return "", "", "", false
}

func unescapeQuery(s string) string { return decode(strings.ReplaceAll(s, "+", " ")) }
