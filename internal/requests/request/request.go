// Package request is the view of an HTTP request that every front door gives
// the engine. It derives what rules ask for when they first ask, and has an
// answer for any input, however malformed.
package request

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// Request is one request. Its strings may be views of a buffer that is reused
// after the decision, so whoever keeps one clones it. A Request caches what it
// derives: it serves one goroutine, and is reset by assigning a new value to it.
//
// core.Request has the same fields, so the exported ones are supported for ever
// and must be of standard types.
type Request struct {
	// Peer is the connection's address. It is invalid on a unix socket.
	Peer netip.Addr
	// Client is the host's own idea of the client, if it has one. It is used
	// only when no trusted proxies are set.
	Client netip.Addr
	// Method and Host are as received.
	Method, Host string
	// Target is the raw "/path?query". It is ignored if URL is set.
	Target string
	URL    *url.URL
	// Headers may be nil.
	Headers http.Header
	// HeaderFunc, if set, replaces Headers. It returns the lines of the header
	// with the given lower-case name, valid until its next call.
	HeaderFunc func(name string) []string
	// Policy, if the configuration has one of this name, decides in place of the guard's own.
	Policy string
	// Origin names the backend that will get the request, so that `protect` learns
	// each apart. The client must not be able to invent one.
	Origin string
	// Placeholder resolves a Caddy placeholder, named without braces. It may be nil.
	Placeholder func(name string) string
	// MaxWait, if positive, makes a longer queueing wait a refusal.
	MaxWait time.Duration
	// Blameless requests earn no strikes: the address is unverified (0-RTT), or
	// is a proxy that the host trusts.
	Blameless bool
	// JoinedHeaders says that the proxy may have joined repeated header lines
	// with commas, as Envoy does, so that any comma may be the end of a line.
	JoinedHeaders bool

	bodyOf       *http.Request
	bodyBytes    int64
	unreported   bool
	onPause      func()
	identity     identity
	encounter    Encounter
	traits       pathTraits
	cased, lower string
	accept       []string
}

// ExpectNoReport says that the front door will never learn of the response.
func (r *Request) ExpectNoReport() { r.unreported = true }

// Unreported reports whether ExpectNoReport was called.
func (r *Request) Unreported() bool { return r.unreported }

// OnPause names a function to call each time that the decision stops to wait for other requests.
func (r *Request) OnPause(f func()) { r.onPause = f }

// Pause calls that function, if there is one.
func (r *Request) Pause() {
	if r.onPause != nil {
		r.onPause()
	}
}

// Hostname returns the host in lower case, without port, IPv6 brackets or final dot.
func (r *Request) Hostname() string {
	return strings.ToLower(strings.TrimSuffix(withoutPort(r.Host), "."))
}

// withoutPort is the host of net.SplitHostPort or, where that would fail (and
// allocate an error), all of s without its brackets.
func withoutPort(s string) string {
	if colon := strings.LastIndexByte(s, ':'); colon >= 0 {
		host, port := s[:colon], s[colon+1:]
		bracketed := strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]")
		if bracketed {
			host = host[1 : len(host)-1]
		}
		if (bracketed || !strings.Contains(host, ":")) && !hasBracket(host) && !hasBracket(port) {
			return host
		}
	}
	return strings.TrimSuffix(strings.TrimPrefix(s, "["), "]")
}

func hasBracket(s string) bool { return strings.Contains(s, "[") || strings.Contains(s, "]") }

var accept = HeaderName("Accept")

// Navigation reports whether r is a GET that accepts HTML.
func (r *Request) Navigation() bool { return r.Method == "GET" && r.acceptsHTML() }

func (r *Request) acceptsHTML() bool {
	offers := r.Header(accept)
	switch {
	case len(offers) < len("text/html"):
		return false
	case strings.HasPrefix(offers, "text/html,"): // as every browser writes it
		return true
	}
	for offer := range strings.SplitSeq(offers, ",") {
		media, params, _ := strings.Cut(offer, ";")
		if strings.EqualFold(trimBlanks(media), "text/html") {
			return !declined(params)
		}
	}
	return false
}

// declined reports whether the parameters of a media range give it the weight 0.
func declined(params string) bool {
	for param := range strings.SplitSeq(params, ";") {
		if name, weight, _ := strings.Cut(trimBlanks(param), "="); strings.EqualFold(name, "q") {
			return strings.Trim(weight, "0.") == ""
		}
	}
	return false
}

// trimBlanks removes the white space that HTTP allows around list elements.
func trimBlanks(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}
