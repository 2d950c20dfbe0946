package engine

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// Explanation is all that a policy holds about an address. For another key, it has only Bans and Rules.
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

// RuleExplanation is where a key stands with one rule, whatever the rule matches.
type RuleExplanation struct {
	Quota
	Config *config.Rule
	Key    key.Key
	// ByAddress is false if the key has other parts. For an address, the figures are then those of a request without them.
	ByAddress bool
	// Recalled means that they are instead those of a request of the address that the rule refused.
	Recalled bool
	Role     Role
	Used     int
	// Wait is the time until the rule would admit a request, or 0.
	Wait    time.Duration
	Strikes int
	// OfFleet means that the count takes in those of the other nodes.
	OfFleet bool
}

// Keyer returns what makes the keys of the rule of that name, or nil.
func (p *Policy) Keyer(rule string) *request.Keyer {
	for _, r := range p.rules {
		if r.config.Name == rule {
			return &r.keyer
		}
	}
	return nil
}

// Explain looks an address up, and changes nothing. It may wait for the fleet.
func (p *Policy) Explain(client netip.Addr) Explanation {
	x := Explanation{Listing: p.Listing(client)}
	q := query{request: &request.Request{}, addr: &client}
	p.identify(&q)
	if p.protection != nil {
		x.Known, x.Rank = p.protection.Explain(p.protection.id(q.client.Key))
	}
	address := key.Literal(client)
	x.Bans = p.bansThat(func(b Ban) bool {
		return b.Key.Contains(address) || b.Key.Contains(address.Unwrapped()) || b.Client == client.Unmap()
	})
	var checks []check
	for _, r := range p.rules {
		checks = append(checks, p.checkOf(r, r.keyer.Key(q.request, client)))
	}
	x.Rules = p.explainRules(checks)

	// Only the address's latest requests tell which key it uses where that is a header or a cookie.
	x.Lately = p.lately(q.client.Key)
	for i, r := range p.rules {
		if refusal := x.Lately.Refusal; r.config.Name == refusal.Rule && r.counter != nil && !x.Rules[i].ByAddress && refusal.Key != (key.Key{}) {
			if rx := p.explainRules([]check{p.checkOf(r, refusal.Key)})[0]; rx.Wait > 0 {
				rx.Recalled = refusal.Key != x.Rules[i].Key
				x.Rules[i] = rx
			}
		}
	}
	return x
}

// ExplainKey is Explain for a key that a keyer made. It has the rules that count by the same parts.
func (p *Policy) ExplainKey(keyer *request.Keyer, k key.Key) Explanation {
	var checks []check
	for _, r := range p.rules {
		if r.counter != nil && keyer.Equal(r.keyer) {
			checks = append(checks, p.checkOf(r, k))
		}
	}
	x := Explanation{Rules: p.explainRules(checks)}
	if p.CanBan(keyer) {
		x.Bans = p.bansThat(func(b Ban) bool { return b.Key == k })
	}
	return x
}

// CanBan reports whether the policy looks for bans on the digests that a keyer makes.
func (p *Policy) CanBan(keyer *request.Keyer) bool {
	return slices.ContainsFunc(p.bannable, keyer.Equal)
}

// bansThat returns some of the bans in force in the policy.
func (p *Policy) bansThat(concern func(Ban) bool) (bans []Ban) {
	if now := p.engine.now(); p.mayBeBanned(now) {
		p.engine.bans.Each(now, func(b Ban) {
			if (b.Policy == "" || b.Policy == p.Name()) && b.Until.UnixNano() > now && concern(b) {
				bans = append(bans, b)
			}
		})
	}
	return bans
}

// checkOf returns the check of the cheapest request with a key.
func (p *Policy) checkOf(r *rule, k key.Key) check {
	c := check{rule: r, role: r.role(p.underAttack()), key: k, cost: algo.Cost{N: 1}}
	if r.counter != nil {
		c.counter, c.limit, c.hash = r.counter, r.limit(), r.counter.Hash(k)
	}
	return c
}

// explainRules goes by the greater of the fleet's count and the local one, as a decision does.
func (p *Policy) explainRules(checks []check) (rules []RuleExplanation) {
	fleet := p.engine.Fleet()
	strict := fleet != nil && fleet.Strict()
	if fleet != nil {
		readFleet(fleet, checks)
	}
	q := query{request: &request.Request{}, now: p.engine.now()}
	for _, c := range checks {
		cfg := &c.rule.config
		rx := RuleExplanation{
			Quota: Quota{Rule: cfg.Name}, Config: cfg, Key: c.key, ByAddress: c.rule.keyer.Form != request.ByDigest, Role: c.role, OfFleet: c.charge != nil,
		}
		if c.counter == nil {
			c.look(&q, false, true)
		} else {
			c.counter.With(c.hash, q.now, func(ref table.Ref) {
				used, reset := c.counter.Usage(ref, c.limit)
				if rx.Used = used; rx.OfFleet && used > c.charge.Used && !c.leasedByFleet() {
					c.charge.Used, c.charge.Reset = used, reset
				} else if rx.OfFleet {
					rx.Used = c.charge.Used
				}
				if c.role != Count {
					c.look(&q, strict || rx.OfFleet, true)
				}
				rx.Quota = c.quota()
				rx.Strikes, _ = c.counter.Note(ref, counter.Strikes)
			})
		}
		rx.Wait = c.wait
		rules = append(rules, rx)
	}
	return rules
}

// readFleet gives the shared checks their charges, if the fleet answers.
func readFleet(fleet Fleet, checks []check) {
	var shared []*check
	var charges []Charge
	for i := range checks {
		if c := &checks[i]; c.shared(fleet.Strict()) {
			shared, charges = append(shared, c), append(charges, c.counter.Charge(c.key))
		}
	}
	if len(charges) > 0 && fleet.Look(charges) {
		for i, c := range shared {
			c.charge = &charges[i]
		}
	}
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
