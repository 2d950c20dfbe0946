package request

import (
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/geo"
	"github.com/ccguard/ccguard/internal/requests/ja4"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Sources says where a configuration learns who a client is.
type Sources struct {
	// Geo may be nil.
	Geo *geo.Databases
	// JA4Header is the zero Name if there is none.
	JA4Header Name
	// Crawlers may be nil.
	Crawlers *crawler.Verifier
}

// identity is what the parts country, asn and ja4 are found from, if one is asked for.
type identity struct {
	sources *Sources
	client  netip.Addr
	// handshake is nil unless the front door holds the peer's connection itself.
	handshake *string
}

// Identify lets the parts country, asn and ja4 be read. Until then they are unknown.
func (r *Request) Identify(sources *Sources, client netip.Addr) {
	r.identity.sources, r.identity.client = sources, client
}

// Direct says that the front door holds the peer's connection, so no proxy of its own
// has vouched for the headers. fingerprint is that connection's JA4, or nil if it is unknown.
func (r *Request) Direct(fingerprint *string) {
	if r.identity.handshake = fingerprint; fingerprint == nil {
		r.identity.handshake = &noFingerprint
	}
}

var noFingerprint string

// Country returns the client's ISO code, or "".
func (r *Request) Country() string { return r.locate(geo.Country) }

// ASN returns the number of the client's autonomous system, or "".
func (r *Request) ASN() string { return r.locate(geo.ASN) }

func (r *Request) locate(field geo.Field) string {
	if r.identity.sources == nil {
		return ""
	}
	client := r.identity.client
	if inner, ok := key.Embedded(client); ok {
		client = inner
	}
	return r.identity.sources.Geo.Lookup(field, client)
}

var userAgent = HeaderName("User-Agent")

// Agent returns the User-Agent.
func (r *Request) Agent() string { return r.Header(userAgent) }

// Crawler returns the search engine whose verified crawler the client is, if any.
func (r *Request) Crawler() crawler.Set {
	if r.identity.sources == nil {
		return 0
	}
	return r.identity.sources.Crawlers.Verified(r.Agent(), r.identity.client)
}

// JA4 returns the client's TLS fingerprint, or "". A client that connects directly
// cannot name its own, and one behind a proxy is not given the proxy's.
func (r *Request) JA4() string {
	switch id := &r.identity; {
	case id.sources == nil:
	case id.handshake != nil && id.client.Unmap().WithZone("") == r.Peer.Unmap().WithZone(""):
		return *id.handshake
	case id.sources.JA4Header != Name{}:
		if lines := r.Lines(id.sources.JA4Header); len(lines) == 1 && ja4.Valid(lines[0]) {
			return lines[0]
		}
	}
	return ""
}
