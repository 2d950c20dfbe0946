package cluster

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

// settleTimeout is how long a lookup waits for a node that always has more to send.
const settleTimeout = 100 * time.Millisecond

// Look implements engine.Fleet. This node's counts and unbans go first, so that the answer shows them.
func (c *Cluster) Look(charges []engine.Charge) bool {
	s := c.breaker.session.Load()
	if s == nil || !s.reachesAll(charges) {
		return false
	}
	s.settle()
	q := &call{charges: slices.Clone(charges)}
	for i := range q.charges {
		q.charges[i].LookOnly = true
	}
	if s.take([]*call{q})[q] {
		return false
	}
	copy(charges, q.charges)
	return true
}

// settle waits until serve has been idle twice, and so has done a whole round.
func (s *session) settle() {
	timeout := time.After(settleTimeout)
	for range 2 {
		select {
		case <-s.idle:
		case <-timeout:
			return
		}
	}
}
