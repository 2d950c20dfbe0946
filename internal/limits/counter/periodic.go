package counter

import (
	"math"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// leastStep tells a jump of the clock from its drift.
const leastStep = 2 * time.Second

// longestExcursion is how long after a jump another can be its undoing.
const longestExcursion = 24 * time.Hour

// alignment is where a Periodic counter's calendar stands.
type alignment struct {
	mu      sync.Mutex
	started bool
	offset  time.Duration
	// left is the period that a jump at leftAt went out of, into one that had no counts.
	left   uint32
	leftAt int64
}

// Align tells the algorithm how far the calendar's or the fleet's clock is ahead. When a clock
// that had jumped comes back, what was counted meanwhile moves to the true period.
func (c *Counter) Align(offset time.Duration, now int64) {
	if c.Periodic == nil {
		if c.Shared != nil {
			c.Shared.Align(offset)
		}
		return
	}
	a := &c.alignment
	a.mu.Lock()
	defer a.mu.Unlock()
	jumped := a.started && (offset-a.offset).Abs() >= leastStep
	if jumped || !a.started {
		c.Periodic.Step(now)
	}
	from := c.Periodic.End(now)
	c.Periodic.Align(offset)
	switch to := c.Periodic.End(now); {
	case !jumped || to == from:
	case to == a.left && now-a.leftAt < int64(longestExcursion):
		c.move(from, to, now)
		a.left = 0
	case c.hasCounts(to, now):
		a.left = 0
	default:
		a.left, a.leftAt = from, now
	}
	a.started, a.offset = true, offset
}

func (c *Counter) hasCounts(end uint32, now int64) (found bool) {
	for shard := 0; shard < table.Shards && !found; shard++ {
		c.store.EachPeriodCount(shard, now, func(of *Counter, count algo.PeriodCount) { found = found || of == c && count.End == end })
	}
	return found
}

// move moves only this node's own counts, since the others of a fleet move theirs.
func (c *Counter) move(from, to uint32, now int64) {
	for shard := range table.Shards {
		var strays []algo.PeriodCount
		c.store.EachPeriodCount(shard, now, func(of *Counter, count algo.PeriodCount) {
			if of == c && count.End == from {
				strays = append(strays, count)
			}
		})
		for _, stray := range strays {
			c.With(c.Hash(stray.Key), now, func(r table.Ref) {
				count, _ := c.Periodic.Load(r, to)
				count.Key, count.Used, count.Own = stray.Key, min(count.Used+stray.Own, math.MaxInt32), min(count.Own+stray.Own, math.MaxInt32)
				c.Periodic.Clear(r, from)
				c.Periodic.Store(r, count)
				c.onChange(stray.Key, false)
			})
		}
	}
}

// Changed must follow each rise of a key's count, so that a Periodic one can be saved.
func (c *Counter) Changed(r table.Ref, k key.Key) {
	if c.Periodic != nil {
		c.label(r, k)
		c.onChange(k, false)
	}
}

// label stores the key with its present count, which it starts if there is none.
func (c *Counter) label(r table.Ref, k key.Key) algo.PeriodCount {
	count, found := c.Periodic.Load(r, c.Periodic.End(r.Now()))
	if !found || count.Key != k {
		count.Key = k
		c.Periodic.Store(r, count)
	}
	return count
}

// PeriodCount returns a key's present count in a Periodic counter.
func (c *Counter) PeriodCount(k key.Key, now int64) (count algo.PeriodCount) {
	c.With(c.Hash(k), now, func(r table.Ref) { count, _ = c.Periodic.Load(r, c.Periodic.End(r.Now())) })
	return count
}

// Open is PeriodCount for a call to the fleet. It starts a count if there is none, so that its ID stays.
func (c *Counter) Open(k key.Key, now int64) (count algo.PeriodCount) {
	c.With(c.Hash(k), now, func(r table.Ref) { count = c.label(r, k) })
	return count
}

// Restore takes in a count that was saved. A count of 0 clears the key, and no other lowers it.
// The count keeps its ID only if the fleet lacks some of it, since a folder of state may have been copied.
func (c *Counter) Restore(saved algo.PeriodCount, now int64) {
	c.With(c.Hash(saved.Key), now, func(r table.Ref) {
		switch count, _ := c.Periodic.Load(r, saved.End); {
		case saved.Used == 0:
			c.Periodic.Clear(r, saved.End)
		case saved.Used < count.Used:
		case saved.Own > saved.Acked:
			c.Periodic.Store(r, saved)
		default:
			c.Periodic.Clear(r, saved.End)
			count, _ = c.Periodic.Load(r, saved.End)
			c.Periodic.Store(r, algo.PeriodCount{Key: saved.Key, End: saved.End, Used: saved.Used, ID: count.ID})
		}
	})
}

// EachPeriodCount visits those in one of the table's shards, of any period, with that shard locked.
func (s *Store) EachPeriodCount(shard int, now int64, visit func(*Counter, algo.PeriodCount)) {
	s.Each(shard, func(kind table.Kind, state table.State) {
		if c, ok := kind.(*Counter); ok && c.Periodic != nil {
			if count := c.Periodic.Read(state); count.Used > 0 && c.Assess(state, now).Expires > now {
				visit(c, count)
			}
		}
	})
}
