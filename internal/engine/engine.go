// Package engine decides requests: lists, then bans, then rules. Package core
// is its public face.
package engine

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/attack"
	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine/mono"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/queue"
	"github.com/ccguard/ccguard/internal/reload"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Options connect an engine to the world. Each may be left out.
type Options struct {
	// Now replaces the monotonic clock. Its times must be after 1970.
	Now func() time.Time
	// OnEvent is called on the request path, with no lock held. It must not block.
	OnEvent func(Event)
	// CPU returns the percentage in use, cheaply.
	CPU func() float64
	// OnReputation hears of known clients that are worth storing and sharing. It must not block.
	OnReputation func(known.Reputation)
	// OnQuota hears of each key whose count under a `quota` may have risen, or was cleared.
	// A lock is held, so it must neither block nor call the engine.
	OnQuota func(c *Counter, k key.Key, cleared bool)
	// Crawlers verifies search crawlers. Without it there are none.
	Crawlers *crawler.Verifier
	// Grace replaces the time for which a request over its `concurrency` waits for
	// another to end. That is real time, whatever Now says. If negative, none waits.
	Grace time.Duration
}

// Engine holds all that outlives a configuration: counts, bans, statistics and
// the attack state. It starts no goroutine, and is safe for concurrent use.
type Engine struct {
	*reload.Loader[*Policy]
	options Options

	store      *counter.Store
	bans       *ban.List
	everywhere *ban.Scope
	queue      queue.Queue
	known      *known.Table
	grace      grace
	leaseIDs   leaseIDs

	digestKey  atomic.Pointer[DigestKey]
	signer     atomic.Pointer[challenge.Signer]
	fleet      atomic.Pointer[Fleet]
	sketches   atomic.Int64 // their bytes
	knownShare atomic.Int64 // the bytes that known clients may take

	wallOffset  atomic.Int64                  // in nanoseconds
	fleetOffset atomic.Pointer[time.Duration] // nil until a fleet has told its time
	idleDue     atomic.Int64                  // when idle policies are next maintained

	counters reload.Registry[*Counter]
	states   reload.Registry[*policyState]
	origins  reload.Registry[*origins]
	monitors reload.Registry[*attack.Monitor]

	setting sync.Mutex    // orders the calls of SetAttack
	mode    atomic.Uint32 // of policies that are yet to be loaded
}

// Generation is one loaded configuration.
type Generation = reload.Generation[*Policy]

// New returns an engine with no policies.
func New(options Options) *Engine {
	memory := reload.DefaultMemory()
	e := &Engine{options: options, store: counter.NewStore(memory.Ceiling), bans: ban.NewList(memory.Bans)}
	e.Loader, e.everywhere, e.counters.Retire = reload.NewLoader(e.compile, e.apply), e.bans.Scope(""), (*Counter).Retire
	e.known = known.NewTable(reload.KnownShare(memory.Ceiling), options.OnReputation)
	e.SetSecret([]byte(rand.Text()))
	e.leaseIDs.start(e.now())
	return e
}

// apply makes the state that generations share follow the one in force.
func (e *Engine) apply(policies []*Policy, memory reload.Memory) {
	for _, p := range policies {
		for _, r := range p.counted {
			r.counter.owner.Store(r)
		}
		if x := p.protection; x != nil {
			x.Configure(x.settings)
		}
	}
	e.known.SetCeiling(reload.KnownShare(memory.Ceiling), e.now())
	e.knownShare.Store(memory.Known)
	e.sketches.Store(memory.Sketches)
	e.bans.SetCeiling(memory.Bans)
	e.reserve()
	e.store.SetCeiling(memory.Ceiling)
}

// now returns Unix nanoseconds: the wall clock at the start, moved on by the monotonic one.
func (e *Engine) now() int64 {
	if e.options.Now != nil {
		return e.options.Now().UnixNano()
	}
	return mono.Now()
}

// Now returns the time by which the engine decides. It does not follow steps of the wall clock.
func (e *Engine) Now() time.Time { return time.Unix(0, e.now()) }

// SetSecret changes what passes are signed with.
func (e *Engine) SetSecret(secret []byte) { e.signer.Store(challenge.NewSigner(secret)) }

// Signer returns what makes challenges and checks passes.
func (e *Engine) Signer() *challenge.Signer { return e.signer.Load() }

// Drain lets every held request go, now and from now on, so that a shutdown need not wait for them.
func (e *Engine) Drain() {
	e.queue.Drain()
	e.origins.Each(func(_ string, o *origins) { o.Drain() })
}

// policies returns the policies in force with the given name, or all of them if it is empty.
// The slice must not be changed.
func (e *Engine) policies(name string) []*Policy {
	g := e.Current()
	if g == nil {
		return nil
	}
	if name == "" {
		return g.Policies()
	}
	return g.Called(name)
}

// Maintain does what must happen even without traffic. Call it every attack.Tick.
// Decisions are right without it.
func (e *Engine) Maintain() {
	now := e.now()
	e.sweepBans(now)
	e.store.Maintain(now)
	due := e.idleDue.Load()
	idleToo := now >= due && e.idleDue.CompareAndSwap(due, now+int64(maintainIdleEvery))
	for _, p := range e.policies("") {
		p.maintain(now, idleToo)
	}
}

// sweepBans frees the bans that are forgotten, and makes the table give way to the others.
func (e *Engine) sweepBans(now int64) {
	e.bans.Sweep(now)
	e.reserve()
	e.store.Trim()
}

// reserve takes the memory of sketches, bans and known clients out of the table's.
func (e *Engine) reserve() {
	e.store.Reserve(e.sketches.Load() + e.bans.Bytes() + max(e.knownShare.Load(), e.known.Bytes()))
}

// RefreshLists reads the list files that have changed.
func (e *Engine) RefreshLists() {
	g := e.Current()
	if g == nil {
		return
	}
	for _, list := range g.Lists().All() {
		if changed, err := list.Refresh(); changed || err != nil {
			e.emit(Event{Kind: EventList, List: list.Name(), Err: err})
		}
	}
}
