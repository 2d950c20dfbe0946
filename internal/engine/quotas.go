package engine

import (
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// QuotaParts is the number of parts in which EachQuotaCount visits the counts.
const QuotaParts = table.Shards

func (e *Engine) quotaChanged(c *Counter, k key.Key, cleared bool) {
	if e.options.OnQuota != nil {
		e.options.OnQuota(c, k, cleared)
	}
}

// QuotaCounters returns the counters of the `quota` rules that are loaded, by their IDs.
func (e *Engine) QuotaCounters() map[string]*Counter {
	quotas := map[string]*Counter{}
	e.counters.Each(func(id string, c *Counter) {
		if c.Periodic != nil {
			quotas[id] = c
		}
	})
	return quotas
}

// EachQuotaCount visits, with a lock held, one part of the counts of QuotaCounters.
func (e *Engine) EachQuotaCount(part int, visit func(id string, count algo.PeriodCount)) {
	ids := map[*counter.Counter]string{}
	for id, c := range e.QuotaCounters() {
		ids[c.Counter] = id
	}
	if len(ids) == 0 {
		return
	}
	e.store.EachPeriodCount(part, e.now(), func(c *counter.Counter, count algo.PeriodCount) {
		if id, loaded := ids[c]; loaded {
			visit(id, count)
		}
	})
}

// alignQuotas puts the calendar on the wall clock. A fleet puts it back on Redis's at its next poll.
func (e *Engine) alignQuotas() {
	for _, c := range e.QuotaCounters() {
		c.Periodic.Align(e.WallOffset())
	}
}
