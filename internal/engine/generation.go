package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Generation is one loaded configuration. Its policies work from the start, and
// share counts with the same rules in other generations, so that old and new
// can serve side by side during a reload.
type Generation struct {
	engine    *Engine
	config    *config.Config
	proxies   *lists.Addresses // nil if none is trusted
	forwarded request.Name
	named     map[string]*Policy
	fallback  *Policy

	// Guarded by the engine's lock.
	policies []*Policy
	budget   budget
	undo     []func() // gives back what the generation holds in the engine's registries
}

// Stage validates a configuration, reads its files and compiles it. Until it
// is used or committed, it changes nothing.
func (e *Engine) Stage(cfg *config.Config) (*Generation, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	g := &Generation{
		engine: e, config: cfg, forwarded: request.HeaderName(cfg.ForwardedHeader()),
		named: map[string]*Policy{}, budget: budget{ceiling: cfg.Ceiling()},
	}
	if len(cfg.TrustedProxies)+len(cfg.TrustedProxiesFiles) > 0 {
		var err error
		if g.proxies, err = lists.NewAddresses(cfg.TrustedProxies, nil, cfg.TrustedProxiesFiles, nil); err != nil {
			return nil, fmt.Errorf("trusted_proxies_file: %w", err)
		}
	}
	for _, policy := range cfg.Policies {
		p, err := g.add(policy)
		if err != nil {
			g.Release()
			return nil, err
		}
		g.named[p.Name()] = p
		if p.Name() == config.DefaultPolicy || len(cfg.Policies) == 1 {
			g.fallback = p
		}
	}
	return g, nil
}

// Add compiles a policy that Policy and Default do not find.
func (g *Generation) Add(policy config.Policy) (*Policy, error) {
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	return g.add(policy)
}

func (g *Generation) add(policy config.Policy) (*Policy, error) {
	p, err := g.compile(&policy)
	if err != nil {
		return nil, err
	}
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	if err := g.attach(p); err != nil {
		return nil, err
	}
	g.policies = append(g.policies, p)
	return p, nil
}

// located says where in the configuration err arose. r may be nil.
func located(p *config.Policy, r *config.Rule, err error) error {
	pos, block := p.Pos, "policy "+p.Name
	if r != nil {
		pos, block = cmp.Or(r.Pos, pos), block+": rule "+r.Name
	}
	if pos != "" {
		block = string(pos) + ": " + block
	}
	return fmt.Errorf("%s: %w", block, err)
}

// Config returns what the generation was staged from.
func (g *Generation) Config() *config.Config { return g.config }

// Policy returns the named policy, or nil.
func (g *Generation) Policy(name string) *Policy { return g.named[name] }

// Default returns the policy called "default", or the only named one, or nil.
func (g *Generation) Default() *Policy { return g.fallback }

// Policies returns the named policies, then the added ones. The slice must not be changed.
func (g *Generation) Policies() []*Policy {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return slices.Clip(g.policies)
}

// Commit puts the generation in force.
func (g *Generation) Commit() {
	e := g.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.committed = append(e.committed, g)
	e.apply()
}

// Release drops the counts that no other generation shares. If g was in force,
// the one committed before it is again. Requests still inside g's policies are safe.
func (g *Generation) Release() {
	e := g.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.committed = slices.DeleteFunc(e.committed, func(other *Generation) bool { return other == g })
	for _, undo := range g.undo {
		undo()
	}
	g.undo = nil
	e.apply()
}

// apply makes the state that generations share follow the one in force.
func (e *Engine) apply() {
	if len(e.committed) == 0 {
		e.current.Store(nil)
		return
	}
	g := e.committed[len(e.committed)-1]
	for _, p := range g.policies {
		for _, r := range p.counted() {
			r.counter.owner.Store(r)
		}
	}
	e.current.Store(g)
	e.sketches.Store(g.budget.sketches)
	// A lower ceiling waits until the reload can no longer fail, since evictions cannot be undone.
	var ceiling, bans int64
	for _, live := range e.committed {
		ceiling, bans = max(ceiling, live.budget.ceiling), max(bans, live.budget.bans())
	}
	e.bans.SetCeiling(bans)
	e.reserve()
	e.table.SetCeiling(ceiling)
}

// registry holds state by identity for as long as any generation uses it.
type registry[T any] map[string]*registered[T]

type registered[T any] struct {
	state T
	users int
}

// share returns the state with the given identity, creating it if need be, and
// holds it until g is released. retire may be nil.
func share[T any](g *Generation, in *registry[T], id string, create func() (T, error), retire func(T)) (T, error) {
	r := (*in)[id]
	if r == nil {
		state, err := create()
		if err != nil {
			return state, err
		}
		if *in == nil {
			*in = registry[T]{}
		}
		r = &registered[T]{state: state}
		(*in)[id] = r
	}
	r.users++
	g.undo = append(g.undo, func() {
		if r.users--; r.users > 0 {
			return
		}
		delete(*in, id)
		if retire != nil {
			retire(r.state)
		}
	})
	return r.state, nil
}

var errTooManyRules = errors.New("the configuration has too many policies or rules; use named policies for sites that can share counts")
