package engine

import (
	"math/bits"
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// A query is a request with what every step needs to know about it.
type query struct {
	request *request.Request
	now     int64
	// addr is a pointer because addresses reach the heap, in events and bans.
	// Held by value, it would make the compiler move the request there too.
	addr   *netip.Addr
	client traffic.Client
	// monitored means that the attack signals have counted the request.
	monitored bool
	// graceEnds is on the monotonic clock, and 0 until the request has waited for a lease.
	graceEnds int64
	// These are found out when a rule first asks.
	pass       pass
	navigation struct{ known, is bool }
}

func (q *query) isNavigation() bool {
	if !q.navigation.known {
		q.navigation.known, q.navigation.is = true, q.request.Navigation()
	}
	return q.navigation.is
}

// Decide answers a request, and counts it if it is admitted.
func (p *Policy) Decide(r *request.Request, d *Decision) {
	d.reset(p.Client(r))
	if p.sources != nil {
		r.Identify(p.sources, d.Client)
	}
	var q query
	k := request.ClientKey(d.Client)
	q.request, q.addr, q.client.Key, q.client.Hash = r, &d.Client, k, p.engine.store.Hash(k)
	if q.now = p.engine.now(); p.engine.bans.Overdue(q.now) { // nobody calls Maintain
		p.engine.sweepBans(q.now)
	}
	if named := p.judge(&q, d); d.Place == nil || !d.Place.open {
		p.close(&q, d, named)
	}
}

// close takes the steps that follow a verdict, and counts it under the rule that it names, which may be nil.
func (p *Policy) close(q *query, d *Decision, named *rule) {
	if p.config.Shadow && d.Verdict != Allow {
		d.Verdict, d.Shadow, d.Wait = Allow, d.Verdict, 0
	}
	if q.monitored {
		p.monitor.Decided(d.refusedWhenAttacked)
		d.Receipt.watched = !d.Verdict.Refuses() && p.monitor.WantsResponses()
	}
	stats, verdict, outcome := p.noRule, d.Verdict, int(d.Verdict)
	if named != nil {
		if stats = named.stats; d.Verdict.Refuses() && p.protection != nil && named == p.protection.rule {
			p.protection.Named(q.request.Origin).CountShed(&d.Place.request)
		}
	}
	if d.Shadow != Allow {
		verdict, outcome = d.Shadow, int(verdictCount+d.Shadow)
	}
	sampled, log := p.traffic.Record(stats, outcome, verdict.Refuses(), q.now, &q.client, q.request)
	if sampled {
		p.sample(q, d, named)
	}
	if log {
		p.engine.emit(Event{Kind: EventRefused, Policy: p.Name(), Rule: d.Rule, Client: q.addr.WithZone(""), Verdict: verdict, Shadow: d.Shadow != Allow})
	}
}

// judge decides as if the policy were not a shadow, and returns the rule that it names, or nil.
func (p *Policy) judge(q *query, d *Decision) *rule {
	listing := lists.Unlisted
	if p.access != nil {
		if listing = p.access.LookupClient(*q.addr); listing == lists.Denied {
			d.Verdict = Denied
			return nil
		}
	}
	if listing != lists.Allowed && p.mayBeBanned(q.now) {
		if hit := p.findBan(q); hit.Until != 0 {
			return p.refuseBanned(q, d, hit)
		}
	}
	// Whoever is shut out already cannot start the attack state for the others.
	if q.monitored = p.monitor != nil; q.monitored && p.monitor.Request(q.now, q.client.Hash) {
		p.announceAttack()
	}
	if listing == lists.Allowed || p.inputs != nil && p.endsBeforeRules(q, d) {
		return nil
	}
	if p.protection != nil && d.Place != nil {
		return p.protect(q, d)
	}
	return p.applyRules(q, d)
}

// applyRules decides by the rules that match the request.
func (p *Policy) applyRules(q *query, d *Decision) *rule {
	matched := p.unconditional
	if p.conditions != nil || p.attackOnly != 0 {
		matched = p.matching(q)
	}
	if matched == 0 {
		return nil
	}
	r, fleet := p.rules[matched.first()], p.engine.Fleet()
	if matched&(matched-1) != 0 || r.limiter == nil || fleet != nil && (fleet.Strict() || !fleet.Up()) {
		return p.evaluate(q, d, matched, fleet)
	}
	k, hash := q.client.Key, q.client.Hash
	if r.keyer.Form != request.ByClient {
		k, hash = r.locate(q)
	}
	if wait := r.limiter.Take(hash, q.now); wait > 0 {
		if q.isNavigation() { // it is told a wait that fits its assets too
			return p.evaluate(q, d, matched, fleet)
		}
		d.Verdict, d.Rule, d.Wait = Reject, r.config.Name, wait
		return r
	}
	if fleet != nil && r.counter.Shared != nil {
		fleet.Counted(r.counter, k, hash, q.now, 1)
	}
	return nil
}

// A ruleSet has a bit for each of a policy's rules.
type ruleSet uint64

func (s ruleSet) first() int { return bits.TrailingZeros64(uint64(s)) }

func (s ruleSet) len() int { return bits.OnesCount64(uint64(s)) }

// matching returns the rules that apply to a request.
func (p *Policy) matching(q *query) ruleSet {
	matched, idle := p.unconditional, ruleSet(0)
	if p.attackOnly != 0 && !p.underAttack() {
		idle = p.attackOnly
	}
	for i := range p.conditions {
		if c := &p.conditions[i]; c.rules&^idle != 0 && c.set.Matches(q.request, *q.addr) {
			matched |= c.rules
		}
	}
	return matched &^ idle
}
