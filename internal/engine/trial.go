package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// A trial applies all of a policy's matching rules to one request. It holds the
// locks of all their keys at once, looks at every count, and changes them only
// if no rule refuses. So no limit is exceeded, and a refusal costs no quota.
type trial struct {
	policy     *Policy
	now        int64
	navigation bool
	maxHold    time.Duration

	checks []check
	shards []uint8 // in the order of locking, which is the same for all trials
	gated  *check  // answered by a gate, with no lock

	fleet Fleet
	// strict means that the fleet decides the shared rules, unless alone says that it cannot.
	strict, alone bool
	charges       []Charge
	condemned     []*check // those that earned their last strike
}

var trials = sync.Pool{New: func() any { return new(trial) }}

// begin gathers the checks that apply to a request.
func (p *Policy) begin(q *query, matched ruleSet) *trial {
	t, _ := trials.Get().(*trial)
	t.policy, t.now, t.maxHold, t.navigation = p, q.now, q.request.MaxWait, false
	t.checks, t.shards, t.condemned = t.checks[:0], t.shards[:0], t.condemned[:0]
	t.fleet, t.strict, t.alone, t.gated = nil, false, true, nil

	var pass pass
	for ; matched != 0; matched &= matched - 1 {
		r := p.rules[matched.first()]
		role := r.role()
		if r.challenges && pass.exempts(t, q, r, role) {
			continue
		}
		k, hash := r.locate(q)
		c := t.add(r, r, role, k, hash)
		if r.counter != nil && r.counter.method == byDistinct {
			c.value = r.value(q)
		}
		if role == Shadow && r.config.Ban != nil {
			c.shadowBanned = r.findShadowBan(q).Until != 0
		}
	}
	return t
}

func (t *trial) end() { trials.Put(t) }

func (r *rule) role() Role {
	switch {
	case r.whenAttacked && !r.policy.underAttack():
		return Count
	case r.config.Shadow:
		return Shadow
	}
	return Enforce
}

func (t *trial) add(r, meter *rule, role Role, k key.Key, hash uint64) *check {
	t.checks = slices.Grow(t.checks, 1)[:len(t.checks)+1]
	c := &t.checks[len(t.checks)-1]
	*c = check{}
	c.rule, c.meter, c.role, c.limit, c.key, c.hash = r, meter, role, meter.limitNow(), k, hash
	return c
}

// need adds a check's shard to those that the trial locks.
func (t *trial) need(c *check) {
	// A sketch needs no lock, but the notes of a challenge do.
	if counter := c.meter.counter; counter == nil || counter.method == bySketch && !c.rule.challenges {
		return
	}
	c.shard = t.policy.engine.table.Shard(c.hash)
	at, shard := 0, uint8(c.hash%table.Shards)
	for at < len(t.shards) && t.shards[at] < shard {
		at++
	}
	if at == len(t.shards) {
		t.shards = append(t.shards, shard)
	} else if t.shards[at] != shard {
		t.shards = slices.Insert(t.shards, at, shard)
	}
}

func (t *trial) lock() {
	for _, s := range t.shards {
		t.policy.engine.table.Shard(uint64(s)).Lock(t.now)
	}
}

func (t *trial) unlock() {
	for _, s := range t.shards {
		t.policy.engine.table.Shard(uint64(s)).Unlock()
	}
}

// look reports whether every enforcing rule would admit the request.
func (t *trial) look() (admit bool) {
	admit = true
	for i := range t.checks {
		c := &t.checks[i]
		if c != t.gated {
			c.look(t)
		}
		admit = admit && (c.wait == 0 || c.role != Enforce)
	}
	return admit
}

func (t *trial) decide(q *query, d *Decision) *account {
	t.joinFleet()
	var siteWide *check
	for i := range t.checks {
		c := &t.checks[i]
		if c.rule == t.policy.siteWide && !t.strict {
			if siteWide = c; c.askGate(t.now, false) {
				t.gated = c
				continue
			}
		}
		t.need(c)
	}
	t.lock()
	admit := t.look()
	if admit && t.fleet != nil {
		admit = t.consultFleet()
	}
	admit = admit && t.passGate() && (!t.policy.refusesLate || t.enqueue(d) && t.takeFromSketches(d))
	t.commit(q, d, admit)
	if siteWide != t.gated {
		siteWide.reopenGate()
	}
	t.unlock()
	if t.fleet != nil {
		t.tellFleet(admit)
	}
	blamed := t.conclude(d)
	for _, c := range t.condemned {
		blamed = cmp.Or(t.ban(q, c, d), blamed)
	}
	return blamed
}

// commit counts an admitted request, and notes refusals. The shards are locked.
func (t *trial) commit(q *query, d *Decision, admit bool) {
	for i := range t.checks {
		c := &t.checks[i]
		switch {
		case c.shadowBanned || c == t.gated:
		case c.wait > 0:
			t.remember(q, c)
		case !admit || c.meter.counter == nil || c.takesAtomically():
		case c.deferred():
			d.Receipt.add(debit{c.meter.counter.id, c.key, c.value})
		default:
			c.count(t.now)
		}
		if t.shows(c) {
			d.Quotas = append(d.Quotas, c.quota(t.now))
		}
	}
}

// shows reports whether the check's quota goes into the response.
func (t *trial) shows(c *check) bool {
	return t.policy.config.QuotaHeaders != "" && !t.policy.config.Shadow && c.role == Enforce && c.meter.counter != nil
}

// takeFromSketches counts the request in enforcing sketches. Having no lock,
// one may have filled since the look. That leaves an earlier one over-counted,
// which a sketch may be.
func (t *trial) takeFromSketches(d *Decision) bool {
	for i := range t.checks {
		c := &t.checks[i]
		if c.takesAtomically() && !c.meter.counter.sketch.Take(c.hash, t.now, c.limit.count) {
			c.look(t)
			c.wait = max(c.wait, 1)
			t.dequeue(d)
			return false
		}
	}
	return true
}

func (c *check) takesAtomically() bool {
	return c.meter.counter != nil && c.meter.counter.method == bySketch && c.role == Enforce && !c.deferred()
}

// remember notes what follows from a refusal. The shard is locked.
func (t *trial) remember(q *query, c *check) {
	switch {
	case c.blameless:
	case c.sticks():
		c.meter.counter.setNote(c.shard, challenged, c.hash, 0, c.shard.Now()+int64(recentRefusal))
		if t.navigation {
			c.wait = max(c.wait, recentRefusal)
		}
	case c.rule.config.Ban != nil && !c.rule.challenges && t.policy.blames(q) && c.strike():
		t.condemned = append(t.condemned, c)
	}
}

// conclude writes the verdict, and returns the account of the rule that it names, or nil.
func (t *trial) conclude(d *Decision) *account {
	var worst [Enforce + 1]*check
	var wait time.Duration
	for i := range t.checks {
		c := &t.checks[i]
		if c.wait == 0 && c.delay == 0 && !c.shadowBanned {
			continue
		}
		if c.outranks(worst[c.role]) {
			worst[c.role] = c
		}
		if c.role == Enforce && c.wait > 0 {
			wait = max(wait, c.wait)
			d.refusedWhenAttacked = d.refusedWhenAttacked || c.rule.whenAttacked
		}
	}
	named := cmp.Or(worst[Enforce], worst[Shadow])
	if named == nil {
		return nil
	}
	if d.Rule = named.rule.config.Name; named.role == Enforce {
		d.Verdict, d.Wait = named.verdict(), cmp.Or(wait, named.delay)
	} else {
		d.Shadow = named.verdict()
	}
	return named.rule.account
}
