package cluster

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// A node may keep one key alive for each keyBytes of its own `memory`, so
	// that it takes about as much of Redis's.
	keyBytes = 128
	// grains is the number of steps in which the expiries of a rule's keys are tracked.
	grains = 16
)

// A budget bounds the keys that a node keeps alive in Redis, without listing
// them. Whoever creates a key, or moves its expiry, answers for it from the old
// expiry to the new one. So the nodes' figures add up to the keys that exist.
type budget struct {
	log *zap.Logger

	mu             sync.Mutex
	held, reserved int
	limit          int
	// changes holds what happens to held at later times.
	changes map[int64]int
	full    bool
}

// reserve returns how many of n keys a call may create.
func (b *budget) reserve(n int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	n = max(min(n, b.limit-b.held-b.reserved), 0)
	b.reserved += n
	return n
}

// settle ends a reservation. expiries has each subject's before and after the
// call. It returns the number of subjects that there was no room for.
func (b *budget) settle(reserved int, now int64, subjects []subject, expiries []int64) (unplaced uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved -= reserved
	for i, of := range subjects {
		before, after := expiries[2*i], expiries[2*i+1]
		if after < 0 {
			unplaced++
		} else if after != before {
			b.move(now, before, grain(of), +1)
			b.move(now, after, grain(of), -1)
		}
	}
	if unplaced > 0 && !b.full {
		b.full = true
		b.log.Warn("redis key limit reached: new clients are limited per node; raising `memory` raises the limit", zap.Int("keys", b.limit))
	}
	return unplaced
}

func (b *budget) move(now, at, grain int64, change int) {
	if at <= now {
		b.held += change
	} else {
		b.changes[at-at%grain+grain] += change
	}
}

// grain returns a step, in microseconds, of the longest life of a subject's key.
func grain(of subject) int64 {
	const century = float64(100 * 365 * 24 * time.Hour)
	rule := of.counter.Rule()
	life := float64(rule.Rate.Window) * max(float64(rule.Burst)/float64(rule.Rate.Count), 1)
	return time.Duration(min(life, century) / grains).Microseconds()
}

// advance lets keys expire, and follows the node's memory ceiling.
func (b *budget) advance(now, ceiling int64) {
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
func (b *budget) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held, b.changes = 0, map[int64]int{}
}

func (b *budget) usage() (held, limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(b.held, 0), b.limit
}
