// Package engine decides requests: lists, then bans, then rules. Every front
// door, and the public package core, is a translation around it.
package engine

import (
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/attack"
	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine/mono"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Options connect an engine to the world. Each may be nil.
type Options struct {
	// Now replaces the monotonic clock. Its times must be after 1970.
	Now func() time.Time
	// OnEvent is called on the request path, with no lock held. It must not block.
	OnEvent func(Event)
	// CPU returns the percentage in use, cheaply.
	CPU func() float64
}

// Engine holds all that outlives a configuration: counts, bans, statistics and
// the attack state. It starts no goroutine, and is safe for concurrent use.
type Engine struct {
	options Options
	seed    key.Seed

	table      *table.Table
	notes      table.Space
	bans       *ban.List
	everywhere *ban.Scope
	queue      queue

	signer   atomic.Pointer[challenge.Signer]
	fleet    atomic.Pointer[Fleet]
	current  atomic.Pointer[Generation]
	sketches atomic.Int64 // their bytes

	mu        sync.Mutex    // guards what follows, and every generation's list of policies
	committed []*Generation // oldest first
	counters  registry[*Counter]
	ledgers   registry[*ledger]
	monitors  registry[*attack.Monitor]
	scopes    map[string]*ban.Scope
	mode      Mode // of policies that are yet to be loaded
}

// New returns an engine with no policies.
func New(options Options) *Engine {
	initial := budget{ceiling: new(config.Config).Ceiling()}
	e := &Engine{
		options: options, seed: key.NewSeed(),
		table: table.New(initial.ceiling), bans: ban.NewList(initial.bans()), everywhere: ban.NewScope("", false),
	}
	e.scopes = map[string]*ban.Scope{"": e.everywhere}
	e.notes, _ = e.table.Register(algo.Note{}) // an empty table has room
	e.SetSecret([]byte(rand.Text()))
	return e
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

// Current returns the generation in force, or nil.
func (e *Engine) Current() *Generation { return e.current.Load() }

// policies returns the current generation's policies with the given name, or all of them if it is empty.
func (e *Engine) policies(name string) (policies []*Policy) {
	if g := e.Current(); g != nil {
		for _, p := range g.Policies() {
			if name == "" || p.Name() == name {
				policies = append(policies, p)
			}
		}
	}
	return policies
}

// Maintain does what must happen even without traffic. Call it every attack.Tick.
// Decisions are right without it.
func (e *Engine) Maintain() {
	now := e.now()
	e.bans.Sweep(now)
	e.reserve()
	e.table.Maintain(now)
	for _, p := range e.policies("") {
		p.maintain(now)
	}
}

// reserve takes the memory of sketches and bans out of the table's.
func (e *Engine) reserve() { e.table.Reserve(e.sketches.Load() + e.bans.Bytes()) }

// RefreshLists reads the list files that have changed.
func (e *Engine) RefreshLists() {
	report := func(policy string, list refresher) {
		if changed, err := list.Refresh(); changed || err != nil {
			e.emit(Event{Kind: EventList, Policy: policy, Err: err})
		}
	}
	if g := e.Current(); g != nil && g.proxies != nil {
		report("", g.proxies)
	}
	for _, p := range e.policies("") {
		for _, list := range p.files {
			report(p.Name(), list)
		}
	}
}

// refresher is anything that was read from list files.
type refresher interface {
	Refresh() (changed bool, err error)
}

// Usage is the engine's size at one moment.
type Usage struct {
	// Bytes is all per-client state: the table, sketches and bans.
	Bytes, Ceiling int64
	// Keys counts a client once for each rule that remembers it.
	Keys int
	// Evictions counts unexpired keys and bans that were given up for room.
	Evictions uint64
	// Bans are those in force, and Held the requests that wait in queues.
	Bans, Held int
}

// Usage walks over the bans and the table's shards.
func (e *Engine) Usage() Usage {
	now, t := e.now(), e.table.Usage()
	u := Usage{Bytes: t.Bytes + e.sketches.Load() + e.bans.Bytes(), Keys: t.Keys, Evictions: t.Evicted + e.bans.Evicted(), Held: e.queue.len(now)}
	if g := e.Current(); g != nil {
		u.Ceiling = g.config.Ceiling()
	}
	e.bans.Each(now, func(b Ban) {
		if b.Until.UnixNano() > now {
			u.Bans++
		}
	})
	return u
}
