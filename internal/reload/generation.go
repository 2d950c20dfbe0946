package reload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/geo"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Generation is one loaded configuration. Its policies work from the start, so
// that old and new can serve side by side during a reload.
type Generation[P any] struct {
	loader   *Loader[P]
	config   *config.Config
	lists    *lists.Library
	proxies  request.Proxies
	geo      *geo.Databases
	named    map[string]P
	fallback P

	mu       sync.Mutex // guards what follows
	policies []P
	called   map[string][]P
	needs    needs
	releases []func() // give back what the generation holds in registries
}

// Stage validates a configuration, reads its files and compiles it. Until it
// is used or committed, it changes nothing.
func (l *Loader[P]) Stage(cfg *config.Config) (*Generation[P], error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	g := &Generation[P]{loader: l, config: cfg, named: map[string]P{}, called: map[string][]P{}, needs: needs{ceiling: cfg.Ceiling()}}
	if current := l.Current(); current != nil {
		g.lists = current.lists.Successor()
	} else {
		g.lists = new(lists.Library)
	}
	for _, group := range cfg.Proxies() {
		addresses, err := g.lists.Proxies(group.Networks, group.Files)
		if err != nil {
			return nil, fmt.Errorf("trusted_proxies_file: %w", err)
		}
		g.proxies = append(g.proxies, request.ProxyGroup{Header: request.HeaderName(group.Header), Addresses: addresses})
	}
	if len(cfg.GeoDB) > 0 {
		var err error
		if g.geo, err = geo.Open(cfg.GeoDB); err != nil {
			return nil, fmt.Errorf("geo_db: %w", err)
		}
	}
	for _, policy := range cfg.Policies {
		p, err := g.add(policy)
		if err != nil {
			g.Release()
			return nil, err
		}
		g.named[policy.Name] = p
		if policy.Name == config.DefaultPolicy || len(cfg.Policies) == 1 {
			g.fallback = p
		}
	}
	return g, nil
}

// Add compiles a policy that Policy and Default do not find.
func (g *Generation[P]) Add(policy config.Policy) (p P, err error) {
	if err := policy.Validate(); err != nil {
		return p, err
	}
	return g.add(policy)
}

func (g *Generation[P]) add(policy config.Policy) (p P, err error) {
	if err := g.makeRoom(&policy); err != nil {
		return p, err
	}
	if p, err = g.loader.compile(g, &policy); err != nil {
		return p, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.policies, g.called[policy.Name] = append(g.policies, p), append(g.called[policy.Name], p)
	return p, nil
}

var errTooManyRules = errors.New("the configuration has too many policies or rules; use named policies for sites that can share counts")

func (g *Generation[P]) makeRoom(p *config.Policy) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.needs.rules += len(p.Rules); len(g.policies) >= config.MaxPolicies || g.needs.rules > config.MaxRules {
		return Located(p, nil, errTooManyRules)
	}
	g.needs.protects = g.needs.protects || p.Protect != nil
	for _, r := range p.Rules {
		if err := g.needs.add(new(r.WithDefaults())); err != nil {
			return Located(p, &r, err)
		}
	}
	return nil
}

// Located says where in the configuration err arose. r may be nil.
func Located(p *config.Policy, r *config.Rule, err error) error {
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
func (g *Generation[P]) Config() *config.Config { return g.config }

// Lists returns the lists that the policies name.
func (g *Generation[P]) Lists() *lists.Library { return g.lists }

// Proxies returns the trusted proxies, or nil if there are none.
func (g *Generation[P]) Proxies() request.Proxies { return g.proxies }

// Geo returns the databases of geo_db, or nil if there are none.
func (g *Generation[P]) Geo() *geo.Databases { return g.geo }

// Policy returns the named policy, or the zero P.
func (g *Generation[P]) Policy(name string) P { return g.named[name] }

// Default returns the policy called "default", or the only named one, or the zero P.
func (g *Generation[P]) Default() P { return g.fallback }

// Policies returns the named policies, then the added ones. The slice must not be changed.
func (g *Generation[P]) Policies() []P {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clip(g.policies)
}

// Called returns those of Policies that have a name. The slice must not be changed.
func (g *Generation[P]) Called(name string) []P {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clip(g.called[name])
}

func (g *Generation[P]) memory() Memory {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.needs.memory()
}

func (g *Generation[P]) releaseState() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, release := range g.releases {
		release()
	}
	g.releases = nil
}
