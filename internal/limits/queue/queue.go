// Package queue holds the requests that wait for their turn at a queueing
// algorithm. Times are Unix nanoseconds.
package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// maxHeld is half of Envoy's default circuit breaker, past which Envoy would
// stop asking and let requests through.
const maxHeld = 512

// policyWeight is how many places a policy may hold for each that is free. Alone, it gets seven eighths.
const policyWeight = 7

// Queue is safe for concurrent use, and its lock comes after any shard's. The zero value is ready.
type Queue struct {
	mu      sync.Mutex
	holds   []*Hold
	drained bool
}

// Hold is one waiting request. It is let go when its last turn is due.
type Hold struct {
	policy string
	since  int64
	turns  []Turn
	moved  chan struct{} // signals that a turn's Due has changed
}

// Turn is a request's position among those of one key of one counter, whose algorithm is algo.Queueing.
type Turn struct {
	Counter *counter.Counter
	Hash    uint64
	Limit   *algo.Limit
	Cost    algo.Cost
	Due     int64
	// Global means that the key is that of all clients.
	Global bool
}

// due is called with the queue's lock held.
func (h *Hold) due() (due int64) {
	for _, t := range h.turns {
		due = max(due, t.Due)
	}
	return due
}

func (h *Hold) wake() {
	select {
	case h.moved <- struct{}{}:
	default:
	}
}

// Join adds a request, or returns nil if its policy or one of its keys has had its share.
func (q *Queue) Join(now int64, policy string, turns []Turn) *Hold {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reap(now)
	room := q.room(policy)
	if room <= 0 || slices.ContainsFunc(turns, func(t Turn) bool { return !t.Global && q.heldBy(&t) >= room }) {
		return nil
	}
	h := &Hold{policy: policy, since: now, turns: turns, moved: make(chan struct{}, 1)}
	q.holds = append(q.holds, h)
	return h
}

// room returns how many more places a policy may take. A key may hold as many
// as that, so each leaves some for those that come later. The lock is held.
func (q *Queue) room(policy string) int {
	held := 0
	for _, h := range q.holds {
		if h.policy == policy {
			held++
		}
	}
	return (policyWeight*(maxHeld-len(q.holds)) - held + policyWeight) / (policyWeight + 1)
}

// heldBy returns how many requests wait for the same key as t. The lock is held.
func (q *Queue) heldBy(t *Turn) (held int) {
	for _, h := range q.holds {
		for i := range h.turns {
			if h.turns[i].sameKey(t) {
				held++
			}
		}
	}
	return held
}

func (t *Turn) sameKey(other *Turn) bool { return t.Counter == other.Counter && t.Hash == other.Hash }

// reap forgets the holds that are over. The lock is held.
func (q *Queue) reap(now int64) {
	q.holds = slices.DeleteFunc(q.holds, func(h *Hold) bool { return h.due() <= now })
}

// Len returns the number of requests that wait.
func (q *Queue) Len(now int64) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reap(now)
	return len(q.holds)
}

// Wait returns when the request is due. If ctx ends first, its turns go to
// those behind it, and Wait returns ctx's error.
func (q *Queue) Wait(ctx context.Context, h *Hold, now func() int64) error {
	defer q.remove(h)
	for began := time.Now(); ; {
		left := q.delay(h) - time.Since(began)
		if left <= 0 {
			return nil
		}
		select {
		case <-time.After(left):
		case <-h.moved:
		case <-ctx.Done():
			for i := range h.turns {
				t := &h.turns[i]
				t.Counter.With(t.Hash, now(), func(r table.Ref) { q.giveUp(t, r) })
			}
			return ctx.Err()
		}
	}
}

// delay returns how long the request waits in all, as things stand.
func (q *Queue) delay(h *Hold) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drained {
		return 0
	}
	return time.Duration(h.due() - h.since)
}

func (q *Queue) remove(h *Hold) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holds = slices.DeleteFunc(q.holds, func(other *Hold) bool { return other == h })
}

// giveUp returns a turn to its counter, and moves up those behind it. The shard is locked.
func (q *Queue) giveUp(left *Turn, r table.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if left.Due <= r.Now() {
		return
	}
	gained := left.Counter.Algorithm.(algo.Queueing).Return(r, left.Limit, left.Cost)
	for _, h := range q.holds {
		for i := range h.turns {
			if t := &h.turns[i]; t.sameKey(left) && t.Due > left.Due {
				t.Due -= int64(gained)
				h.wake()
			}
		}
	}
}

// Drain lets every request go, now and from now on, so that a shutdown need not wait for them.
func (q *Queue) Drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drained = true
	for _, h := range q.holds {
		h.wake()
	}
}
