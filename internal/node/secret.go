package node

import (
	"sync"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// secret chooses what signs passes: the configured value, else the fleet's,
// else the stored one, else a new one. All but a configured one are stored.
type secret struct {
	node *Node

	mu         sync.Mutex
	configured string
	generated  []byte
}

// recall takes the secret of a newly opened state file, unless one is already
// in use. That one stays, since passes are signed with it.
func (s *secret) recall(stored []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.generated == nil {
		s.generated = stored
	}
}

// use applies a config's secret line, or its absence.
func (s *secret) use(configured string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.configured = configured; configured != "" {
		s.node.engine.SetSecret([]byte(configured))
		return
	}
	if s.generated == nil {
		s.generated = key.NewSecret()
	}
	s.apply()
}

// adopt takes the fleet's secret. Storing it keeps passes valid through a
// restart while Redis is away.
func (s *secret) adopt(shared []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.configured == "" {
		s.generated = shared
		s.apply()
	}
}

func (s *secret) apply() {
	s.node.engine.SetSecret(s.generated)
	if store := s.node.store.Load(); store != nil {
		store.SetSecret(s.generated)
	}
}

func (s *secret) current() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.generated
}

// written returns the config's secret, or "".
func (s *secret) written() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.configured
}
