package engine

import (
	"math/bits"
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A query is a request with what every step needs to know about it.
type query struct {
	request *request.Request
	now     int64
	// client is a pointer because addresses reach the heap, in events and bans.
	// Held by value, it would make the compiler move the request there too.
	client *netip.Addr
	// key and hash are of the client's network at the default lengths.
	key  key.Key
	hash uint64
	// signalled means that the attack signals have counted the request.
	signalled bool
}

// Client returns the address that the policy takes for the request's client.
func (p *Policy) Client(r *request.Request) netip.Addr {
	switch g := p.generation; {
	case g.proxies != nil:
		return r.Forwarded(g.forwarded, g.proxies)
	case r.Client.IsValid():
		return r.Client
	}
	return r.Peer
}

func (p *Policy) identify(q *query) {
	q.key = key.Network(*q.client, clientV4, clientV6)
	q.hash = p.engine.seed.Hash(q.key)
}

// Decide answers a request, and counts it if it is admitted.
func (p *Policy) Decide(r *request.Request, d *Decision) {
	d.reset(p.Client(r))
	q := query{request: r, client: &d.Client}
	p.identify(&q)
	if p.perClient != nil {
		p.engine.table.Prefetch(p.perClient.counter.space, q.hash)
	}
	q.now = p.engine.now()
	blamed := p.judge(&q, d)
	if p.config.Shadow && d.Verdict != Allow {
		d.Verdict, d.Shadow, d.Wait = Allow, d.Verdict, 0
	}
	if q.signalled {
		p.monitor.Decided(d.refusedWhenAttacked)
		d.Receipt.watched = !d.Verdict.Refuses() && p.monitor.WantsResponses()
	}
	p.record(&q, d, blamed)
}

// judge decides as if the policy were not a shadow, and returns the account of the rule that it names, or nil.
func (p *Policy) judge(q *query, d *Decision) *account {
	listing := lists.Unlisted
	if p.access != nil {
		if listing = p.access.Lookup(*q.client); listing == lists.Denied {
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
	if q.signalled = p.monitor != nil; q.signalled && p.monitor.Request(q.now, q.hash) {
		p.announceAttack()
	}
	if listing == lists.Allowed || p.skip != nil && p.skip.Matches(q.request, *q.client) {
		return nil
	}
	matched := p.matching(q)
	if matched == 0 {
		return nil
	}
	if matched&(matched-1) == 0 && matched&p.alone != 0 {
		if fleet := p.engine.fleet.Load(); fleet == nil || !(*fleet).Strict() && (*fleet).Up() {
			return p.rules[matched.first()].decideAlone(q, d, fleet)
		}
	}
	t := p.begin(q, matched)
	defer t.end()
	return t.decide(q, d)
}

// A ruleSet has a bit for each of a policy's rules.
type ruleSet uint64

func (s ruleSet) first() int { return bits.TrailingZeros64(uint64(s)) }

// matching returns the rules that apply to a request.
func (p *Policy) matching(q *query) ruleSet {
	if p.conditional == 0 {
		return 1<<uint(len(p.rules)) - 1
	}
	return p.tryConditions(q)
}

func (p *Policy) tryConditions(q *query) (matched ruleSet) {
	for i, r := range p.rules {
		if p.conditional>>i&1 == 0 || r.match.Matches(q.request, *q.client) {
			matched |= 1 << i
		}
	}
	return matched
}

// locate returns the rule's key for a request, and its hash.
func (r *rule) locate(q *query) (key.Key, uint64) {
	if r.keyer.form == byClient || r.counter == nil {
		return q.key, q.hash
	}
	k := r.keyer.key(q.request, *q.client)
	return k, r.counter.hash(k)
}
