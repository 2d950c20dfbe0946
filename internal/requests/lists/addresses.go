package lists

import (
	"net/netip"
	"slices"
)

// Listing is what the lists say of an address.
type Listing uint8

// The listings.
const (
	Unlisted Listing = iota
	Allowed
	Denied
)

// Addresses is a set of allowed and denied networks. The longest prefix wins,
// and Allowed wins a tie. IPv4-mapped addresses and networks are IPv4. A nil
// *Addresses lists nothing.
//
// Its lists are not merged: that costs a lookup in each, and lets any number of sets share one.
type Addresses struct {
	parts []part // the allowed ones first
}

type part struct {
	list    *List
	listing Listing
}

// NewAddresses returns the set of the given networks.
func NewAddresses(allow, deny []netip.Prefix) *Addresses {
	a := &Addresses{}
	a.addPrefixes(allow, Allowed)
	a.addPrefixes(deny, Denied)
	return a
}

// Addresses returns the set of the given networks and of those in the lists at the given locations.
func (b *Library) Addresses(allow, deny []netip.Prefix, allowLists, denyLists []string) (*Addresses, error) {
	a := NewAddresses(allow, nil)
	if err := a.addLists(b, allowLists, Allowed, "allow"); err != nil {
		return nil, err
	}
	a.addPrefixes(deny, Denied)
	return a, a.addLists(b, denyLists, Denied, "deny")
}

// Proxies returns the set of the given networks and lists, as Allowed. A file of
// them that shrinks is treated with more care than others: see cutShort.
func (b *Library) Proxies(networks []netip.Prefix, locations []string) (*Addresses, error) {
	a, err := b.Addresses(networks, nil, locations, nil)
	if err != nil {
		return nil, err
	}
	for _, p := range a.parts {
		p.list.ofProxies.Store(true)
	}
	return a, nil
}

// Members returns a set in which the networks of a list are Allowed, even
// if it calls them denied: what membership means is up to the caller.
func (b *Library) Members(location string) (*Addresses, error) {
	a := &Addresses{}
	return a, a.addLists(b, []string{location}, Allowed, "")
}

func (a *Addresses) addPrefixes(prefixes []netip.Prefix, l Listing) {
	var networks []network
	for _, p := range prefixes {
		if p.IsValid() {
			networks = append(networks, networkOf(p))
		}
	}
	if len(networks) > 0 {
		inline := new(List)
		inline.content.Store(contentOf(networks))
		a.parts = append(a.parts, part{inline, l})
	}
}

func (a *Addresses) addLists(b *Library, locations []string, l Listing, verb string) error {
	for _, written := range locations {
		source, member := cutMember(written)
		list, err := b.open(written, source, "addresses "+verb, func(text []byte) (*content, error) {
			networks, err := parseNetworks(text, verb, member)
			return contentOf(networks), err
		})
		if err != nil {
			return err
		}
		a.parts = append(a.parts, part{list, l})
	}
	return nil
}

func contentOf(networks []network) *content {
	return &content{networks: newTable(networks), entries: len(networks)}
}

// Lookup returns the listing of an address.
func (a *Addresses) Lookup(addr netip.Addr) Listing {
	listing, _ := a.Longest(addr)
	return listing
}

// Longest is Lookup, with a number that is greater for a longer prefix, and 0 for none.
func (a *Addresses) Longest(addr netip.Addr) (Listing, int) {
	if a == nil || !addr.IsValid() {
		return Unlisted, 0
	}
	p, is4 := pointOf(addr)
	listing, best := Unlisted, unlisted
	for _, part := range a.parts {
		if c := part.list.content.Load(); c != nil {
			if found := c.networks.lookup(p, is4); found > best {
				listing, best = part.listing, found
			}
		}
	}
	return listing, int(best - unlisted)
}

// Pending reports whether one of the lists has yet to be downloaded.
func (a *Addresses) Pending() bool {
	return slices.ContainsFunc(a.parts, func(p part) bool { return p.list.content.Load() == nil })
}
