package match

import (
	"slices"

	"github.com/ccguard/ccguard/internal/requests/dfa"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// MaxLength is the most bytes that matchers read of a decoded path, a query or
// a header. It is twice what nginx and Apache accept by default.
const MaxLength = 16 << 10

// maxCredentials takes its place for Authorization. It fits the largest Kerberos ticket of Windows, 64 KiB, in base64.
const maxCredentials = 96 << 10

func maxLengthOf(header request.Name) int {
	if header.Lower == "authorization" || header.Lower == "proxy-authorization" {
		return maxCredentials
	}
	return MaxLength
}

// Inputs are the pieces of a request that some matchers read.
type Inputs struct {
	path, query bool
	headers     []request.Name
}

// Add adds what s reads. s may be nil.
func (in *Inputs) Add(s *Set) {
	if s != nil {
		in.addAll(s.anyOf)
	}
}

var hostHeader, cookieHeader = request.HeaderName("Host"), request.HeaderName("Cookie")

func (in *Inputs) addAll(blocks []conditions) {
	for i := range blocks {
		c := &blocks[i]
		in.path = in.path || c.paths != nil || c.pathRegexp != nil
		in.query = in.query || c.noQuery || c.query != nil
		if c.hosts != nil {
			in.addHeader(hostHeader)
		}
		for _, h := range c.headers {
			if !h.absent {
				in.addHeader(h.name)
			}
		}
		for _, l := range c.values {
			in.addPart(l.part)
		}
		in.addAll(c.not)
	}
}

func (in *Inputs) addPart(p request.Part) {
	switch p.Kind {
	case request.Path:
		in.path = true
	case request.Query:
		in.query = true
	case request.Host:
		in.addHeader(hostHeader)
	case request.Cookie:
		in.addHeader(cookieHeader)
	case request.Header:
		in.addHeader(p.Name())
	}
}

func (in *Inputs) addHeader(name request.Name) {
	if !slices.Contains(in.headers, name) {
		in.headers = append(in.headers, name)
	}
}

// Empty reports whether nothing is read that could be too long.
func (in *Inputs) Empty() bool { return !in.path && !in.query && in.headers == nil }

// LongTarget reports whether a path or query among the inputs is over MaxLength.
func (in *Inputs) LongTarget(r *request.Request) bool {
	if r.URL == nil && len(r.Target) < MaxLength {
		return false
	}
	return in.path && len(r.DecodedPath()) > MaxLength || in.query && len(r.RawQuery()) > MaxLength
}

// LongHeader reports whether a header among the inputs is too long, with its lines joined.
func (in *Inputs) LongHeader(r *request.Request) bool {
	for _, name := range in.headers {
		if len(r.Header(name)) > maxLengthOf(name) {
			return true
		}
	}
	return false
}

// search reports whether re, which may be nil, matches s. An s that is too long
// is not searched: only a shadow rule or a banned client gets here with one.
func search(re *dfa.Regexp, s string, limit int) bool {
	return re != nil && len(s) <= limit && re.MatchString(s)
}
