package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/config"
	"github.com/ccguard/ccguard/internal/key"
	"github.com/ccguard/ccguard/internal/table"
)

// Fleet is the other nodes that share an engine's limits. Take, Refund and
// Counted are called with no lock held.
type Fleet interface {
	// Strict reports whether Take decides the shared rules. It never changes.
	Strict() bool
	// Take counts a request against all of its charges or, if an enforcing one
	// has a Wait, against none. It fills in their results when it returns Decided.
	Take(charges []Charge) Outcome
	// Refund undoes a Take that admitted a request which a local rule then refused.
	Refund(charges []Charge)
	// Counted reports a count that Take did not make: any when not strict, and
	// those of count_status. It is on the request path.
	Counted(c *Counter, k key.Key, hash uint64, now int64)
	// Up is false while requests under shared rules must be refused: on_error reject.
	Up() bool
}

// Outcome is how a Take went.
type Outcome uint8

// The outcomes.
const (
	Decided Outcome = iota
	// Unavailable leaves the decision to the local counts.
	Unavailable
	// Refuse is Unavailable under on_error reject.
	Refuse
)

// Charge is one shared rule's part in a request.
type Charge struct {
	Counter *Counter
	Key     key.Key
	// Limit is the rate's count. Burst is a token bucket's capacity.
	Limit, Burst int
	Role         Role
	// LookOnly marks a count_status rule, which counts later or not at all.
	LookOnly bool

	// Wait is the time until the rule would admit the request, or 0 if it does.
	Wait time.Duration
	// Used is the count after the decision, and Reset the time until it falls.
	Used  int
	Reset time.Duration
}

// outageWait is the Retry-After of a refusal for want of Redis.
const outageWait = time.Second

// SetFleet attaches a fleet, or detaches it if f is nil.
func (e *Engine) SetFleet(f Fleet) {
	if f == nil {
		e.fleet.Store(nil)
		return
	}
	e.fleet.Store(&f)
}

func shareable(a config.Algorithm) bool {
	return a == config.SlidingWindow || a == config.SlidingLog || a == config.TokenBucket
}

// Shared reports whether a fleet shares the counter. Others stay per node.
func (c *Counter) Shared() bool {
	return c.method == byWindow || c.method == byTokens || c.method == byLog
}

// ID returns 16 hex digits that name the counter on every node.
func (c *Counter) ID() string { return c.id }

// Rule returns the rule in force, with defaults. It must not be changed.
func (c *Counter) Rule() *config.Rule { return &c.owner.Load().config }

// Limit returns the rate's count and the burst, as `adaptive` has them now.
func (c *Counter) Limit() (count, burst int) {
	l := c.owner.Load().limitNow()
	return l.count, l.capacity
}

// Align lines a window's sub-windows up with those of a clock that is offset
// ahead of the engine's. Counts age or grow younger by at most half a sub-window.
func (c *Counter) Align(offset time.Duration) {
	if c.method != byWindow {
		return
	}
	rule, now := c.Rule(), c.engine.now()
	// Work from the start of the current window, where the two grids are known to meet.
	window := int64(rule.Rate.Window)
	step := float64(window) / float64(rule.Buckets)
	old := c.shift.Load()
	gap := float64((now+int64(offset))%window - (now+old)%window)
	steps := float64(int64((gap+float64(window))/step+0.5)) - float64(rule.Buckets)
	c.shift.Store(old + int64(gap-steps*step))
}

// edit calls change with a key's cell and the time of its locked shard.
func (c *Counter) edit(k key.Key, change func(cell *table.Cell, now int64)) {
	hash := c.engine.seed.Hash(k)
	s := c.engine.table.Shard(hash)
	now := s.Lock(c.engine.now())
	defer s.Unlock()
	var cell table.Cell
	s.Find(&cell, c.space, hash)
	change(&cell, now)
}

// Mark is a number of requests at a time on the engine's clock.
type Mark struct {
	At int64
	N  int
}

// Replace overwrites a key's count: a window's or a log's with marks, oldest
// first, and a bucket's with a debt.
func (c *Counter) Replace(k key.Key, marks []Mark, debt int64) {
	c.edit(k, func(cell *table.Cell, now int64) {
		if c.method == byTokens {
			c.bucket.SetDebt(cell, now, debt)
			return
		}
		cell.Clear()
		for _, m := range marks {
			if c.method == byWindow {
				c.window.Add(cell, min(m.At, now)+c.shift.Load(), m.N)
				continue
			}
			for range m.N {
				c.log.Add(cell, min(m.At, now), c.Rule().Rate.Count)
			}
		}
	})
}

// Forget drops a key's count, strikes and remembered refusals.
func (c *Counter) Forget(k key.Key) { c.forget(c.engine.seed.Hash(k)) }

func (c *check) shared() bool {
	return c.meter.counter != nil && c.meter.counter.Shared() && !c.shadowBanned
}

// tag tells limits apart, so that a remembered refusal lapses when its limit changes.
func (l limit) tag() int { return int(uint64(l.count)*31+uint64(l.capacity)) % 2039 }

// fleetWait returns what the fleet has said of the key: just now, or in a refusal that still holds.
func (c *check) fleetWait() time.Duration {
	if c.charge != nil {
		return c.charge.Wait
	}
	if tag, until := c.meter.counter.note(c.shard, refusedByFleet, c.hash); until != 0 && tag == c.limit.tag() {
		return time.Duration(until - c.shard.Now())
	}
	return 0
}

func (t *trial) joinFleet() {
	if f := t.policy.engine.fleet.Load(); f != nil {
		t.fleet, t.strict, t.charges = *f, (*f).Strict(), t.charges[:0]
		t.alone = !t.strict
	}
}

// consultFleet has the fleet's say on a request that nothing known here refuses.
// The shards are locked before and after, but not while it waits.
func (t *trial) consultFleet() (admit bool) {
	if !t.strict {
		return t.fleet.Up() || t.refuseForOutage()
	}
	for i := range t.checks {
		if c := &t.checks[i]; c.shared() && c.wait == 0 {
			t.charges = append(t.charges, Charge{
				Counter: c.meter.counter, Key: c.key, Limit: c.limit.count, Burst: c.limit.capacity, Role: c.role, LookOnly: c.deferred(),
			})
			c.asked = true
		}
	}
	if len(t.charges) == 0 {
		return true
	}
	t.unlock()
	outcome := t.fleet.Take(t.charges)
	t.now = t.policy.engine.now()
	t.lock()
	if outcome != Decided {
		t.charges, t.alone = t.charges[:0], true
		return t.look() && (outcome == Unavailable || t.refuseForOutage())
	}
	next := 0
	for i := range t.checks {
		if c := &t.checks[i]; c.asked {
			if c.charge, next = &t.charges[next], next+1; c.charge.Wait > 0 && c.role != Count {
				c.meter.counter.setNote(c.shard, refusedByFleet, c.hash, c.limit.tag(), c.shard.Now()+int64(c.charge.Wait))
			}
		}
	}
	return t.look()
}

// refuseForOutage has every enforcing shared rule refuse, and reports whether there is none.
func (t *trial) refuseForOutage() (admit bool) {
	admit = true
	for i := range t.checks {
		if c := &t.checks[i]; c.shared() && c.role == Enforce {
			c.wait, c.blameless, admit = outageWait, true, false
		}
	}
	return admit
}

// tellFleet passes on what was counted here, or takes back what was counted there in vain.
func (t *trial) tellFleet(admitted bool) {
	if t.strict {
		if !admitted && t.taken() {
			t.fleet.Refund(t.charges)
		}
		return
	}
	for i := range t.checks {
		if c := &t.checks[i]; admitted && c.shared() && c.wait == 0 && !c.deferred() {
			t.fleet.Counted(c.meter.counter, c.key, c.hash, t.now)
		}
	}
}

// taken reports whether the fleet counted the request.
func (t *trial) taken() bool {
	for i := range t.charges {
		if t.charges[i].Role == Enforce && t.charges[i].Wait > 0 {
			return false
		}
	}
	return len(t.charges) > 0
}
