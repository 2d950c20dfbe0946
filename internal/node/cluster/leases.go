package cluster

import (
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
)

const (
	leaseTerm = int64(algo.LeaseTerm)
	// renewEvery lets a lease outlast a failed renewal.
	renewEvery = leaseTerm / 3
	sweepEvery = int64(time.Second)
	// maxLeases is more requests than a node serves at once. Any others last one term in Redis.
	maxLeases = 1 << 18
)

// leases keeps the ends of leases in Redis in step with the engine's. None has more
// than a term left there, so those of a node that is killed end by themselves. A
// change can be sent twice, so unlike counts they outlast a session.
type leases struct {
	mu    sync.Mutex
	held  map[leaseName]lease
	due   map[leaseName]struct{}
	swept int64
	// reportsShared is when shareReports last ran. Only the goroutine of the sessions uses it.
	reportsShared time.Time
}

type leaseName struct {
	subject
	id uint64
}

// A lease has its times on the engine's clock.
type lease struct {
	cost int
	// until is the engine's end for it, and stored that in Redis, or 0 if it was never sent.
	until, stored int64
}

func (l lease) wanted(now int64) int64 { return min(l.until, now+leaseTerm) }

func (l lease) outOfStep(now int64) bool {
	wanted := l.wanted(now)
	return l.stored > max(wanted, now)+sweepEvery || l.until == 0 || wanted > now && l.stored <= wanted-renewEvery
}

// Renew implements engine.Fleet.
func (c *Cluster) Renew(change engine.Lease) {
	ls, name, now := &c.leases, leaseName{subject{change.Counter, change.Key}, change.ID}, c.engine.Now().UnixNano()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, known := ls.held[name]
	switch {
	case !known && len(ls.held) >= maxLeases:
		return
	case known && change.Until == 0 && l.stored == 0:
		ls.forget(name)
		return
	case change.Taken, !known && change.Until == 0: // the latter is another node's
		l.stored = now + leaseTerm
	}
	if ls.held == nil {
		ls.held, ls.due = map[leaseName]lease{}, map[leaseName]struct{}{}
	}
	l.cost, l.until = change.Cost, change.Until
	if ls.held[name] = l; l.outOfStep(now) {
		ls.due[name] = struct{}{}
	}
	if change.Until == 0 {
		c.wakeUp()
	}
}

func (ls *leases) forget(name leaseName) {
	delete(ls.held, name)
	delete(ls.due, name)
}

// A renewal is a lease on its way to Redis.
type renewal struct {
	leaseName
	lease
}

// collect returns a round's work, and whether that leaves any.
func (ls *leases) collect(now int64) (round []renewal, backlog bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if now-ls.swept >= sweepEvery {
		ls.swept = now
		for name, l := range ls.held {
			if max(l.until, l.stored) <= now {
				ls.forget(name)
			} else if l.outOfStep(now) {
				ls.due[name] = struct{}{}
			}
		}
	}
	for name := range ls.due {
		if len(round) == roundKeys {
			return round, true
		}
		l := ls.held[name]
		round = append(round, renewal{name, l})
		if delete(ls.due, name); l.until != 0 {
			l.stored = l.wanted(now)
			ls.held[name] = l
		}
	}
	return round, false
}

// conclude notes whether Redis has taken in a renewal.
func (ls *leases) conclude(r renewal, written bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch l, known := ls.held[r.leaseName]; {
	case known && !written:
		ls.due[r.leaseName] = struct{}{}
	case known && r.until == 0 && l.until == 0:
		ls.forget(r.leaseName)
	}
}

// renewLeases sends the changes that are due, and reports whether there are more.
func (s *session) renewLeases() (backlog bool) {
	s.shareReports()
	now := s.engine.Now().UnixNano()
	round, backlog := s.leases.collect(now)
	if len(round) == 0 {
		return false
	}
	p := newPlan[renewal](s)
	for _, r := range round {
		p.split()
		b, index := p.batchOf(r.subject)
		// A lease that is only cut short may have been ended through another node meanwhile.
		left, revive := time.Duration(r.wanted(now)-now), r.wanted(now) >= r.stored
		b.row, b.items = pack(b.row, index, int64(r.id), int64(r.cost), left.Microseconds(), bit(revive)), append(b.items, r)
	}
	p.execute(s.scripts.renew, s.options.ConnWriteTimeout)
	for _, b := range p.batches {
		written := len(b.reply) == len(b.items)
		for _, r := range b.items {
			if s.leases.conclude(r, written); r.until == 0 {
				s.engine.LeaseEnded(r.counter, r.key)
			}
		}
		backlog = backlog && written
	}
	return backlog
}
