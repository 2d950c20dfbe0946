package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// recentRefusal is how long a challenge rule that refused a key goes on
// challenging its navigations. It spans the pauses of a pulsing flood.
const recentRefusal = 5 * time.Second

// Role is the part that a rule plays in one decision. Greater roles have more say.
type Role uint8

// The roles.
const (
	// Count counts an admitted request whatever the limit: `when under_attack` outside an attack.
	Count Role = iota
	// Shadow counts an admitted request if it is within the limit, and refuses nothing.
	Shadow
	// Enforce refuses the request unless it is within the limit.
	Enforce
)

// A check is one rule applied to one request.
type check struct {
	// rule is the one that is named and acts. counter is its own or, for the
	// bearer of a pass, that of its perPass. It is nil if there is no algorithm.
	rule    *rule
	counter *Counter
	limit   *algo.Limit
	cost    algo.Cost
	key     key.Key
	hash    uint64

	// wait is the time until the rule would admit the request, or 0 if it does.
	// delay is an admitted request's time in the queue.
	wait, delay time.Duration
	// pageWait is the time until the rule would admit a refused page with its assets.
	pageWait time.Duration
	// charge is the fleet's answer, if it gave one.
	charge *Charge

	role Role
	// deferred means that the request counts only once its status is known or, for want of a Place, never.
	deferred bool
	// sticky means that a refusal goes on to challenge the key's navigations.
	sticky bool
	// blameless marks a refusal that is not for being over the limit.
	blameless bool
	// shadowBanned marks a shadow rule that would have banned the key.
	shadowBanned bool
	// struck marks a refusal that counts toward a ban, and lastStrike one that has earned it.
	struck, lastStrike bool
}

func (c *check) ref() table.Ref { return c.counter.Ref(c.hash) }

// look sets wait and delay. The shard is locked.
func (c *check) look(q *query, strict, asked bool) {
	c.wait, c.delay, c.blameless, c.struck = 0, 0, false, false
	if c.counter == nil {
		c.wait = recentRefusal
		return
	}
	byFleet := strict && c.counter.sharedWith(strict)
	if byFleet {
		c.wait = c.fleetWait()
	}
	if c.wait == 0 && (!byFleet || asked && !c.leasedByFleet()) {
		c.wait = c.counter.Wait(c.ref(), c.limit, c.cost)
	}
	if c.wait > 0 && c.limit.Queue > 0 {
		c.waitInQueue(q.request.MaxWait)
	}
	if c.wait == 0 && c.sticky {
		if _, until := c.counter.Note(c.ref(), counter.Challenged); until != 0 && q.isNavigation() {
			c.wait, c.blameless = time.Duration(until-c.ref().Now()), true
		}
	}
	c.lookAhead(q)
}

// waitInQueue turns a wait into a delay, if the rule and the front door can hold the request that long.
func (c *check) waitInQueue(maxWait time.Duration) {
	longest := c.limit.Queue
	c.blameless = c.wait <= longest
	if maxWait > 0 {
		longest = min(longest, maxWait)
	}
	if c.wait <= longest {
		c.wait, c.delay = 0, c.wait
	} else {
		c.wait -= longest
	}
}

// quota returns where the key stands. The shard is locked.
func (c *check) quota() Quota {
	var used int
	var reset time.Duration
	if c.charge != nil {
		used, reset = c.charge.Used, c.charge.Reset
	} else if c.wait == 0 || c.cost.N > 1 {
		used, reset = c.counter.Usage(c.ref(), c.limit)
	}
	if c.wait > 0 {
		// What is left may still do for a cheaper request.
		if reset = c.wait; used+c.cost.N <= c.limit.Capacity || c.charge == nil && c.cost.N > 1 && c.fleetWait() > 0 {
			used = c.limit.Capacity
		}
	} else if c.counter.Leasing != nil {
		reset = 0
	} else if reset == 0 && c.counter.Periodic != nil {
		_, reset = c.counter.Periodic.Period(c.ref().Now())
	}
	return Quota{
		Rule: c.rule.config.Name, Limit: c.limit.Count, Window: c.counter.window(c.ref().Now()),
		Remaining: max(c.limit.Capacity-used, 0), Reset: reset,
	}
}

// verdict returns what the check would do to the request if it were enforced.
func (c *check) verdict() Verdict {
	switch {
	case c.shadowBanned:
		return Banned
	case c.wait > 0 && c.rule.challenges:
		return Challenge
	case c.wait > 0 && c.rule.denies && !c.blameless:
		return Denied
	case c.wait > 0:
		return Reject
	case c.delay > 0:
		return Delay
	}
	return Allow
}

// severity orders verdicts. A rejection outranks a challenge, since solving that would not help.
var severity = [verdictCount]int{Allow: 0, Delay: 1, Challenge: 2, Reject: 3, Banned: 4, Denied: 5}

// outranks reports whether c, rather than other, should be named for the decision.
func (c *check) outranks(other *check) bool {
	if mine, theirs := severity[c.verdict()], severity[other.verdict()]; mine != theirs {
		return mine > theirs
	}
	return c.wait+c.delay > other.wait+other.delay
}
