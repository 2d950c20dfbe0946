package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Fleet is the other nodes that share an engine's limits. Take and Refund are
// called with no lock held.
type Fleet interface {
	// Strict reports whether Take decides the shared rules. It never changes.
	Strict() bool
	// Take counts a request against all of its charges or, if an enforcing one
	// has a Wait, against none. It fills in their results when it returns Decided.
	Take(charges []Charge) Outcome
	// Refund takes back the charges that have a Mark: the request was refused after all.
	Refund(charges []Charge)
	// Counted reports n counts that Take did not make: any when not strict, and
	// those of count_status. If n is 0, the key was only looked at. It is on the
	// request path and may hold a shard's lock. hash spreads the calls over locks.
	Counted(c *Counter, k key.Key, hash uint64, now int64, n int)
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
	// Mark is where the fleet counted the request, or 0 if it did not.
	Mark int64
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

func (c *Counter) report(f Fleet, k key.Key, hash uint64, now int64, n int) {
	f.Counted(c, k, hash^c.salt, now, n)
}

// tab returns what counts the admissions of a gate for the key.
func (c *Counter) tab(k key.Key) table.Tab {
	if fleet := c.engine.fleet.Load(); fleet != nil {
		return &sharedTab{c, *fleet, k}
	}
	return c
}

// A sharedTab reports a gate's admissions in one go, so that a hot key pays nothing for the fleet.
type sharedTab struct {
	counter *Counter
	fleet   Fleet
	key     key.Key
}

func (t *sharedTab) Settle(s *table.Shard, hash uint64, n int) {
	t.counter.Settle(s, hash, n)
	t.counter.report(t.fleet, t.key, hash, s.Now(), n)
}

// Report passes to the fleet the admissions that gates have given so far.
func (e *Engine) Report() {
	for i := range table.Shards {
		s := e.table.Shard(uint64(i))
		s.Lock(0)
		s.Unlock()
	}
}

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
	// The local counts have a say in any case. They hold what the fleet has lost,
	// missed in an outage, or has no room for.
	t.alone = true
	if outcome != Decided {
		t.charges = t.charges[:0]
		return t.look() && (outcome == Unavailable || t.refuseForOutage())
	}
	next := 0
	for i := range t.checks {
		if c := &t.checks[i]; c.asked {
			c.charge, next = &t.charges[next], next+1
		}
	}
	admit = t.look()
	for i := range t.checks {
		if c := &t.checks[i]; c.asked && c.wait > 0 && !c.blameless {
			c.meter.counter.setNote(c.shard, refusedByFleet, c.hash, c.limit.tag(), c.shard.Now()+int64(c.wait))
		}
	}
	return admit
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
		if !admitted {
			t.fleet.Refund(t.charges)
		}
		return
	}
	for i := range t.checks {
		switch c := &t.checks[i]; {
		case !admitted || !c.shared() || c.wait > 0 || c == t.gated:
		case c.deferred():
			c.meter.counter.report(t.fleet, c.key, c.hash, t.now, 0)
		default:
			c.meter.counter.report(t.fleet, c.key, c.hash, t.now, 1)
		}
	}
}
