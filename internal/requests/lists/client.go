package lists

import (
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// LookupClient is Lookup, but a NAT64, Teredo or 6to4 address that is not listed
// has the listing of the IPv4 address inside it. Trust in a proxy must not go by that.
func (a *Addresses) LookupClient(addr netip.Addr) Listing {
	listing := a.Lookup(addr)
	if listing == Unlisted && addr.Is6() {
		if inner, ok := key.Embedded(addr); ok {
			return a.Lookup(inner)
		}
	}
	return listing
}
