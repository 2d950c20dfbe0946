package counter

import (
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Changed must follow each rise of a key's count, so that a Periodic one can be saved.
func (c *Counter) Changed(r table.Ref, k key.Key) {
	if c.Periodic != nil {
		c.label(r, k)
	}
}

func (c *Counter) label(r table.Ref, k key.Key) {
	c.Periodic.Label(r, k)
	c.onChange(k, false)
}

// PeriodCount returns a key's count in a Periodic counter, or the zero value.
func (c *Counter) PeriodCount(k key.Key, now int64) (count algo.PeriodCount) {
	c.With(c.Hash(k), now, func(r table.Ref) { count = c.Periodic.Read(r.State(), r.Now()) })
	return count
}

// Restore takes in a count that was saved. A count of 0 clears the key, and no other lowers it.
func (c *Counter) Restore(count algo.PeriodCount, now int64) {
	c.With(c.Hash(count.Key), now, func(r table.Ref) {
		if count.Used == 0 {
			r.Clear()
		}
		c.Periodic.Raise(r, count)
		c.Periodic.Label(r, count.Key)
	})
}

// EachPeriodCount visits those in one of the table's shards, with that shard locked.
func (s *Store) EachPeriodCount(shard int, now int64, visit func(*Counter, algo.PeriodCount)) {
	s.Each(shard, func(kind table.Kind, state table.State) {
		if c, ok := kind.(*Counter); ok && c.Periodic != nil {
			if count := c.Periodic.Read(state, now); count.Used > 0 {
				visit(c, count)
			}
		}
	})
}
