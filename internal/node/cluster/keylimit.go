package cluster

import (
	"cmp"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/limits/algo"
)

const (
	// A node may keep one key alive for each keyBytes of its own `memory`, so
	// that it takes about as much of Redis's.
	keyBytes = 128
	// expirySteps is the number of steps in which the expiries of a rule's keys are tracked.
	expirySteps = 16
)

// A keyLimit bounds the keys that a node keeps alive in Redis, without listing
// them. The node that creates a key, or moves its expiry, counts it from the old
// expiry to the new one. So the nodes' figures add up to the keys that exist.
type keyLimit struct {
	log *zap.Logger

	mu             sync.Mutex
	held, reserved int
	limit          int
	// changes holds what happens to held at later times.
	changes map[int64]int
	full    bool
}

// reserve returns how many of n keys a call may create.
func (b *keyLimit) reserve(n int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	n = max(min(n, b.limit-b.held-b.reserved), 0)
	b.reserved += n
	return n
}

// roomForQuotas lets those go a quarter past the limit, so that no flood on another rule keeps them out.
func (b *keyLimit) roomForQuotas() bool {
	held, limit := b.usage()
	return held < limit+limit/4
}

// release ends a reservation. expiries has each subject's before and after the
// call. It returns the number of subjects that there was no room for.
func (b *keyLimit) release(reserved int, now int64, subjects []subject, expiries []int64) (refused uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved -= reserved
	for i, of := range subjects {
		before, after := expiries[2*i], expiries[2*i+1]
		if after < 0 {
			refused++
		} else if after != before {
			b.move(now, before, expiryStep(of), +1)
			b.move(now, after, expiryStep(of), -1)
		}
	}
	if refused > 0 && !b.full {
		b.full = true
		b.log.Warn("redis key limit reached: new clients are limited per node; raising `memory` raises the limit", zap.Int("keys", b.limit))
	}
	return refused
}

func (b *keyLimit) move(now, at, expiryStep int64, change int) {
	if at <= now {
		b.held += change
	} else {
		b.changes[at-at%expiryStep+expiryStep] += change
	}
}

// expiryStep returns a step, in microseconds, of the longest life of a subject's key.
func expiryStep(of subject) int64 {
	const century = float64(100 * 365 * 24 * time.Hour)
	rule := of.counter.Rule()
	life := float64(cmp.Or(rule.Rate.Window, algo.LeaseTerm)) * max(float64(rule.Burst)/float64(rule.Rate.Count), 1)
	return time.Duration(min(life, century) / expirySteps).Microseconds()
}

// advance lets keys expire, and follows the node's memory ceiling.
func (b *keyLimit) advance(now, ceiling int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit = int(ceiling / keyBytes)
	for at, change := range b.changes {
		if at <= now {
			b.held += change
			delete(b.changes, at)
		}
	}
	// The margin keeps a steady flood from making this a line a second.
	if b.full && b.held < b.limit/2 {
		b.full = false
		b.log.Info("redis key limit no longer reached")
	}
}

// reset starts over, for a Redis that has none of the keys.
func (b *keyLimit) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held, b.changes = 0, map[int64]int{}
}

func (b *keyLimit) usage() (held, limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(b.held, 0), b.limit
}
