package engine

import (
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// sample enters a decision in the rankings, and in the sample for incidents.
func (p *Policy) sample(q *query, d *Decision, named *rule) {
	r, s := q.request, traffic.Sample{Client: *q.addr}
	if refusal := (traffic.Refusal{Shadow: d.Shadow.Refuses()}); refusal.Shadow || d.Verdict.Refuses() {
		if s.Refusal = &refusal; named != nil {
			if refusal.Rule = named.config.Name; named.counter != nil && named.keyer.Form == request.ByDigest {
				refusal.Key = named.keyer.Key(r, *q.addr)
			}
		}
	}
	if x := p.protection; x != nil {
		if d.Place.Held() || named == x.rule {
			s.Known = d.Place.request.Rank() == protect.Known
		} else {
			s.Known = p.Rank(q.client.Key) == protect.Known
		}
		if !d.Verdict.Refuses() {
			s.OriginTime = x.Named(r.Origin).UsualTime(protect.KindOf(r.Method, r.Path(), r.HasQuery()))
		}
	}
	p.samples.Offer(r, *q.addr, s.Refusal != nil, p.traffic.Rank(q.now, r, &s))
}

// Top returns who or what was busiest in the last one to two minutes.
func (p *Policy) Top(by traffic.Attribute) traffic.Ranking { return p.traffic.Top(p.engine.now(), by) }

// Rank returns what `protect` makes of a client's address alone. Without it, all are strangers.
func (p *Policy) Rank(client key.Key) protect.Rank {
	if p.protection == nil {
		return protect.Stranger
	}
	_, rank := p.protection.Explain(p.protection.id(client))
	return rank
}

// lately returns a client's requests of the last one to two minutes, if it is among the busiest.
func (p *Policy) lately(client key.Key) traffic.Entry {
	name := client.String()
	for _, e := range p.Top(traffic.ByClient).Entries {
		if e.Value == name {
			return e
		}
	}
	return traffic.Entry{}
}
