package engine

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Fleet is the other nodes that share an engine's limits. Its methods are on
// the request path, and are called with no lock held.
type Fleet interface {
	// Strict reports whether Take decides the shared rules. It never changes.
	Strict() bool
	// Take counts a request against all of its charges or, if an enforcing one
	// has a Wait, against none. It fills in their results when it returns Decided.
	Take(charges []Charge) Outcome
	// Refund takes back the charges that have a Mark: the request was refused after all.
	Refund(charges []Charge)
	// Counted reports n counts that Take did not make: any when not strict, and
	// those of count_status. If n is 0, the key was only looked at. hash spreads
	// the calls over locks.
	Counted(c *Counter, k key.Key, hash uint64, now int64, n int)
	// Renew reports a change to a lease, if the fleet is strict. It does not wait.
	Renew(Lease)
	// Up is false while requests under shared rules must be refused: on_error reject.
	Up() bool
	// Look fills in the results of charges, strict or not, and counts nothing. It
	// reports whether the fleet answered. It is slow, so no request may call it.
	Look(charges []Charge) bool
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
	Limit   *algo.Limit
	Cost    int
	Role    Role
	// LookOnly marks a count_status rule, which counts later or not at all.
	LookOnly bool
	// Lease is the id of the lease to take, for a Leasing algorithm.
	Lease uint64

	// The rest is the result. Wait is the time until the rule would admit the request, or 0 if it does.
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
		e.fleetOffset.Store(nil)
		return
	}
	e.fleet.Store(&f)
}

// Fleet returns the one that is attached, or nil.
func (e *Engine) Fleet() Fleet {
	if f := e.fleet.Load(); f != nil {
		return *f
	}
	return nil
}

// Charge returns the terms on which the rule in force would count a key now.
func (c *Counter) Charge(k key.Key) Charge {
	r := c.owner.Load()
	return Charge{Counter: c, Key: k, Limit: r.limit(), Cost: 1, Role: r.role(r.policy.underAttack()), LookOnly: r.statuses != nil}
}

// sharedWith reports whether a fleet, strict or not, shares the counts.
func (c *Counter) sharedWith(strict bool) bool { return c.Shared != nil || strict && c.Leasing != nil }

func (c *check) shared(strict bool) bool {
	return c.counter != nil && c.counter.sharedWith(strict) && !c.shadowBanned
}

// leasedByFleet reports whether the fleet's word on a key's leases is the last. Those
// that this node has may have been ended by a report to another.
func (c *check) leasedByFleet() bool {
	return c.counter.Leasing != nil && c.charge != nil && (c.charge.Mark != 0 || c.charge.Used > 0)
}

// refusalTag makes a remembered refusal hold for one cost, and lapse when its limit changes.
func (c *check) refusalTag() int {
	return int((uint64(c.limit.Count)*31 + uint64(c.limit.Capacity) + c.rule.costTag(c.cost.N)) % 2039)
}

// memorable reports whether the fleet's refusal can be repeated without asking. Quota
// headers would then say that nothing is left, which may be untrue of a cost above 1.
func (c *check) memorable(showsQuotas bool) bool {
	if c.counter.Leasing != nil { // a lease may end at any moment
		return false
	}
	return c.cost.N == 1 || !showsQuotas || c.charge.Used >= c.limit.Capacity && c.wait <= c.charge.Reset
}

// fleetWait returns what the fleet has said of the key: just now, or in a refusal that still holds.
func (c *check) fleetWait() time.Duration {
	if c.charge != nil {
		return c.charge.Wait
	}
	if tag, until := c.counter.Note(c.ref(), counter.RefusedByFleet); until != 0 && tag == c.refusalTag() {
		return time.Duration(until - c.ref().Now())
	}
	return 0
}

// ask has a strict fleet count the request, with no lock held. It returns the
// charges that the fleet decided, and whether an outage refuses the request.
func (ev *evaluation) ask(fleet Fleet) (charges []Charge, outage bool) {
	ev.asked = true
	for i := range ev.checks {
		if c := &ev.checks[i]; c.shared(true) && c.wait == 0 {
			// The room for all keeps the pointers valid.
			charges = append(slices.Grow(charges, len(ev.checks)-i),
				Charge{Counter: c.counter, Key: c.key, Limit: c.limit, Cost: c.cost.N, Role: c.role, LookOnly: c.deferred})
			if c.charge = &charges[len(charges)-1]; c.counter.Leasing != nil {
				c.charge.Lease = c.cost.Value
			}
		}
	}
	if charges == nil {
		return nil, false
	}
	outcome := fleet.Take(charges)
	if outcome == Decided {
		return charges, false
	}
	for i := range ev.checks {
		ev.checks[i].charge = nil
	}
	return nil, outcome == Refuse
}

// refuseShared has every enforcing shared rule refuse for an outage, and reports whether there is none.
func (ev *evaluation) refuseShared() (admit bool) {
	admit = true
	for i := range ev.checks {
		if c := &ev.checks[i]; c.shared(ev.strict) && c.role == Enforce {
			c.wait, c.blameless, admit = outageWait, true, false
		}
	}
	return admit
}

// report tells a fleet that is not strict what an admitted request has counted here.
func (ev *evaluation) report(fleet Fleet, now int64) {
	for i := range ev.checks {
		switch c := &ev.checks[i]; {
		case !c.shared(false) || c.wait > 0:
		case c.deferred:
			fleet.Counted(c.counter, c.key, c.hash, now, 0)
		default:
			fleet.Counted(c.counter, c.key, c.hash, now, c.cost.N)
		}
	}
}
