package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// QuotaParts is the number of parts in which Quotas.Each visits the counts.
const QuotaParts = table.Shards

func (e *Engine) quotaChanged(c *Counter, k key.Key, cleared bool) {
	if e.options.OnQuota != nil {
		e.options.OnQuota(c, k, cleared)
	}
}

// Quotas is the counters of the `quota` rules that are loaded.
type Quotas struct {
	engine *Engine
	ByID   map[string]*Counter
	owners map[*counter.Counter]*Counter
}

// Quotas returns those of the moment.
func (e *Engine) Quotas() Quotas {
	q := Quotas{e, map[string]*Counter{}, map[*counter.Counter]*Counter{}}
	e.counters.Each(func(id string, c *Counter) {
		if c.Periodic != nil {
			q.ByID[id], q.owners[c.Counter] = c, c
		}
	})
	return q
}

// Each visits, with a lock held, one of the QuotaParts of their counts.
func (q Quotas) Each(part int, visit func(*Counter, algo.PeriodCount)) {
	if len(q.owners) == 0 {
		return
	}
	q.engine.store.EachPeriodCount(part, q.engine.now(), func(c *counter.Counter, count algo.PeriodCount) {
		if owner := q.owners[c]; owner != nil {
			visit(owner, count)
		}
	})
}

// FollowFleetClock tells the counters how far the fleet's clock is ahead of Now. From then
// on, until the fleet is detached, the calendar goes by that clock and not by the system's.
func (e *Engine) FollowFleetClock(offset time.Duration) {
	e.fleetOffset.Store(&offset)
	e.alignCounters()
}

func (e *Engine) calendarOffset() time.Duration {
	if offset := e.fleetOffset.Load(); offset != nil {
		return *offset
	}
	return e.WallOffset()
}

func (e *Engine) alignCounters() {
	offset, now, inFleet := e.calendarOffset(), e.now(), e.fleetOffset.Load() != nil
	e.counters.Each(func(_ string, c *Counter) {
		if inFleet || c.Periodic != nil {
			c.Align(offset, now)
		}
	})
}
