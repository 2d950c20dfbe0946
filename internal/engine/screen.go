package engine

import (
	"iter"
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

// Screen returns a function that says whether a peer's connection is to be closed
// unread, and counts it if so. That is when the policy would refuse any request
// on it. A proxy carries the requests of others, so it is let in if either the
// configuration or the host, through trusted, takes it for one.
func (p *Policy) Screen(trusted func(netip.Addr) bool) (shutsOut func(netip.Addr) bool) {
	p.screens.Store(true)
	return func(peer netip.Addr) bool {
		verdict := p.judgePeer(peer)
		if verdict == Allow || trusted(peer) {
			return false
		}
		p.closed[verdict].Add(1)
		return true
	}
}

func (p *Policy) judgePeer(peer netip.Addr) Verdict {
	if p.config.Shadow || !peer.IsValid() || p.proxies.Trust(peer) {
		return Allow
	}
	listing := lists.Unlisted
	if p.access != nil {
		listing = p.access.LookupClient(peer)
	}
	switch {
	case listing == lists.Denied:
		return Denied
	case listing == lists.Unlisted && p.findAddressBan(peer, p.engine.now()).Until != 0:
		return Banned
	}
	return Allow
}

// Closed yields the connections that were closed for each verdict, if the policy has a Screen.
func (p *Policy) Closed() iter.Seq2[Verdict, uint64] {
	return func(yield func(Verdict, uint64) bool) {
		_ = p.screens.Load() && yield(Banned, p.closed[Banned].Load()) && yield(Denied, p.closed[Denied].Load())
	}
}
