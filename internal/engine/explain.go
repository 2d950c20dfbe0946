package engine

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// Explanation is all that a policy holds about an address.
type Explanation struct {
	Listing lists.Listing
	// Bans are those in force on the address, or on a key that it earned them with.
	Bans  []Ban
	Rules []RuleExplanation
	// Known and Rank are what `protect`, if there is one, makes of the address alone.
	Known known.Client
	Rank  protect.Rank
	// Lately is its requests of the last one to two minutes, if it is among the busiest clients.
	Lately traffic.Entry
}

// RuleExplanation is where an address stands with one rule, whatever the rule matches.
type RuleExplanation struct {
	Quota
	Key key.Key
	// ByAddress is false if the key has other parts. The figures are then those of a request without them.
	ByAddress bool
	// Recalled means that Key and Wait are instead those of a request of the address that the rule refused.
	Recalled bool
	Role     Role
	Denies   bool
	// Wait is the time until the rule would admit a request, or 0.
	Wait    time.Duration
	Strikes int
}

// Explain looks an address up, and changes nothing.
func (p *Policy) Explain(client netip.Addr) Explanation {
	x := Explanation{Listing: p.Listing(client)}
	q := query{request: &request.Request{}, now: p.engine.now(), addr: &client}
	p.identify(&q)
	if p.protection != nil {
		x.Known, x.Rank = p.protection.Explain(p.protection.id(q.client.Key))
	}
	if p.mayBeBanned(q.now) {
		address := key.Literal(client)
		p.engine.bans.Each(q.now, func(b Ban) {
			concerns := b.Key.Contains(address) || b.Key.Contains(address.Unwrapped()) || b.Client == client.Unmap()
			if concerns && (b.Policy == "" || b.Policy == p.Name()) && b.Until.UnixNano() > q.now {
				x.Bans = append(x.Bans, b)
			}
		})
	}
	for _, r := range p.rules {
		p.peek(&q, r, func(c check) {
			rx := RuleExplanation{Quota: Quota{Rule: r.config.Name}, Key: c.key, ByAddress: r.keyer.Form != request.ByDigest, Role: c.role, Wait: c.wait}
			if rx.Denies = r.denies; c.counter != nil {
				rx.Quota = c.quota()
				rx.Strikes, _ = c.counter.Note(c.ref(), counter.Strikes)
			}
			x.Rules = append(x.Rules, rx)
		})
	}
	p.recall(&x, client, q.now)
	return x
}

func (p *Policy) identify(q *query) {
	q.request.Identify(p.sources, *q.addr)
	q.client.Key = request.ClientKey(*q.addr)
	q.client.Hash = p.engine.store.Hash(q.client.Key)
}

// Listing returns what the policy's lists say of an address.
func (p *Policy) Listing(client netip.Addr) lists.Listing {
	if p.access == nil {
		return lists.Unlisted
	}
	return p.access.LookupClient(client)
}
