package engine

import (
	"time"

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
	// Count counts an admitted request whatever the limit: `when under_attack` in peace.
	Count Role = iota
	// Shadow counts an admitted request if it is within the limit, and refuses nothing.
	Shadow
	// Enforce refuses the request unless it is within the limit.
	Enforce
)

// A check is one rule applied to one request.
type check struct {
	// rule is the one that is named and acts. meter is the one that counts: the
	// same, or its perPass.
	rule, meter *rule
	role        Role
	limit       limit
	key         key.Key
	hash        uint64
	value       uint32
	shard       *table.Shard // nil for a meter that keeps nothing in the table
	cell        table.Cell

	// wait is the time until the rule would admit the request, or 0 if it does.
	wait time.Duration
	// delay is the admitted request's time in a leaky bucket.
	delay time.Duration
	// blameless marks a refusal that is not for being over the limit.
	blameless bool
	// charge is the fleet's answer, which stands in for the local count.
	charge *Charge
	asked  bool
	// shadowBanned marks a shadow rule that would have banned the key.
	shadowBanned bool
}

// deferred reports whether the request counts only once its status is known.
func (c *check) deferred() bool { return c.meter.statuses != nil }

// sticks reports whether a refusal by this check goes on to challenge the key's navigations.
func (c *check) sticks() bool { return c.rule.challenges && c.meter == c.rule && c.shard != nil }

// look sets wait and delay from the local count. The shard is locked.
func (c *check) look(t *trial) {
	c.delay, c.blameless = 0, false
	counter := c.meter.counter
	switch {
	case counter == nil:
		c.wait = recentRefusal
	case counter.method == bySketch:
		_, c.wait = counter.sketch.Peek(c.hash, t.now, c.limit.count)
	default:
		c.lookInTable(t)
	}
	if c.sticks() && t.navigation {
		if _, until := counter.note(c.shard, challenged, c.hash); until != 0 && c.wait == 0 {
			c.wait, c.blameless = time.Duration(until-c.shard.Now()), true
		}
	}
	if c.role == Count {
		c.wait, c.delay = 0, 0
	}
}

func (c *check) lookInTable(t *trial) {
	counter, now := c.meter.counter, c.shard.Now()
	c.shard.Find(&c.cell, counter.space, c.hash)
	if t.strict && counter.Shared() {
		if c.wait = c.fleetWait(); c.wait > 0 || !t.alone {
			return
		}
	}
	c.wait = counter.wait(c.cell.State, now, c.limit)
	switch {
	case c.wait == 0:
	case counter.method == byDistinct && counter.distinct.Knows(c.cell.State, now, c.value):
		c.wait = 0
	case counter.method == byLeak:
		longest := time.Duration(c.meter.config.Queue)
		c.blameless = c.wait <= longest
		if t.maxHold > 0 {
			longest = min(longest, t.maxHold)
		}
		if c.wait <= longest {
			c.wait, c.delay = 0, c.wait
		} else {
			c.wait -= longest
		}
	}
}

// count adds the request to the local count. The shard is locked.
func (c *check) count(now int64) {
	counter := c.meter.counter
	if counter.method == bySketch {
		counter.sketch.Add(c.hash, now)
		return
	}
	c.shard.Find(&c.cell, counter.space, c.hash)
	counter.add(&c.cell, c.shard.Now(), c.limit, c.meter.limit, c.value)
}

// quota returns where the key stands. The shard is locked.
func (c *check) quota(now int64) Quota {
	counter := c.meter.counter
	var used int
	var reset time.Duration
	switch {
	case c.charge != nil:
		used, reset = c.charge.Used, c.charge.Reset
	case counter.method == bySketch:
		if used, _ = counter.sketch.Peek(c.hash, now, c.limit.count); used > 0 {
			_, reset = counter.sketch.Peek(c.hash, now, used)
		}
	default:
		c.shard.Find(&c.cell, counter.space, c.hash)
		used, reset = counter.usage(&c.cell, c.shard.Now(), c.limit)
	}
	if c.wait > 0 {
		used, reset = c.limit.capacity, c.wait
	}
	return Quota{
		Rule: c.rule.config.Name, Limit: c.limit.count, Window: c.meter.config.Rate.Window,
		Remaining: max(c.limit.capacity-used, 0), Reset: reset,
	}
}

// verdict returns what the check would do to the request if it were enforced.
func (c *check) verdict() Verdict {
	switch {
	case c.shadowBanned:
		return Banned
	case c.wait > 0 && c.rule.challenges:
		return Challenge
	case c.wait > 0:
		return Reject
	case c.delay > 0:
		return Delay
	}
	return Allow
}

// severity orders verdicts. A rejection outranks a challenge, since solving that would not help.
var severity = [verdictCount]int{Allow: 0, Delay: 1, Challenge: 2, Reject: 3, Banned: 4}

// outranks reports whether c, rather than other, should be named for the decision.
func (c *check) outranks(other *check) bool {
	if other == nil {
		return c.verdict() != Allow
	}
	if mine, theirs := severity[c.verdict()], severity[other.verdict()]; mine != theirs {
		return mine > theirs
	}
	return c.wait+c.delay > other.wait+other.delay
}
