package engine

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The short ways through a decision, for rules that are plain. Each gives the
// same answer as a trial.

// minGrant is the fewest admissions that repay the opening of a gate.
const minGrant = 8

func (p *Policy) findShortWays() {
	if i := slices.IndexFunc(p.rules, func(r *rule) bool {
		return r.keyer.form == byClient && r.match == nil && shareable(r.config.Algorithm)
	}); i >= 0 {
		p.perClient = p.rules[i]
	}
	p.refusesLate = slices.ContainsFunc(p.rules, func(r *rule) bool {
		return r.config.Algorithm == config.Sketch || r.config.Algorithm == config.LeakyBucket
	})
	if p.config.QuotaHeaders != "" { // a gate knows no quota
		return
	}
	for i, r := range p.rules {
		if r.plain() {
			p.alone |= 1 << i
		}
	}
	// A gate cannot take an admission back, so it must be the last thing that a trial takes.
	if i := slices.IndexFunc(p.rules, func(r *rule) bool { return r.keyer.form == byNothing && r.plain() }); i >= 0 && !p.refusesLate {
		p.siteWide = p.rules[i]
	}
}

// decideAlone is what a trial comes to when one plain rule applies. fleet is
// nil, or needs only to hear of admissions.
func (r *rule) decideAlone(q *query, d *Decision, fleet *Fleet) *account {
	k, hash := &q.key, q.hash
	if r.keyer.form != byClient {
		var own key.Key
		own, hash = r.locate(q)
		k = &own
	}
	s := r.policy.engine.table.Shard(hash)
	wait, known := s.AskOrLock(r.tag(hash), q.now)
	if !known {
		if wait = int64(r.takeAndUnlock(s, k, hash)); wait == 0 && fleet != nil {
			r.counter.report(*fleet, *k, hash, q.now, 1)
		}
	}
	if wait == 0 {
		return nil
	}
	d.Verdict, d.Rule, d.Wait = Reject, r.config.Name, time.Duration(wait)
	return r.account
}

func (r *rule) takeAndUnlock(s *table.Shard, k *key.Key, hash uint64) (wait time.Duration) {
	c := r.counter
	var cell table.Cell
	now := s.Now()
	s.Find(&cell, c.space, hash)
	switch c.method {
	case byWindow:
		wait = c.window.Take(&cell, now+c.shift.Load(), r.limit.count)
	case byTokens:
		wait = c.bucket.Take(&cell, now, r.limit.count, r.limit.capacity)
	default:
		if wait = c.wait(cell.State, now, r.limit); wait == 0 {
			c.add(&cell, now, r.limit, r.limit, 0)
		}
	}
	if r.isHot(s, hash, wait) {
		r.openGate(s, cell.State, *k, hash, wait)
	}
	s.Unlock()
	return wait
}

// tag names a key under this rule, and so under this limit, at a gate.
func (r *rule) tag(hash uint64) uint64 { return hash ^ r.salt }

// isHot reports whether the key has come twice in a row and, where a gate would
// last only a tick, within one.
func (r *rule) isHot(s *table.Shard, hash uint64, wait time.Duration) bool {
	if c := r.counter; wait == 0 && c.method == byTokens {
		return s.Repeats(r.tag(hash) + uint64(c.bucket.TickEnd(s.Now())))
	}
	return s.Repeats(r.tag(hash))
}

// openGate lets the key's next requests skip the lock. A refusal holds until
// its wait ends. Free quota holds until a window's sub-window or a bucket's tick
// does, since all requests within that count alike.
func (r *rule) openGate(s *table.Shard, state table.State, k key.Key, hash uint64, wait time.Duration) {
	c, now := r.counter, s.Now()
	var free int
	var until int64
	switch shift := c.shift.Load(); {
	case wait > 0:
		s.OpenToRefuse(r.tag(hash), now+int64(wait))
	case c.method == byWindow:
		free, until = r.limit.count-c.window.Used(state, now+shift), c.MarkEnd(now)
	case c.method == byTokens:
		free, until = r.limit.capacity-c.bucket.Used(state, now, r.limit.count), c.bucket.TickEnd(now)
	}
	if free >= minGrant {
		s.OpenToAdmit(r.tag(hash), until, free, hash, c.tab(k))
	}
}

// Settle implements table.Tab.
func (c *Counter) Settle(s *table.Shard, hash uint64, n int) {
	var cell table.Cell
	s.Find(&cell, c.space, hash)
	if c.method == byWindow {
		c.window.Add(&cell, s.Now()+c.shift.Load(), n)
	} else {
		c.bucket.Add(&cell, s.Now(), n, c.owner.Load().limit.count, config.MaxCount)
	}
}

// A trial passes its policy's site-wide rule through a gate, so that requests
// of different clients do not all meet at that rule's lock.

// askGate reports whether the gate answers for the check.
func (c *check) askGate(now int64, take bool) bool {
	wait, known := c.rule.policy.engine.table.Shard(c.hash).Ask(c.rule.tag(c.hash), now, take)
	c.wait = time.Duration(wait)
	return known
}

// passGate uses up the gate's admission, with the other checks' shards locked.
// If the gate has closed since it was asked, the trial looks again under the lock.
func (t *trial) passGate() (admit bool) {
	c := t.gated
	if c == nil || c.askGate(t.now, true) && c.wait == 0 {
		return true
	}
	t.unlock()
	t.gated = nil
	t.need(c)
	t.lock()
	return t.look()
}

// reopenGate follows a trial that took the site-wide rule's lock, which it still holds.
func (c *check) reopenGate() {
	if c.rule.isHot(c.shard, c.hash, c.wait) {
		c.shard.Find(&c.cell, c.rule.counter.space, c.hash)
		c.rule.openGate(c.shard, c.cell.State, c.key, c.hash, c.wait)
	}
}
