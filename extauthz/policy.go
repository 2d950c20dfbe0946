package extauthz

import (
	"strings"
	"sync"

	"go.uber.org/zap"
)

// checkPolicy logs it if the policy that decided is not the one that the route
// named. It returns an error if none did.
func (s *service) checkPolicy(named, used string) error {
	if used == "" {
		s.log.Error("no policy for Envoy's request; add `policy default { … }`")
		return errNoPolicy
	}
	if named != "" && named != used {
		if named = named[:min(len(named), longestUnknownName)]; s.unknown.first(named) {
			s.log.Warn("Envoy names an unknown policy", zap.String("policy", strings.Clone(named)), zap.String("using", used))
		}
	}
	return nil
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
