// Package sandbox runs one policy on an engine of its own, by the caller's clock.
// It is to replay what the node is to the other front doors: it owns the engine,
// and hands out a guard. It has no listener, state file or Redis.
package sandbox

import (
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

// Options connect a Sandbox to its caller.
type Options struct {
	Now func() time.Time
	// OnBan hears which rule has banned a key, and OnAttack of each start of the attack state.
	OnBan    func(rule string)
	OnAttack func()
}

// Sandbox is a policy that starts with no counts and no bans.
type Sandbox struct {
	Guard  *core.Guard
	engine *engine.Engine
	policy *engine.Policy
}

// New loads cfg, and guards by chosen, which is one of its policies.
func New(cfg *config.Config, chosen *config.Policy, o Options) (*Sandbox, error) {
	e := engine.New(engine.Options{Now: o.Now, OnEvent: o.notify, Grace: -1})
	named, _ := cfg.SplitInline()
	generation, err := e.Stage(named)
	if err != nil {
		return nil, err
	}
	policy := generation.Policy(chosen.Name)
	if chosen.ID != "" {
		if policy, err = generation.Add(*chosen); err != nil {
			return nil, err
		}
	}
	generation.Commit()
	return &Sandbox{(*core.Guard)(selector.Fixed(e, policy)), e, policy}, nil
}

func (o Options) notify(e engine.Event) {
	switch {
	case e.Kind == engine.EventBanned:
		o.OnBan(e.Rule)
	case e.Kind == engine.EventAttack && e.On:
		o.OnAttack()
	}
}

// Policy returns the settings of the guard's policy.
func (s *Sandbox) Policy() *config.Policy { return s.policy.Config() }

// Lists returns the lists that were loaded. Those with a URL are empty until the caller downloads them.
func (s *Sandbox) Lists() []*lists.List { return s.engine.Current().Lists().All() }

// Maintain does the upkeep that a node does on a timer.
func (s *Sandbox) Maintain() { s.engine.Maintain() }

// RetrySeconds returns the Retry-After of a decision, or 0, without the cost of building its reply.
func RetrySeconds(d core.Decision) int {
	return (&engine.Decision{Verdict: engine.Verdict(d.Verdict), Wait: d.RetryAfter}).RetryAfter()
}
