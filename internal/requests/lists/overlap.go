package lists

import "net/netip"

// Overlaps reports whether one of the lists with the given listing holds any
// address of a network. It walks them, so it is for an operator's questions.
func (a *Addresses) Overlaps(network netip.Prefix, l Listing) bool {
	if a == nil {
		return false
	}
	for _, part := range a.parts {
		if c := part.list.content.Load(); c != nil && part.listing == l && c.networks.overlaps(networkOf(network)) {
			return true
		}
	}
	return false
}

func (t *table) overlaps(n network) bool {
	f := &t.v6
	if n.is4 {
		f = &t.v4
	}
	end, ends := n.end()
	for i, head := range f.heads {
		first := point{hi: head >> depthBits << depthBits}
		if f.firsts != nil {
			first = f.firsts[i]
		}
		if depth(head%(1<<depthBits)) != unlisted && n.first.before(first) && (!ends || first.before(end)) {
			return true
		}
	}
	return f.lookup(n.first) != unlisted
}
