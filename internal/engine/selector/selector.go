// Package selector says which of an engine's policies decides a request.
//
// core.Guard is defined as a Selector. So this module's packages can make a
// Guard of any engine by a conversion, and core exports nothing internal.
package selector

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
)

// Selector leads to a policy. It is safe for concurrent use.
type Selector struct {
	engine *engine.Engine
	// fixed is the policy, unless that is looked up by name for each request.
	fixed atomic.Pointer[engine.Policy]
	name  string

	ownsEngine bool
	reloading  sync.Mutex
}

// Fixed selects p, whether or not its generation is in force.
func Fixed(e *engine.Engine, p *engine.Policy) *Selector {
	s := &Selector{engine: e}
	s.fixed.Store(p)
	return s
}

// Named selects the policy of that name in whichever generation is in force.
// An empty name stands for the default policy.
func Named(e *engine.Engine, name string) *Selector { return &Selector{engine: e, name: name} }

// Owning selects the default policy of an engine that only Reload configures.
func Owning(e *engine.Engine) *Selector { return &Selector{engine: e, ownsEngine: true} }

// Engine returns the engine of the selected policy.
func (s *Selector) Engine() *engine.Engine { return s.engine }

// Policy returns the selected policy, or nil if there is none.
func (s *Selector) Policy() *engine.Policy {
	if p := s.fixed.Load(); p != nil {
		return p
	}
	return s.Lookup(s.name)
}

// Lookup returns the policy in force with the given name, the default one for
// an empty name, or nil.
func (s *Selector) Lookup(name string) *engine.Policy {
	switch g := s.engine.Current(); {
	case g == nil:
		return nil
	case name == "":
		return g.Default()
	default:
		return g.Policy(name)
	}
}

// Reload replaces the configuration of an Owning selector. On an error nothing changes.
func (s *Selector) Reload(cfg *config.Config) error {
	if !s.ownsEngine {
		return errors.New("this guard's policy comes from a rule file; reload the file")
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next, err := s.engine.Stage(cfg)
	if err != nil {
		return err
	}
	if old := s.engine.Current(); old != nil {
		defer old.Release()
	}
	next.Commit()
	s.fixed.Store(next.Default())
	return nil
}
