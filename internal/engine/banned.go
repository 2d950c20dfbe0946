package engine

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// strikeLife is the least time for which strikes are remembered after the last.
const strikeLife = time.Minute

// blames reports whether the request's refusal may count toward a ban.
func (p *Policy) blames(q *query) bool {
	return !q.request.Blameless && q.addr.IsValid() && !p.proxies.Trust(*q.addr)
}

// ban carries out a check's last strike, and reports whether the decision now names its rule.
func (p *Policy) ban(q *query, d *Decision, c *check) bool {
	cfg := &c.rule.config
	scope, shadow := p.bans, c.role == Shadow || p.config.Shadow
	if shadow {
		scope = c.counter.shadowBans
	}
	b, ok := p.engine.bans.Escalate(scope, c.key, q.now, ban.Terms{
		Rule: cfg.Name, Client: q.addr.Unmap().WithZone(""), First: time.Duration(cfg.Ban.Duration), Max: time.Duration(cfg.Ban.Max),
	})
	if !ok {
		return false
	}
	p.engine.banned(Event{Ban: b, Shadow: shadow})
	switch {
	case c.role == Enforce:
		d.Verdict, d.Wait = Banned, max(d.Wait, time.Duration(b.Until.UnixNano()-q.now))
		d.exhaustQuotas()
	case d.Verdict == Allow:
		d.Shadow = Banned
	default:
		return false
	}
	d.Rule = cfg.Name
	return true
}

func (p *Policy) mayBeBanned(now int64) bool {
	return !p.bans.Quiet(now) || !p.engine.everywhere.Quiet(now) || p.config.Shadow
}

func (p *Policy) mayHaveBannedDigests(now int64) bool {
	return p.bans.MayHoldDigests(now) || p.engine.everywhere.MayHoldDigests(now)
}

// findBan returns the longest-lasting ban on any key that the request has in this policy.
func (p *Policy) findBan(q *query) ban.Hit {
	bans, hit := p.engine.bans, p.findAddressBan(*q.addr, q.now)
	if p.mayHaveBannedDigests(q.now) {
		for i := range p.bannable {
			k := p.bannable[i].Key(q.request, *q.addr)
			hit = hit.Or(bans.Find(p.bans, k, q.now)).Or(bans.Find(p.engine.everywhere, k, q.now))
		}
	}
	if p.config.Shadow {
		for _, r := range p.rules {
			hit = hit.Or(r.findShadowBan(q))
		}
	}
	return hit
}

func (p *Policy) findAddressBan(a netip.Addr, now int64) ban.Hit {
	find := func(address key.Key) ban.Hit {
		bans := p.engine.bans
		return bans.FindAddress(p.bans, address, now).Or(bans.FindAddress(p.engine.everywhere, address, now))
	}
	address := key.Literal(a)
	if inner := address.Unwrapped(); inner != address {
		return find(address).Or(find(inner))
	}
	return find(address)
}

func (r *rule) findShadowBan(q *query) ban.Hit {
	if r.counter == nil || r.counter.shadowBans.Quiet(q.now) {
		return ban.Hit{}
	}
	return r.policy.engine.bans.Find(r.counter.shadowBans, r.keyer.Key(q.request, *q.addr), q.now)
}

// refuseBanned answers a banned client, and returns the rule that banned it, or
// nil. It tries no matcher unless there are quota headers, and looks at no count
// unless that rule could refuse for longer than the ban.
func (p *Policy) refuseBanned(q *query, d *Decision, hit ban.Hit) (by *rule) {
	d.Verdict, d.Rule, d.Wait = Banned, hit.Rule, time.Duration(hit.Until-q.now)
	if i := slices.IndexFunc(p.rules, func(r *rule) bool { return r.config.Name == hit.Rule }); i >= 0 {
		by = p.rules[i]
	}
	outlasts := by != nil && by.mayRefuseFor(d.Wait)
	if !outlasts && !p.showsQuotas() || p.skip.Matches(q.request, *q.addr) {
		return by
	}
	underAttack := p.underAttack()
	if outlasts && by.role(underAttack) == Enforce && (by.match == nil || by.match.Matches(q.request, *q.addr)) {
		p.peek(q, by, func(c check) { d.Wait = max(d.Wait, c.wait) })
	}
	if p.showsQuotas() {
		for matched := p.matching(q); matched != 0; matched &= matched - 1 {
			if r := p.rules[matched.first()]; r.counter != nil && r.role(underAttack) == Enforce {
				d.Quotas = append(d.Quotas, Quota{Rule: r.config.Name, Limit: r.limit().Count, Window: r.counter.window(q.now), Reset: d.Wait})
			}
		}
	}
	return by
}

// mayRefuseFor reports whether a key's wait could be longer than d. A fixed
// limit's quota comes back within a window and a sub-window, which is at most half as long.
// A bucket may take longer to refill for a cost.
func (r *rule) mayRefuseFor(d time.Duration) bool {
	return r.counter != nil && (d < r.config.Rate.Window*3/2 || r.config.Adaptive != 0 || r.costs != nil)
}
