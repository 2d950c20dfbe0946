package engine

import (
	"fmt"
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Client returns the address that the policy takes for the request's client.
func (p *Policy) Client(r *request.Request) netip.Addr {
	client := p.findClient(r)
	p.watchForProxy(r, client)
	return client
}

func (p *Policy) findClient(r *request.Request) netip.Addr {
	switch {
	case p.proxies != nil:
		client, malformed := p.proxies.Client(r)
		if malformed.Lower != "" {
			p.noteMalformedHeader(malformed)
		}
		// Lists and bans that name the sender still hold.
		if standIn, ok := p.proxies.StandIn(r, client); ok && p.access.LookupClient(client) == lists.Unlisted && p.findAddressBan(client, p.engine.now()).Until == 0 {
			return standIn
		}
		return client
	case r.Client.IsValid():
		return r.Client
	}
	return r.Peer
}

// noteMalformedHeader tells of the 10th, the 100th and so on since the policy was
// loaded. A stray one is no news, and a flood of them makes a few lines.
func (p *Policy) noteMalformedHeader(header request.Name) {
	count, next := p.malformedHeaders.Add(1), uint64(10)
	for next < count {
		next *= 10
	}
	if count == next {
		err := fmt.Errorf("%d requests had no address in %s", count, header.Lower)
		p.engine.emit(Event{Kind: EventMalformedHeader, Policy: p.Name(), Err: err})
	}
}
