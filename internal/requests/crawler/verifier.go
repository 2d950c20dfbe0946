// Package crawler verifies the clients that call themselves search crawlers, by a
// reverse lookup in DNS that a forward one confirms.
package crawler

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// An address is looked up again after its term. A verified one stays verified meanwhile.
	verifiedTerm, refutedTerm, failedTerm = 24 * time.Hour, time.Hour, 10 * time.Second
	// staleTerm is how long after that it stays verified if DNS says nothing, or is not asked.
	staleTerm = 7 * 24 * time.Hour
	// timeout bounds both lookups of an address and so, with the budgets, the goroutines.
	timeout = 5 * time.Second
	// tableSize bounds each table, to about a megabyte for all. It is above the engines' addresses that one site meets.
	tableSize = 4096
	// Each priority may look up this many addresses a second, and at once.
	lookupRate, lookupBurst = 5, 25
)

// A priority says how likely a claim is to be true. Each has a budget of lookups,
// so false claims can use up only those of the priorities that they can reach.
type priority int

const (
	nearCrawlers  priority = iota // in an engine's known networks, or beside a verified address
	claimedBefore                 // it was Noted
	newNetwork
	triedNetwork
	priorities
)

// Verifier remembers who is a crawler, and finds out in the background. It is safe for
// concurrent use. A nil Verifier, and one that has not been started, verifies nobody.
type Verifier struct {
	now     func() time.Time
	onError func(error)
	lookups sync.WaitGroup

	mu      sync.Mutex
	setting string
	dns     *net.Resolver // nil while it is off
	ctx     context.Context
	cancel  context.CancelFunc
	budgets [priorities]*rate.Limiter
	// Only true crawlers get into these, so no flood can push one out.
	verified         table[verdict]
	verifiedNetworks table[bool]
	// Anybody can get into these. unverified has the time, by client, until which it is not looked up again.
	unverified    table[int64]
	noted         table[bool]
	triedNetworks table[bool]
	// likely has the noted claimants that are near crawlers, and anyLikely says whether there are any.
	likely    table[claimant]
	anyLikely atomic.Bool
}

type verdict struct {
	engine Set
	// In Unix nanoseconds: when it is looked up again, and when it is no longer believed.
	due, stale int64
}

// A table makes room by forgetting any one entry.
type table[V any] map[key.Key]V

func (t table[V]) put(k key.Key, v V) {
	if _, has := t[k]; !has && len(t) >= tableSize {
		for other := range t {
			delete(t, other)
			break
		}
	}
	t[k] = v
}

// NewVerifier returns one that is off. onError hears of failed lookups of likely crawlers.
func NewVerifier(now func() time.Time, onError func(error)) *Verifier {
	return &Verifier{now: now, onError: onError, setting: Off}
}

// Use applies the setting of `resolver`, in which "" is the system's. A new one ends the
// lookups in flight, and forgets what the old one said. Calls must not overlap.
func (v *Verifier) Use(setting string) {
	if setting == v.setting {
		return
	}
	v.mu.Lock()
	v.setting, v.dns = setting, nil
	v.mu.Unlock()
	if v.cancel != nil {
		v.cancel()
	}
	v.lookups.Wait()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.dns = resolverFor(setting)
	v.ctx, v.cancel = context.WithCancel(context.Background()) //nolint:gosec // The next Use cancels it.
	for i := range v.budgets {
		v.budgets[i] = rate.NewLimiter(lookupRate, lookupBurst)
	}
	v.verified, v.verifiedNetworks = table[verdict]{}, table[bool]{}
	v.unverified, v.noted, v.triedNetworks = table[int64]{}, table[bool]{}, table[bool]{}
	v.likely = table[claimant]{}
}

// Note remembers a claim that does not matter yet, and asks DNS nothing. When it
// does matter, that client is looked up ahead of those that came with the flood.
func (v *Verifier) Note(agent string, client netip.Addr) {
	if v == nil || claimedBy(agent) == 0 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.dns == nil {
		return
	}
	c := claimantAt(client)
	if v.noted.put(c.client, true); v.priorityOf(c) == nearCrawlers {
		v.likely.put(c.address, c)
		v.anyLikely.Store(true)
	}
}

// lookUpLikely is for when claims start to matter. A crawler has many addresses,
// and would otherwise lose the first request of each.
func (v *Verifier) lookUpLikely() {
	now := v.now()
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, c := range v.likely {
		v.lookUpIfDue(c, now)
	}
	clear(v.likely)
}

// Verified returns the engine that the client both claims and is known to belong
// to, if any. It never waits: a client that is not known yet is looked up for next time.
func (v *Verifier) Verified(agent string, client netip.Addr) Set {
	if v == nil || !client.IsValid() {
		return 0
	}
	if v.anyLikely.Load() && v.anyLikely.Swap(false) {
		v.lookUpLikely()
	}
	claimed := claimedBy(agent)
	if claimed == 0 {
		return 0
	}
	c, now := claimantAt(client), v.now()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.dns == nil {
		return 0
	}
	v.lookUpIfDue(c, now)
	known := v.verified[c.address]
	if now.UnixNano() >= known.stale {
		return 0
	}
	return known.engine & claimed
}

// A claimant's client is all that one machine can send from, which shares a refutation.
type claimant struct{ address, client, network key.Key }

func claimantAt(a netip.Addr) claimant {
	return claimant{address: key.Network(a, 32, 128), client: key.Network(a, 32, 64), network: key.Network(a, 24, 48)}
}

func (v *Verifier) priorityOf(c claimant) priority {
	switch {
	case v.verifiedNetworks[c.network] || inKnownNetwork(c.address):
		return nearCrawlers
	case v.noted[c.client]:
		return claimedBefore
	case !v.triedNetworks[c.network]:
		return newNetwork
	}
	return triedNetwork
}

// lookUpIfDue is called with mu held.
func (v *Verifier) lookUpIfDue(c claimant, now time.Time) {
	if v.dns == nil || now.UnixNano() < max(v.verified[c.address].due, v.unverified[c.client]) {
		return
	}
	if p := v.priorityOf(c); v.budgets[p].AllowN(now, 1) {
		v.startLookup(c, p, now)
	}
}

// startLookup is called with mu held.
func (v *Verifier) startLookup(c claimant, p priority, now time.Time) {
	v.unverified.put(c.client, now.Add(timeout+failedTerm).UnixNano())
	v.triedNetworks.put(c.network, true)
	network, _ := c.address.Prefix()
	ctx, cancel := context.WithTimeout(v.ctx, timeout)
	dns := v.dns
	v.lookups.Go(func() {
		defer cancel()
		engine, err := confirm(ctx, dns, network.Addr())
		if err == nil {
			v.record(c, engine, now)
		} else if p <= claimedBefore && !errors.Is(ctx.Err(), context.Canceled) {
			v.onError(err)
		}
	})
}

func (v *Verifier) record(c claimant, engine Set, at time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if engine == 0 {
		delete(v.verified, c.address)
		delete(v.noted, c.client)
		v.unverified.put(c.client, at.Add(refutedTerm).UnixNano())
		return
	}
	delete(v.unverified, c.client)
	v.verified.put(c.address, verdict{engine, at.Add(verifiedTerm).UnixNano(), at.Add(verifiedTerm + staleTerm).UnixNano()})
	v.verifiedNetworks.put(c.network, true)
}
