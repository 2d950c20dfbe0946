package algo

import (
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/table"
)

// Window is a sliding window made of sub-window counters. The oldest one counts
// in full while any of it is inside the window, so a limit is never exceeded,
// and quota returns up to one sub-window late.
//
// Time is the number of the newest sub-window that was used. A light key keeps
// up to three counts in Data, each older one with its age in sub-windows:
//
//	| count 5 | age 7 | count 5 | age 7 | newest count 8 |
//
// Any other has a ring.
type Window struct {
	ms, buckets int64
}

// NewWindow returns a window of 2 to 120 buckets, each at least a millisecond long.
func NewWindow(length time.Duration, buckets int) Window {
	return Window{ms: ceilDiv(int64(length), millisecond), buckets: int64(buckets)}
}

// Epoch returns the number of the sub-window that holds now.
func (w Window) Epoch(now int64) int64 {
	return int64(uint64(now/millisecond*w.buckets) / uint64(w.ms))
}

// Start returns the first instant of a sub-window.
func (w Window) Start(epoch int64) int64 { return ceilDiv(epoch*w.ms, w.buckets) * millisecond }

// BlockBytes returns the largest block of a key that has used the given count.
func (w Window) BlockBytes(count int) int {
	if count <= fewCounts {
		return 0
	}
	return w.ringBytes(count)
}

func (w Window) ringBytes(count int) int { return int(w.buckets+2) * widthFor(count) }

// locate returns the state's newest sub-window, and the greatest age that still counts.
func (w Window) locate(s table.State, now int64) (newest int64, oldest int) {
	epoch := w.Epoch(now)
	idle := int64(int32(uint32(epoch) - s.Time))
	return epoch - idle, int(w.buckets - max(idle, 0))
}

// Used returns the count in the window.
func (w Window) Used(s table.State, now int64) int {
	_, oldest := w.locate(s, now)
	return w.used(s, oldest)
}

func (w Window) used(s table.State, oldest int) int {
	if s.Block != nil {
		return w.ring(s.Block).sum(oldest, int(w.buckets))
	}
	return few(s.Data).sum(oldest)
}

// Wait returns the time until the count is under limit.
func (w Window) Wait(s table.State, now int64, limit int) time.Duration {
	newest, age := w.locate(s, now)
	excess := w.used(s, age) - limit
	if excess < 0 {
		return 0
	}
	if s.Block != nil {
		age = w.ring(s.Block).frees(age, excess)
	} else {
		age = few(s.Data).frees(age, excess)
	}
	return time.Duration(w.Start(newest-int64(age)+w.buckets+1) - now)
}

// Add counts n requests.
func (w Window) Add(c *table.Cell, now int64, n int) {
	newest, oldest := w.locate(c.State, now)
	used := w.used(c.State, oldest)
	w.add(c, now, newest, oldest, used, int(min(int64(n), math.MaxInt32-int64(used))))
}

// Take is Wait and, if that is 0, an Add of one.
func (w Window) Take(c *table.Cell, now int64, limit int) time.Duration {
	newest, oldest := w.locate(c.State, now)
	used := w.used(c.State, oldest)
	if used >= limit {
		return w.Wait(c.State, now, limit)
	}
	w.add(c, now, newest, oldest, used, 1)
	return 0
}

func (w Window) add(c *table.Cell, now, newest int64, oldest, used, n int) {
	shift := int(w.buckets) - oldest
	if used == 0 {
		c.State, newest, shift = table.State{}, w.Epoch(now), 0
	}
	epoch := uint32(newest + int64(shift))
	if c.Block == nil {
		if f, ok := few(c.Data).add(shift, oldest, n); ok {
			c.Set(epoch, uint32(f))
			return
		}
	}
	if len(c.Block) < w.ringBytes(used+n) {
		w.widen(c, used+n)
	}
	w.ring(c.Block).add(shift, used, n)
	c.SetTime(epoch)
}

// widen moves the counts to a ring whose counters can hold count.
func (w Window) widen(c *table.Cell, count int) {
	old := c.State
	c.Spill(old.Time, w.ringBytes(count))
	to := w.ring(c.Block)
	if old.Block == nil {
		for i := range fewCounts {
			if age, n := few(old.Data).at(i); n > 0 {
				to.set(age, n)
			}
		}
		return
	}
	for age := range int(w.buckets) + 1 {
		to.set(age, w.ring(old.Block).get(age))
	}
}

// Standing returns all but the Limit of a key's standing.
func (w Window) Standing(s table.State, at int64) table.Standing {
	newest, oldest := w.locate(s, at)
	return table.Standing{Expires: w.Start(newest + w.buckets + 1), Seen: w.Start(newest + 1), Used: w.used(s, oldest)}
}
