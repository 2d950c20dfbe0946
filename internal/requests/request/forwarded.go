package request

import (
	"net/netip"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

const (
	// maxHops is far above any real chain of proxies. The address found there is the client.
	maxHops = 32
	// maxHopLength fits an IPv6 address with brackets, zone, port and padding.
	maxHopLength = 128
	// cloudFrontHeader always ends in a port, and has no brackets around an IPv6 address.
	cloudFrontHeader = "cloudfront-viewer-address"
)

// Forwarded returns the client's address. If the peer is trusted, which means
// Allowed by the list or on a unix socket, that is the right-most untrusted
// address in the header, or the left-most if all are trusted. Otherwise, or if
// the header is missing or malformed up to that address, it is the peer.
//
// What stands left of the client is the client's own text, and is never read.
func (r *Request) Forwarded(header Name, trusted *lists.Addresses) (client netip.Addr, malformed bool) {
	peer := r.Peer.WithZone("").Unmap()
	if peer.IsValid() && trusted.Lookup(peer) != lists.Allowed {
		return peer, false
	}
	client, hops := peer, 0
	lines := r.Lines(header)
	for i := len(lines) - 1; i >= 0; i-- {
		for line, more := lines[i], true; more; {
			tail := line[max(0, len(line)-maxHopLength):]
			comma := strings.LastIndexByte(tail, ',')
			hop := tail[comma+1:]
			client = parseHop(hop, header.Lower == cloudFrontHeader)
			if !client.IsValid() || len(hop) == maxHopLength {
				return peer, true
			}
			if hops++; hops == maxHops || trusted.Lookup(client) != lists.Allowed {
				return client, false
			}
			line, more = line[:max(0, len(line)-len(hop)-1)], comma >= 0
		}
	}
	return client, false
}

// parseHop reads an address that may have brackets, a zone and a port.
func parseHop(s string, endsInPort bool) netip.Addr {
	if colon := strings.LastIndexByte(s, ':'); endsInPort && colon >= 0 {
		s = s[:colon]
	}
	s, _, _ = strings.Cut(withoutPort(trimBlanks(s)), "%")
	a, _ := netip.ParseAddr(s)
	return a.Unmap()
}
