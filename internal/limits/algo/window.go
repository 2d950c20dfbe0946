package algo

import (
	"math"
	"math/bits"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Window is a sliding window made of sub-window counters. The oldest one counts
// in full while any of it is inside the window, so a limit is never exceeded,
// and quota returns up to one sub-window late.
//
// Time is the number of the newest sub-window that was used. A light key keeps
// up to three counts in Data, each older one with its age in sub-windows:
//
//	| 0 | count 5 | age 7 | count 5 | age 7 | newest count 7 |
//
// or, if its requests are scattered over more sub-windows, | 1 | unary counts 31 |.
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
	if count <= max(fewCounts, scatteredBits-int(w.buckets)) {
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
	switch {
	case s.Block != nil:
		return w.ring(s.Block).sum(oldest, int(w.buckets))
	case s.Data >= scatteredFlag:
		return scattered(s.Data).live(oldest).sum()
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
	switch {
	case s.Block != nil:
		age = w.ring(s.Block).frees(age, excess)
	case s.Data >= scatteredFlag:
		age = scattered(s.Data).live(age).frees(excess)
	default:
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
		if data, ok := addInline(c.Data, shift, oldest, n); ok {
			c.Set(epoch, data)
			return
		}
	}
	if len(c.Block) < w.ringBytes(used+n) {
		w.widen(c, used+n)
	}
	w.ring(c.Block).add(shift, used, n)
	c.SetTime(epoch)
}

// addInline adds to the counts in Data, if either form can hold the result.
func addInline(data uint32, shift, oldest, n int) (uint32, bool) {
	var s scattered
	fits := true
	if data >= scatteredFlag {
		s = scattered(data).live(oldest)
	} else if f, ok := few(data).add(shift, oldest, n); ok {
		return uint32(f), true
	} else {
		s, fits = few(data).scatter(oldest)
	}
	s, ok := s.add(shift, n)
	return uint32(s | scatteredFlag), fits && ok
}

// eachCount visits the sub-windows that have a count, newest first.
func (w Window) eachCount(s table.State, visit func(age, n int)) {
	switch {
	case s.Block != nil:
		for age := range int(w.buckets) + 1 {
			if n := w.ring(s.Block).get(age); n > 0 {
				visit(age, n)
			}
		}
	case s.Data >= scatteredFlag:
		for age, rest := 0, s.Data&^scatteredFlag; rest != 0; age++ {
			n := bits.TrailingZeros32(^rest)
			if rest >>= n + 1; n > 0 {
				visit(age, n)
			}
		}
	default:
		for i := range fewCounts {
			if age, n := few(s.Data).at(i); n > 0 {
				visit(age, n)
			}
		}
	}
}

// widen moves the counts to a ring whose counters can hold count.
func (w Window) widen(c *table.Cell, count int) {
	old := c.State
	c.Spill(old.Time, w.ringBytes(count))
	w.eachCount(old, w.ring(c.Block).set)
}

// Standing returns all but the Limit of a key's standing.
func (w Window) Standing(s table.State, at int64) table.Standing {
	newest, oldest := w.locate(s, at)
	return table.Standing{Expires: w.Start(newest + w.buckets + 1), Seen: w.Start(newest + 1), Used: w.used(s, oldest)}
}
