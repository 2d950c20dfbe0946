package engine

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/top"
)

// Verdicts is a count for each Verdict.
type Verdicts [verdictCount]uint64

// Stats is a policy at one moment. Policies of one name share their counts, Clients and Mode.
type Stats struct {
	// Rules starts with the decisions that name no rule: plain allows, lists and manual bans.
	Rules []RuleStats
	// Clients estimates the distinct addresses of the last minute.
	Clients     int
	UnderAttack bool
	Mode        Mode
	// Signal is the one that was last over, while the signals say attack.
	Signal string
}

// RuleStats counts the decisions that named a rule. Each decision is in one
// count: a request that a shadow would have refused is in Shadow, not in Verdicts[Allow].
type RuleStats struct {
	Name             string
	Verdicts, Shadow Verdicts
	// Limit is the rate's count as `adaptive` has it now, or 0 without an algorithm.
	Limit     int
	Saturated bool
}

// Stats returns counts that go on across reloads.
func (p *Policy) Stats() Stats {
	s := Stats{Rules: []RuleStats{p.ledger.unruled.stats("")}, Clients: p.ledger.clients.Estimate(), UnderAttack: p.underAttack(), Mode: p.mode()}
	if p.monitor != nil {
		s.Signal = p.monitor.Signal()
	}
	for _, r := range p.rules {
		rs := r.account.stats(r.config.Name)
		if r.counter != nil {
			rs.Limit, rs.Saturated = r.limitNow().count, r.counter.saturated.Load()
		}
		s.Rules = append(s.Rules, rs)
	}
	return s
}

func (a *account) stats(rule string) RuleStats {
	s := RuleStats{Name: rule}
	for v := range verdictCount {
		s.Verdicts[v], s.Shadow[v] = a.tally.Sum(int(v)), a.tally.Sum(int(verdictCount+v))
	}
	return s
}

// Client is a busy client's network, with its latest sampled request.
type Client = top.Entry

// Top returns up to n of the busiest clients of the last one to two minutes. Shadow refusals count as refusals.
func (p *Policy) Top(n int) (byRequests, byRefusals []Client) {
	now := p.engine.now()
	return p.ledger.requests.Top(now, n), p.ledger.refused.Top(now, n)
}

// Explanation is all that a policy holds about an address.
type Explanation struct {
	Listing lists.Listing
	// Bans are those in force on the address, or on a key that it earned them with.
	Bans  []Ban
	Rules []RuleExplanation
}

// RuleExplanation is where an address stands with one rule, whatever the rule matches.
type RuleExplanation struct {
	Quota
	Key key.Key
	// ByAddress is false if the key has other parts. The figures are then those of a request without them.
	ByAddress bool
	Role      Role
	// Wait is the time until the rule would admit a request, or 0.
	Wait    time.Duration
	Strikes int
}

// Explain looks an address up, and changes nothing.
func (p *Policy) Explain(client netip.Addr) Explanation {
	var x Explanation
	if p.access != nil {
		x.Listing = p.access.Lookup(client)
	}
	q := query{request: &request.Request{}, now: p.engine.now(), client: &client}
	p.identify(&q)
	if p.mayBeBanned(q.now) {
		address := addressKey(client)
		p.engine.bans.Each(q.now, func(b Ban) {
			concerns := b.Key.Contains(address) || b.Client == client.Unmap()
			if concerns && (b.Policy == "" || b.Policy == p.Name()) && b.Until.UnixNano() > q.now {
				x.Bans = append(x.Bans, b)
			}
		})
	}
	t := trial{policy: p, now: q.now}
	for _, r := range p.rules {
		k, hash := r.locate(&q)
		t.add(r, r, r.role(), k, hash)
	}
	t.peek(func(c *check) {
		rx := RuleExplanation{Quota: Quota{Rule: c.rule.config.Name}, Key: c.key, ByAddress: c.rule.keyer.form != byDigest, Role: c.role, Wait: c.wait}
		if c.meter.counter != nil {
			rx.Quota = c.quota(q.now)
		}
		if c.shard != nil {
			rx.Strikes, _ = c.meter.counter.note(c.shard, strikes, c.hash)
		}
		x.Rules = append(x.Rules, rx)
	})
	return x
}
