package request

import (
	"iter"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Name is a header name in the spellings that front doors store.
type Name struct{ Canonical, Lower string }

// HeaderName returns the Name of a header, however it is capitalised.
func HeaderName(s string) Name {
	return Name{Canonical: http.CanonicalHeaderKey(s), Lower: strings.ToLower(s)}
}

// HTTPHeaders is for the benchmark that is also built against a release, in which
// Request.Headers takes no http.Header.
type HTTPHeaders = http.Header

// IsHost reports whether n is Host, which servers keep apart from the other headers.
func (n Name) IsHost() bool { return n.Lower == "host" }

// Lines returns the lines of any header but Host, valid until the next header is read.
func (r *Request) Lines(n Name) []string {
	if r.HeaderFunc != nil {
		return r.HeaderFunc(n.Lower)
	}
	if n.Canonical != accept.Canonical {
		return r.Headers[n.Canonical]
	}
	// Matchers, challenge rules and the refusal all read this one.
	if r.accept == nil {
		r.accept = r.Headers[n.Canonical]
	}
	return r.accept
}

// Header returns a header's value, with repeated lines joined by commas.
func (r *Request) Header(n Name) string {
	if n.IsHost() {
		return r.Host
	}
	lines := r.Lines(n)
	if len(lines) == 1 {
		return lines[0]
	}
	return strings.Join(lines, ",")
}

var cookieHeader = HeaderName("Cookie")

// Cookies yields the value of each cookie with the given name.
//
// Envoy joins repeated Cookie lines with commas, so on every front door a
// comma that is followed by "name=" starts a cookie. Other commas belong to
// the value, which keeps cookies that hold JSON or lists whole.
func (r *Request) Cookies(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for value, rest, ok := nextCookie(r.Header(cookieHeader), name); ok; value, rest, ok = nextCookie(rest, name) {
			if !yield(value) {
				return
			}
		}
	}
}

// nextCookie finds the first cookie in s with the given name.
func nextCookie(s, name string) (value, rest string, ok bool) {
	if !strings.Contains(s, name) { // which is far quicker than cutting s up
		return "", "", false
	}
	for s != "" {
		var cookie string
		cookie, s = cutCookie(s)
		if n, v, _ := strings.Cut(cookie, "="); trimBlanks(n) == name {
			return unquote(trimBlanks(v)), s, true
		}
	}
	return "", "", false
}

func cutCookie(s string) (cookie, rest string) {
	for i := range len(s) {
		if s[i] == ';' || s[i] == ',' && startsCookie(s[i+1:]) {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

func startsCookie(s string) bool {
	s = strings.TrimLeft(s, " \t")
	n := tokenLength(s)
	return n > 0 && n < len(s) && s[n] == '='
}

func unquote(s string) string {
	if len(s) > 1 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// tokenLength returns how many bytes at the start of s may be in a header or cookie name.
func tokenLength(s string) int {
	for i := range len(s) {
		if !httpguts.IsTokenRune(rune(s[i])) {
			return i
		}
	}
	return len(s)
}
