package request

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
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

// Proxies are the trusted proxies, in groups that each name the client in one
// header. The first group's also holds for a unix socket. There are at most 64.
type Proxies []ProxyGroup

// ProxyGroup is the proxies that are Allowed in Addresses.
type ProxyGroup struct {
	Header    Name
	Addresses *lists.Addresses
}

// noGroup is the group of an address that is not trusted.
const noGroup = -1

// groupOf goes by the longest prefix. The later group wins a tie.
func (p Proxies) groupOf(a netip.Addr) int {
	group, best := noGroup, 1
	for i := range p {
		if _, length := p[i].Addresses.Longest(a); length >= best {
			group, best = i, length
		}
	}
	return group
}

// Trust reports whether an address is one of them.
func (p Proxies) Trust(a netip.Addr) bool { return p.groupOf(a) != noGroup }

// Client follows a request back from its peer, through the trusted proxies, to the first
// address that is not one. Each proxy's header is read from the right, so what
// the client itself wrote is never reached. If a header is missing, the client is the
// proxy that owed it. If it is malformed too, that header is returned.
func (p Proxies) Client(r *Request) (client netip.Addr, malformed Name) {
	return p.follow(r, netip.Addr{}, noGroup)
}

// follow is Client, with one more address taken to be in the given group.
func (p Proxies) follow(r *Request, assumed netip.Addr, assumedGroup int) (client netip.Addr, malformed Name) {
	groupOf := func(a netip.Addr) int {
		if a == assumed {
			return assumedGroup
		}
		return p.groupOf(a)
	}
	client, group := r.Peer.WithZone("").Unmap(), 0
	if client.IsValid() {
		group = groupOf(client)
	}
	for read := uint64(0); group != noGroup && read&(1<<group) == 0; {
		read |= 1 << group
		header, sender, from, hops := p[group].Header, client, group, 0
		lines := r.Lines(header)
		for i := len(lines) - 1; i >= 0 && group == from; i-- {
			for line, more := lines[i], true; more && group == from; {
				if client, line, more = cutLastHop(line, header); !client.IsValid() {
					return sender, header
				}
				if hops++; hops == maxHops {
					return client, Name{}
				}
				group = groupOf(client)
			}
		}
	}
	return client, Name{}
}

// standIns is the network of StandIn, 3fff::/20, which is for documentation and so is no client's.
const standIns, standInBits = 0x3fff << 48, 20

var standInSeed = maphash.MakeSeed()

// StandIn tells apart the visitors of what may be a proxy, while a list of proxies has
// yet to be downloaded. It returns an address for the pair of sender, which is what Client
// returned, and whom sender names. That name may be false, so it is never used itself: it
// could earn another client a ban, or have that client's rights.
func (p Proxies) StandIn(r *Request, sender netip.Addr) (netip.Addr, bool) {
	for i := range p {
		if !p[i].Addresses.Pending() || !sender.IsValid() || p.Trust(sender) {
			continue
		}
		if named, malformed := p.follow(r, sender, i); named != sender && malformed == (Name{}) {
			var b [16]byte
			hash := maphash.Comparable(standInSeed, [2]key.Key{ClientKey(sender), ClientKey(named)})
			binary.BigEndian.PutUint64(b[:], standIns|hash>>standInBits)
			return netip.AddrFrom16(b), true
		}
	}
	return netip.Addr{}, false
}

// Forwarded is Proxies.Client for one group.
func (r *Request) Forwarded(header Name, trusted *lists.Addresses) (client netip.Addr, malformed bool) {
	client, bad := Proxies{{header, trusted}}.Client(r)
	return client, bad != Name{}
}

var forwardedForHeader = HeaderName("X-Forwarded-For")

// FirstForwarded returns the first address in X-Forwarded-For, if any. Anybody can write it.
func (r *Request) FirstForwarded() netip.Addr {
	lines := r.Lines(forwardedForHeader)
	if len(lines) == 0 {
		return netip.Addr{}
	}
	first, _, _ := strings.Cut(lines[0][:min(len(lines[0]), maxHopLength)], ",")
	return parseHop(first, false)
}

// cutLastHop returns the last address of a line, which is invalid if it is malformed, and what stands before it.
func cutLastHop(line string, header Name) (hop netip.Addr, rest string, more bool) {
	tail := line[max(0, len(line)-maxHopLength):]
	comma := strings.LastIndexByte(tail, ',')
	text := tail[comma+1:]
	if len(text) < maxHopLength {
		hop = parseHop(text, header.Lower == cloudFrontHeader)
	}
	return hop, line[:max(0, len(line)-len(text)-1)], comma >= 0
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
