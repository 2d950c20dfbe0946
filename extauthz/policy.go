package extauthz

import (
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
)

// policy returns the policy that a route names, or else the default one. It
// returns nil if there is neither.
func (s *Server) policy(name string) *engine.Policy {
	g := s.engine.Current()
	if g == nil {
		return nil
	}
	if name != "" {
		if p := g.Policy(name); p != nil {
			return p
		}
	}
	p := g.Default()
	switch {
	case p == nil:
		s.log.Error("no policy for Envoy's request; add `policy default { … }`")
	case name != "":
		if name = name[:min(len(name), longestUnknownName)]; s.unknown.first(name) {
			s.log.Warn("Envoy names an unknown policy",
				zap.String("policy", strings.Clone(name)), zap.String("using", p.Name()))
		}
	}
	return p
}

// Names come from Envoy's routes, so there are few, but the caller is not
// trusted with our memory.
const (
	maxUnknownNames    = 100
	longestUnknownName = 100
)

// unknownPolicies is the set of names that have been logged.
type unknownPolicies struct {
	mu    sync.Mutex
	names map[string]bool
}

// first adds name to the set, and reports whether it is new and had room.
func (u *unknownPolicies) first(name string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.names[name] || len(u.names) == maxUnknownNames {
		return false
	}
	if u.names == nil {
		u.names = map[string]bool{}
	}
	u.names[strings.Clone(name)] = true
	return true
}
