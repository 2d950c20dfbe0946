package cluster

import (
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// maxRechecks bounds the refusals that wait for a second look. Any more just stand.
const maxRechecks = 4096

// rechecks are refusals on a Cluster that the engine remembers, but that may be
// due to another request's reservation, which has been refunded since. Each gets
// a second look once such refunds are through.
type rechecks struct {
	mu      sync.Mutex
	waiting map[subject]time.Time
}

func (r *rechecks) add(c engine.Charge) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[subject]time.Time{}
	}
	if len(r.waiting) < maxRechecks {
		r.waiting[subject{c.Counter, c.Key}] = time.Now().Add(syncEvery)
	}
}

func (r *rechecks) due() (looks []*call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for of, at := range r.waiting {
		if at.Before(now) {
			c := of.counter.Charge(of.key)
			c.LookOnly = true
			looks = append(looks, &call{charges: []engine.Charge{c}})
			delete(r.waiting, of)
		}
	}
	return looks
}

func (s *session) recheck() {
	looks := s.rechecks.due()
	if len(looks) == 0 {
		return
	}
	s.take(looks)
	for _, q := range looks {
		if c := q.charges[0]; c.Wait == 0 {
			c.Counter.With(c.Counter.Hash(c.Key), 0, func(r table.Ref) { c.Counter.ClearNote(r, counter.RefusedByFleet) })
		}
	}
}
