package engine

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/engine/mono"
	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// defaultGrace covers the time between a client's having its response and the end
	// of its lease: a proxy's report, and a round trip to Redis.
	defaultGrace = 50 * time.Millisecond
	// gracePoll is the time between two looks for a lease that another node has ended.
	gracePoll = 10 * time.Millisecond
	// maxInGrace and the queue's bound together stay under Envoy's default circuit breaker.
	maxInGrace = 256
)

// grace holds for a moment the requests that only `concurrency` refuses. Otherwise a
// client that keeps exactly to its limit would be refused for requests that are over.
type grace struct {
	total atomic.Int32
	mu    sync.Mutex // comes after any shard's
	byKey map[uint64]*waiters
}

// waiters are the requests that wait for one key of one counter.
type waiters struct {
	id    uint64
	n     int
	ended chan struct{} // has a token for each lease that has ended
}

// joinGrace returns nil if the request is to be refused now. The shards are locked.
func (p *Policy) joinGrace(ev *evaluation, q *query) *waiters {
	var full *check
	for i := range ev.checks {
		if c := &ev.checks[i]; c.wait > 0 && c.role == Enforce {
			if c.counter == nil || c.counter.Leasing == nil || c.blameless {
				return nil
			}
			full = c
		}
	}
	if full == nil || p.config.Shadow {
		return nil
	}
	now := mono.Now()
	if longest := cmp.Or(p.engine.options.Grace, defaultGrace); q.graceEnds == 0 {
		q.graceEnds = now + int64(min(longest, cmp.Or(max(q.request.MaxWait, 0), longest)))
	}
	if now >= q.graceEnds {
		return nil
	}
	return p.engine.grace.join(full.hash^full.counter.Salt(), full.limit.Count)
}

// join lets as many of a key's requests wait as its limit, while they leave as much room for other keys.
func (g *grace) join(id uint64, limit int) *waiters {
	g.mu.Lock()
	defer g.mu.Unlock()
	w, n := g.byKey[id], 0
	if w != nil {
		n = w.n
	}
	if n >= min(limit, maxInGrace-int(g.total.Load())) {
		return nil
	}
	if w == nil {
		if g.byKey == nil {
			g.byKey = map[uint64]*waiters{}
		}
		w = &waiters{id: id, ended: make(chan struct{}, min(limit, maxInGrace))}
		g.byKey[id] = w
	}
	w.n++
	g.total.Add(1)
	return w
}

// awaitGrace returns when it is worth looking again. w may be nil.
func (p *Policy) awaitGrace(w *waiters, q *query) {
	if w == nil {
		return
	}
	q.request.Pause()
	g, began := &p.engine.grace, mono.Now()
	select {
	case <-w.ended:
	case <-time.After(min(gracePoll, time.Duration(q.graceEnds-began))):
	}
	if r := q.request; r.MaxWait > 0 {
		r.MaxWait = max(r.MaxWait-time.Duration(mono.Now()-began), 1)
	}
	q.now = p.engine.now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.total.Add(-1)
	if w.n--; w.n == 0 {
		delete(g.byKey, w.id)
	}
}

// LeaseEnded wakes a request that waits for one of a key's leases. A strict fleet calls it once Redis knows.
func (e *Engine) LeaseEnded(c *Counter, k key.Key) {
	g := &e.grace
	if g.total.Load() == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.byKey[c.Hash(k)^c.Salt()]; w != nil {
		select {
		case w.ended <- struct{}{}:
		default:
		}
	}
}
