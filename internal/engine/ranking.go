package engine

import (
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/stats/mask"
	"github.com/ccguard/ccguard/internal/stats/top"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// sample enters a decision in the rankings, and in the sample for incidents.
func (p *Policy) sample(q *query, d *Decision, named *rule) {
	r, s := q.request, traffic.Sample{Client: *q.addr}
	if refusal := (traffic.Refusal{Shadow: d.Shadow.Refuses()}); refusal.Shadow || d.Verdict.Refuses() {
		refusal.Blanket = named != nil && named.counter == nil
		if s.Refusal = &refusal; named != nil {
			if refusal.Rule = named.config.Name; named.counter != nil && named.keyer.Form == request.ByDigest {
				refusal.Key = named.keyer.Key(r, *q.addr)
			}
		}
	}
	var path, kind [top.TextBytes]byte
	cased, _ := r.CasedPath()
	s.Kind.SetBytes(protect.AppendPattern(kind[:0], r.Method, string(mask.AppendPath(path[:0], cased)), r.FirstParameter()))
	x := p.protection
	ranked := x != nil && (d.Place.Held() || named == x.rule)
	if ranked {
		if s.Known = d.Place.request.Rank() == protect.Known; !d.Verdict.Refuses() {
			s.OriginTime = d.Place.request.Cost()
		}
	} else if x != nil {
		s.Known = x.IsKnown(p.identities(q))
	}
	weight := p.traffic.Rank(q.now, r, &s)
	if ranked {
		x.Named(r.Origin).CountAsked(&d.Place.request, weight)
	} else if x != nil && d.Verdict.Refuses() {
		x.Named(r.Origin).CountRefused(s.Known, weight)
	}
	p.samples.Offer(r, *q.addr, s.Refusal != nil, weight)
}

// identities returns the names of a request's client.
func (p *Policy) identities(q *query) protect.Identities {
	x := p.protection
	ids := protect.Identities{Address: x.id(q.client.Key)}
	if p.hasPass(q) {
		ids.Pass = x.id(key.FromDigest(q.pass.id))
	}
	if session, ok := q.request.Session(x.session); ok {
		ids.Session = x.id(session)
	}
	return ids
}

// Account returns how the policy's requests have ended, and its health. Only `protect` counts them.
func (p *Policy) Account() protect.Account {
	if p.protection == nil {
		return protect.Account{Health: health.WithoutProtect()}
	}
	a := p.protection.Account()
	if len(p.Unreported()) > 0 && a.Health.State == health.Fine {
		a.Health = health.WithoutResponses()
	}
	return a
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
