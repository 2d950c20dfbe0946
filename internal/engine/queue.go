package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// maxHeld is half of Envoy's default circuit breaker, past which Envoy would
// stop asking and let requests through.
const maxHeld = 512

// queue is the requests that leaky buckets hold. Its lock comes after any shard's.
type queue struct {
	mu      sync.Mutex
	holds   []*hold
	drained bool
}

// A hold is one waiting request. It is let go when its last place is due.
type hold struct {
	since  int64
	places []place
	moved  chan struct{} // signals that due has changed
}

// A place is a request's turn in one bucket.
type place struct {
	counter *Counter
	hash    uint64
	limit   limit
	due     int64
}

// due is called with the queue's lock held.
func (h *hold) due() (due int64) {
	for _, p := range h.places {
		due = max(due, p.due)
	}
	return due
}

// reap forgets the holds that are over by the engine's clock. The lock is held.
func (q *queue) reap(now int64) {
	q.holds = slices.DeleteFunc(q.holds, func(h *hold) bool { return h.due() <= now })
}

func (q *queue) len(now int64) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reap(now)
	return len(q.holds)
}

func (q *queue) remove(h *hold) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holds = slices.DeleteFunc(q.holds, func(other *hold) bool { return other == h })
}

// enqueue finds a delayed request room in the queue, or turns its delays into refusals.
func (t *trial) enqueue(d *Decision) bool {
	delayed := func(c *check) bool { return c.delay > 0 && c.role == Enforce }
	waits := false
	for i := range t.checks {
		waits = waits || delayed(&t.checks[i])
	}
	if !waits || t.policy.config.Shadow {
		return true
	}
	q := &t.policy.engine.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.holds) == maxHeld {
		q.reap(t.now)
	}
	if len(q.holds) < maxHeld {
		d.hold = &hold{since: t.now, moved: make(chan struct{}, 1)}
		q.holds = append(q.holds, d.hold)
	}
	for i := range t.checks {
		switch c := &t.checks[i]; {
		case !delayed(c):
		case d.hold != nil:
			d.hold.places = append(d.hold.places, place{c.meter.counter, c.hash, c.limit, c.shard.Now() + int64(c.delay)})
		default:
			c.wait, c.delay, c.blameless = c.delay, 0, true
		}
	}
	return d.hold != nil
}

// dequeue undoes enqueue, before anything was counted.
func (t *trial) dequeue(d *Decision) {
	if d.hold != nil {
		t.policy.engine.queue.remove(d.hold)
		d.hold = nil
	}
}

// Hold waits out a Delay. If ctx ends first, the request's place goes to those
// behind it, and Hold returns ctx's error.
func (p *Policy) Hold(ctx context.Context, d *Decision) error {
	h, q := d.hold, &p.engine.queue
	if h == nil {
		return nil
	}
	defer q.remove(h)
	began := time.Now()
	for {
		q.mu.Lock()
		left, drained := time.Duration(h.due()-h.since)-time.Since(began), q.drained
		q.mu.Unlock()
		if left <= 0 || drained {
			return nil
		}
		select {
		case <-time.After(left):
		case <-h.moved:
		case <-ctx.Done():
			for i := range h.places {
				p.engine.vacate(&h.places[i])
			}
			return ctx.Err()
		}
	}
}

// vacate gives a place back to its bucket, and moves up those behind it.
func (e *Engine) vacate(left *place) {
	c, s := left.counter, e.table.Shard(left.hash)
	now := s.Lock(e.now())
	defer s.Unlock()
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	if left.due <= now {
		return
	}
	var cell table.Cell
	s.Find(&cell, c.space, left.hash)
	c.bucket.Add(&cell, now, -1, left.limit.count, left.limit.capacity+1)
	turn := c.bucket.Cost() * c.bucket.Tick() / int64(left.limit.count)
	for _, h := range e.queue.holds {
		for i := range h.places {
			if p := &h.places[i]; p.counter == c && p.hash == left.hash && p.due > left.due {
				p.due -= turn
				h.wake()
			}
		}
	}
}

func (h *hold) wake() {
	select {
	case h.moved <- struct{}{}:
	default:
	}
}

// Drain lets every held request go, now and from now on, so that a shutdown need not wait for them.
func (e *Engine) Drain() {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.queue.drained = true
	for _, h := range e.queue.holds {
		h.wake()
	}
}
