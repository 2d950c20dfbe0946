package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

const (
	// strikeGap is the least time between two strikes, so that one heavy page load is one strike.
	strikeGap = time.Second
	// strikeLife is the least time for which strikes are remembered after the last.
	strikeLife = time.Minute
)

// blames reports whether the request's refusal may count toward a ban.
func (p *Policy) blames(q *query) bool {
	proxies := p.generation.proxies
	return !q.request.Blameless && q.client.IsValid() && (proxies == nil || proxies.Lookup(*q.client) != lists.Allowed)
}

// strike counts a refusal, and reports whether it is the one that bans. The shard is locked.
func (c *check) strike() bool {
	counter := c.meter.counter
	// A note's deadline is in whole microseconds.
	now := c.shard.Now() - c.shard.Now()%int64(time.Microsecond)
	life := int64(max(strikeLife, c.rule.config.Rate.Window).Truncate(time.Microsecond))
	n, until := counter.note(c.shard, strikes, c.hash)
	if until != 0 && now-(until-life) < int64(strikeGap) {
		return false
	}
	if n++; n >= c.rule.config.Ban.After {
		n = 0
	}
	counter.setNote(c.shard, strikes, c.hash, n, now+life)
	return n == 0
}

// ban carries out a check's last strike. If that changes the decision, it returns the rule's account.
func (t *trial) ban(q *query, c *check, d *Decision) *account {
	p, cfg := t.policy, &c.rule.config
	scope, shadow := p.bans, c.role == Shadow || p.config.Shadow
	if shadow {
		scope = c.meter.counter.shadowBans
	}
	b, ok := p.engine.bans.Escalate(scope, c.key, t.now, ban.Sentence{
		Rule: cfg.Name, Client: q.client.Unmap().WithZone(""), First: time.Duration(cfg.Ban.Duration), Max: time.Duration(cfg.Ban.Max),
	})
	if !ok {
		return nil
	}
	p.engine.banned(Event{Ban: b, Shadow: shadow})
	switch {
	case c.role == Enforce:
		d.Verdict, d.Wait = Banned, max(d.Wait, time.Duration(b.Until.UnixNano()-t.now))
		d.exhaustQuotas()
	case d.Verdict == Allow:
		d.Shadow = Banned
	default:
		return nil
	}
	d.Rule = cfg.Name
	return c.rule.account
}

func (p *Policy) mayBeBanned(now int64) bool {
	return !p.bans.Quiet(now) || !p.engine.everywhere.Quiet(now) || p.config.Shadow
}

// findBan returns the longest-lasting ban on any key that the request has in this policy.
func (p *Policy) findBan(q *query) ban.Hit {
	bans, address := p.engine.bans, addressKey(*q.client)
	hit := bans.FindAddress(p.bans, address, q.now).Or(bans.FindAddress(p.engine.everywhere, address, q.now))
	if !p.bans.Quiet(q.now) {
		for i := range p.bannable {
			hit = hit.Or(bans.Find(p.bans, p.bannable[i].key(q.request, *q.client), q.now))
		}
	}
	if p.config.Shadow {
		for _, r := range p.rules {
			hit = hit.Or(r.findShadowBan(q))
		}
	}
	return hit
}

func (r *rule) findShadowBan(q *query) ban.Hit {
	if r.counter == nil || r.counter.shadowBans.Quiet(q.now) {
		return ban.Hit{}
	}
	return r.policy.engine.bans.Find(r.counter.shadowBans, r.keyer.key(q.request, *q.client), q.now)
}

// refuseBanned answers a banned client. A rule may outlast the ban, and Retry-After must be true.
func (p *Policy) refuseBanned(q *query, d *Decision, hit ban.Hit) *account {
	d.Verdict, d.Rule, d.Wait = Banned, hit.Rule, time.Duration(hit.Until-q.now)
	if p.skip == nil || !p.skip.Matches(q.request, *q.client) {
		t := p.begin(q, p.matching(q))
		t.peek(func(c *check) {
			if c.role == Enforce {
				d.Wait = max(d.Wait, c.wait)
			}
			if t.shows(c) {
				d.Quotas = append(d.Quotas, c.quota(q.now))
			}
		})
		t.end()
		d.exhaustQuotas()
	}
	for _, r := range p.rules {
		if r.config.Name == hit.Rule {
			return r.account
		}
	}
	return nil
}

// peek visits each check, with its shard locked, after a look that changes nothing.
func (t *trial) peek(visit func(*check)) {
	t.joinFleet()
	t.alone = true
	for i := range t.checks {
		t.need(&t.checks[i])
	}
	t.lock()
	defer t.unlock()
	t.look()
	for i := range t.checks {
		visit(&t.checks[i])
	}
}
