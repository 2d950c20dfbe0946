package engine

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Lease is a request's count under one `concurrency` rule.
type Lease struct {
	Counter *Counter
	Key     key.Key
	ID      uint64
	Cost    int
	// Until is its end on the engine's clock: algo.Forever while this process serves the request, and 0 once that is over.
	Until int64
	// Taken means that the fleet's Take has just given it, and shared that it ever did.
	Taken, shared bool
}

// leaseIDs are | engine 16 | serial 32 |. Both parts start at random, so nodes need not agree on them.
type leaseIDs struct {
	engine uint64
	serial atomic.Uint32
	// since is when the engine was made.
	since int64
}

const serialBits = 32

func (ids *leaseIDs) start(now int64) {
	ids.engine, ids.since = 1+rand.Uint64N(1<<(algo.LeaseIDBits-serialBits)-1), now
	ids.serial.Store(rand.Uint32())
}

func (ids *leaseIDs) next() uint64 { return ids.engine<<serialBits | uint64(ids.serial.Add(1)) }

func (ids *leaseIDs) gave(id uint64) bool { return id>>serialBits == ids.engine }

// Leases reports whether the policy has a `concurrency` rule.
func (p *Policy) Leases() bool { return p.leases }

// prepareLeases gives the checks of `concurrency` their ids. Without a Place nothing would end a lease, so they only look.
func (p *Policy) prepareLeases(ev *evaluation, place *Place) {
	for i := range ev.checks {
		if c := &ev.checks[i]; c.counter != nil && c.counter.Leasing != nil {
			c.cost.Value, c.deferred = p.engine.leaseIDs.next(), place == nil
		}
	}
}

// takeLease counts an admitted request. The shard is locked.
func (p *Policy) takeLease(c *check, place *Place) {
	if place != nil {
		place.policy = p
		place.leases = append(place.leases, Lease{Counter: c.counter, Key: c.key, ID: c.cost.Value, Cost: c.cost.N, Until: algo.Forever})
		c.counter.Add(c.ref(), c.limit, c.cost)
	}
}

// announceLeases has a strict fleet keep the leases of a request that was just admitted.
func (pl *Place) announceLeases(fleet Fleet, charges []Charge) {
	for i, l := range pl.leases {
		l.Taken = slices.ContainsFunc(charges, func(c Charge) bool { return c.Lease == l.ID && c.Mark != 0 })
		pl.leases[i].shared = l.Taken
		fleet.Renew(l)
	}
}

// renew changes a lease's end, here and in a strict fleet. If its holder leaves a shared
// lease to the proxy's reports, only the fleet counts it on, since any node may get those.
func (e *Engine) renew(l Lease, until int64) {
	c, here := l.Counter, until
	if l.shared {
		here = 0
	}
	c.With(c.Hash(l.Key), e.now(), func(r table.Ref) {
		c.Leasing.Renew(r, c.owner.Load().limit(), algo.Cost{N: l.Cost, Value: l.ID}, here)
	})
	if fleet := e.Fleet(); fleet != nil && fleet.Strict() {
		l.Until = until
		fleet.Renew(l)
	} else if until == 0 {
		e.LeaseEnded(c, l.Key)
	}
}

// Leased reports whether the request counts under a `concurrency` rule. pl may be nil.
func (pl *Place) Leased() bool { return pl != nil && len(pl.leases) > 0 }

// releaseLeases sets the end of the request's leases, and forgets them.
func (pl *Place) releaseLeases(until int64) {
	for _, l := range pl.leases {
		pl.policy.engine.renew(l, until)
	}
	clear(pl.leases)
	pl.leases, pl.policy = pl.leases[:0], nil
}

// DetachLeases keeps the request's leases until end is called, which may be done once, on any goroutine.
func (pl *Place) DetachLeases() (end func()) {
	detached := &Place{leases: pl.leases, policy: pl.policy}
	pl.leases, pl.policy = nil, nil
	return detached.Leave
}
