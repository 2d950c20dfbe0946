package engine

import (
	"cmp"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/queue"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// An evaluation applies all of a policy's matching rules to one request. It holds
// the locks of all their keys at once, looks at every count, and changes them
// only if no rule refuses. So no limit is exceeded, and a refusal costs no quota.
//
// It lives on the stack. A pointer in it to the policy or the request would make
// the compiler move its checks to the heap.
type evaluation struct {
	checks []check
	shards table.ShardSet
	// strict means that the fleet has a say on the shared rules. Until it has been
	// asked, they go by its remembered refusals only, and not by the local counts.
	strict, asked bool
}

// fewChecks is enough for most requests, which then need no stack for all.
const fewChecks = 6

// evaluate decides by the given rules, and returns the one that it names, or nil.
func (p *Policy) evaluate(q *query, d *Decision, matched ruleSet, fleet Fleet) *rule {
	if matched.len() > fewChecks {
		return p.evaluateMany(q, d, matched, fleet)
	}
	return p.evaluateIn(make([]check, 0, fewChecks), q, d, matched, fleet)
}

// evaluateMany has a stack frame that other requests should not have to grow.
//
//go:noinline
func (p *Policy) evaluateMany(q *query, d *Decision, matched ruleSet, fleet Fleet) *rule {
	return p.evaluateIn(make([]check, 0, min(config.MaxPolicyRules, table.MaxLocked)), q, d, matched, fleet)
}

func (p *Policy) evaluateIn(room []check, q *query, d *Decision, matched ruleSet, fleet Fleet) *rule {
	var ev evaluation
	ev.checks = room
	p.gather(&ev, q, matched)
	if p.leases {
		p.prepareLeases(&ev, d.Place)
	}

	store, admit, again := p.engine.store, true, false
	var charges []Charge
	var waiting *waiters
	outage := fleet != nil && !fleet.Up()
	if ev.strict = fleet != nil && fleet.Strict(); ev.strict {
		store.With(&ev.shards, q.now, func() { admit = ev.look(q) })
		if admit {
			charges, outage = ev.ask(fleet)
			q.now = p.engine.now()
		}
	}
	store.With(&ev.shards, q.now, func() {
		// The local counts have a say even after the fleet's. They hold what it
		// has lost, missed in an outage, or has no room for.
		admit = admit && ev.look(q) && !p.lift(&ev, q) && (!outage || ev.refuseShared()) && p.enqueue(&ev, q, d)
		if again = !admit && p.lift(&ev, q); !again && !admit && p.leases && d.Place != nil {
			waiting = p.joinGrace(&ev, q)
		}
		if again = again || waiting != nil; !again {
			p.commit(&ev, q, d, admit)
		}
	})
	switch {
	case ev.strict && !admit:
		fleet.Refund(charges)
	case fleet != nil && !ev.strict && admit:
		ev.report(fleet, q.now)
	case ev.strict && p.leases && d.Place != nil:
		d.Place.announceLeases(fleet, charges)
	}
	if again {
		p.awaitGrace(waiting, q)
		clear(ev.checks)
		return p.evaluateIn(room, q, d, matched, fleet)
	}

	named := ev.conclude(d)
	for i := range ev.checks {
		if c := &ev.checks[i]; c.lastStrike && p.ban(q, d, c) {
			named = c.rule
		}
	}
	return named
}

// gather makes the checks of a request. It takes no lock.
func (p *Policy) gather(ev *evaluation, q *query, matched ruleSet) {
	for underAttack := p.underAttack(); matched != 0; matched &= matched - 1 {
		r := p.rules[matched.first()]
		if role := r.role(underAttack); r.challenges && p.hasPass(q) && (r.counter == nil || q.pass.lifted&(1<<matched.first()) != 0) {
			ev.addPass(r, role, key.FromDigest(q.pass.id))
		} else {
			c := ev.addRule(r, role, q)
			c.shadowBanned = role == Shadow && r.config.Ban != nil && r.findShadowBan(q).Until != 0
		}
	}
}

// addRule makes the check of a rule that counts the request itself.
func (ev *evaluation) addRule(r *rule, role Role, q *query) *check {
	c := ev.add(r, role)
	switch {
	case r.counter == nil:
		c.key = q.client.Key
		return c
	case r.keyer.Form == request.ByClient:
		c.key, c.hash = q.client.Key, q.client.Hash
	case r.keyer.Form == request.ByNothing:
		c.hash = r.counter.GlobalHash()
	default:
		c.key, c.hash = r.locate(q)
	}
	c.counter, c.limit, c.deferred, c.sticky = r.counter, r.limit(), r.statuses != nil, r.challenges
	if r.costs != nil {
		c.cost.N = r.costOf(q)
	}
	if r.valuer != nil {
		c.cost.Value = r.valuer.Sum(q.request, *q.addr)
	}
	if c.sticky && r.counter.MayHaveNote(counter.Challenged, q.now) {
		q.isNavigation() // before the locks are taken, rather than under them
	}
	ev.shards.Add(c.hash)
	return c
}

func (ev *evaluation) add(r *rule, role Role) *check {
	ev.checks = ev.checks[:len(ev.checks)+1]
	c := &ev.checks[len(ev.checks)-1]
	c.rule, c.role, c.cost.N = r, role, 1
	return c
}

// look reports whether every enforcing rule would admit the request. The shards are locked.
func (ev *evaluation) look(q *query) (admit bool) {
	admit = true
	for i := range ev.checks {
		if c := &ev.checks[i]; c.role != Count {
			c.look(q, ev.strict, ev.asked)
			admit = admit && (c.wait == 0 || c.role != Enforce)
		}
	}
	return admit
}

// enqueue finds a delayed request room in the queue, or turns its delays into refusals. The shards are locked.
func (p *Policy) enqueue(ev *evaluation, q *query, d *Decision) (admit bool) {
	var turns []queue.Turn
	for i := range ev.checks {
		if c := &ev.checks[i]; c.delay > 0 && c.role == Enforce && !p.config.Shadow {
			turns = append(turns, queue.Turn{
				Counter: c.counter.Counter, Hash: c.hash, Limit: c.limit, Cost: c.cost,
				Due: c.ref().Now() + int64(c.delay), Global: c.rule.keyer.Form == request.ByNothing,
			})
		}
	}
	if turns == nil {
		return true
	}
	if d.hold = p.engine.queue.Join(q.now, p.id(), turns); d.hold != nil {
		return true
	}
	for i := range ev.checks {
		if c := &ev.checks[i]; c.delay > 0 && c.role == Enforce {
			c.wait, c.delay, c.blameless = c.delay, 0, true
		}
	}
	return false
}

// commit counts an admitted request, and notes refusals. The shards are locked.
func (p *Policy) commit(ev *evaluation, q *query, d *Decision, admit bool) {
	for i := range ev.checks {
		c := &ev.checks[i]
		switch {
		case c.counter == nil || c.shadowBanned:
			continue
		case c.wait > 0 && !c.blameless:
			p.noteRefusal(c, q)
		case c.wait > 0 || !admit:
		case c.counter.Leasing != nil:
			p.takeLease(c, d.Place)
		case c.deferred:
			d.Receipt.add(debit{counter: c.counter.id, key: c.key, value: c.cost.Value, cost: uint32(c.cost.N)})
		case c.counter.Periodic != nil:
			c.counter.Add(c.ref(), c.limit, c.cost)
			c.counter.Changed(c.ref(), c.key)
		default:
			c.counter.Add(c.ref(), c.limit, c.cost)
		}
		if p.showsQuotas() && c.role == Enforce {
			d.Quotas = append(d.Quotas, c.quota())
		}
	}
}

func (p *Policy) showsQuotas() bool { return p.config.QuotaHeaders != "" && !p.config.Shadow }

// noteRefusal notes what follows from being over a limit. The shard is locked.
func (p *Policy) noteRefusal(c *check, q *query) {
	if c.charge != nil && c.memorable(p.showsQuotas()) {
		c.counter.SetNote(c.ref(), counter.RefusedByFleet, c.refusalTag(), c.ref().Now()+int64(c.wait))
	}
	switch cfg := &c.rule.config; {
	case c.sticky:
		// Whole milliseconds, so that most of a flood finds the note as it would write it.
		c.counter.SetNote(c.ref(), counter.Challenged, 0, int64(time.Duration(c.ref().Now()).Truncate(time.Millisecond)+recentRefusal))
		if q.isNavigation() {
			c.wait = max(c.wait, recentRefusal)
		}
	case cfg.Ban != nil && !c.rule.challenges && p.blames(q) && !q.request.Preflight(): // which the browser adds unasked
		c.strike(q)
	}
}

// conclude writes the verdict, and returns the rule that it names, or nil.
func (ev *evaluation) conclude(d *Decision) *rule {
	var worst [Enforce + 1]*check
	var wait time.Duration
	endless := false // a rule with no algorithm refuses however long the client waits
	for i := range ev.checks {
		c := &ev.checks[i]
		if c.wait == 0 && c.delay == 0 && !c.shadowBanned {
			continue
		}
		if worst[c.role] == nil || c.outranks(worst[c.role]) {
			worst[c.role] = c
		}
		if c.role == Enforce && c.wait > 0 {
			if c.counter == nil {
				endless = true
			} else {
				wait = max(wait, c.wait, c.pageWait)
			}
			d.Struck = d.Struck || c.struck
			d.refusedWhenAttacked = d.refusedWhenAttacked || c.rule.whenAttacked
		}
	}
	named := cmp.Or(worst[Enforce], worst[Shadow])
	if named == nil {
		return nil
	}
	if d.Rule = named.rule.config.Name; named.role == Enforce {
		d.Verdict, d.Wait = named.verdict(), cmp.Or(wait, named.delay)
		if d.Verdict == Denied || endless && d.Verdict == Challenge {
			d.Wait = 0 // neither promises a time
		}
	} else {
		d.Shadow = named.verdict()
	}
	return named.rule
}

// wouldAdmit looks at the given rules, but changes nothing and asks no fleet.
func (p *Policy) wouldAdmit(q *query, matched ruleSet) (admit bool) {
	fleet := p.engine.Fleet()
	ev := evaluation{checks: make([]check, 0, fewChecks), strict: fleet != nil && fleet.Strict()}
	if matched.len() > fewChecks {
		ev.checks = make([]check, 0, config.MaxPolicyRules)
	}
	p.gather(&ev, q, matched)
	var lifted bool
	var waiting *waiters
	p.engine.store.With(&ev.shards, q.now, func() {
		admit = ev.look(q)
		if lifted = !admit && p.lift(&ev, q); !admit && !lifted && p.leases {
			waiting = p.joinGrace(&ev, q)
		}
	})
	p.awaitGrace(waiting, q)
	return admit || (lifted || waiting != nil) && p.wouldAdmit(q, matched)
}

// peek visits one rule's check, with its shard locked, after a look that changes nothing and asks no fleet.
func (p *Policy) peek(q *query, r *rule, visit func(check)) {
	fleet := p.engine.Fleet()
	ev := evaluation{checks: make([]check, 0, 1), strict: fleet != nil && fleet.Strict(), asked: true}
	c := ev.addRule(r, r.role(p.underAttack()), q)
	p.engine.store.With(&ev.shards, q.now, func() {
		ev.look(q)
		visit(*c)
	})
}
