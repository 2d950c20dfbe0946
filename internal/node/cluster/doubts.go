package cluster

import (
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

// maxDoubts bounds the refusals that wait for a second look. Any more just stand.
const maxDoubts = 4096

// doubts are refusals on a Cluster that the engine remembers, but that may be
// due to another request's reservation, which has been refunded since. Each gets
// a second look once such refunds are through.
type doubts struct {
	mu      sync.Mutex
	waiting map[subject]time.Time
}

func (d *doubts) add(c engine.Charge) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting == nil {
		d.waiting = map[subject]time.Time{}
	}
	if len(d.waiting) < maxDoubts {
		d.waiting[subject{c.Counter, c.Key}] = time.Now().Add(syncEvery)
	}
}

func (d *doubts) due() (looks []*call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for of, at := range d.waiting {
		if at.Before(now) {
			c := of.counter.Charge(of.key)
			c.LookOnly = true
			looks = append(looks, &call{charges: []engine.Charge{c}})
			delete(d.waiting, of)
		}
	}
	return looks
}

func (s *session) settleDoubts() {
	looks := s.doubts.due()
	if len(looks) == 0 {
		return
	}
	s.take(looks)
	for _, q := range looks {
		if c := q.charges[0]; c.Wait == 0 {
			c.Counter.Reprieve(c.Key)
		}
	}
}
