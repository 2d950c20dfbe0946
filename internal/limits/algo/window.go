package algo

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.SlidingWindow] = func(rule *config.Rule) Algorithm {
		return &window{length: rule.Rate.Window, ms: ceilDiv(int64(rule.Rate.Window), millisecond), buckets: int64(rule.Buckets)}
	}
}

// window is a sliding window made of 2 to 120 sub-window counters. The oldest
// one counts in full while any of it is inside the window, so a limit is never
// exceeded, and quota returns up to one sub-window late.
//
// Time is the number of the newest sub-window that was used. A light key keeps
// up to three counts in Data, each older one with its age in sub-windows:
//
//	| 0 | count 5 | age 7 | count 5 | age 7 | newest count 7 |
//
// or, if its requests are scattered over more sub-windows, | 1 | unary counts 31 |.
// Any other has a ring.
type window struct {
	length      time.Duration
	ms, buckets int64
	// skew is added to the table's time, to line sub-windows up with the fleet's.
	// The methods that take a State or a Cell get the sum.
	skew atomic.Int64
}

func (w *window) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d in any %v, counted in %d sub-windows", rule.Rate.Count, config.Duration(w.length), w.buckets)
}

func (w *window) BlockBytes(count int) int {
	if count <= max(fewCounts, scatteredBits-int(w.buckets)) {
		return 0
	}
	return w.ringBytes(count)
}

func (w *window) ringBytes(count int) int { return int(w.buckets+2) * widthFor(count) }

func (w *window) now(r table.Ref) int64 { return r.Now() + w.skew.Load() }

// epoch returns the number of the sub-window that holds now.
func (w *window) epoch(now int64) int64 {
	return int64(uint64(now/millisecond*w.buckets) / uint64(w.ms))
}

// start returns the first instant of a sub-window.
func (w *window) start(epoch int64) int64 { return ceilDiv(epoch*w.ms, w.buckets) * millisecond }

// locate returns the state's newest sub-window, and the greatest age that still counts.
func (w *window) locate(s table.State, now int64) (newest int64, oldest int) {
	epoch := w.epoch(now)
	idle := int64(int32(uint32(epoch) - s.Time))
	return epoch - idle, int(w.buckets - max(idle, 0))
}

func (w *window) used(s table.State, oldest int) int {
	switch {
	case s.Block != nil:
		return w.ring(s.Block).sum(oldest, int(w.buckets))
	case s.Data >= scatteredFlag:
		return scattered(s.Data).live(oldest).sum()
	}
	return few(s.Data).sum(oldest)
}

func (w *window) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	s := r.State()
	if s.Data == 0 && s.Block == nil { // as for most keys of a count_status rule
		return 0
	}
	return w.wait(s, w.now(r), l.Count-c.N)
}

// wait returns the time until the count is down to most.
func (w *window) wait(s table.State, now int64, most int) time.Duration {
	newest, age := w.locate(s, now)
	excess := w.used(s, age) - most - 1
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
	return time.Duration(w.start(newest-int64(age)+w.buckets+1) - now)
}

func (w *window) Add(r table.Ref, _ *Limit, c Cost) {
	var cell table.Cell
	r.Find(&cell)
	w.addAt(&cell, w.now(r), c.N)
}

func (w *window) addAt(c *table.Cell, now int64, n int) {
	newest, oldest := w.locate(c.State, now)
	used := w.used(c.State, oldest)
	w.add(c, now, newest, oldest, used, int(min(int64(n), math.MaxInt32-int64(used))))
}

func (w *window) add(c *table.Cell, now, newest int64, oldest, used, n int) {
	shift := int(w.buckets) - oldest
	if used == 0 {
		c.State, newest, shift = table.State{}, w.epoch(now), 0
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

func (w *window) Take(r table.Ref, l *Limit) time.Duration {
	var c table.Cell
	r.Find(&c)
	now := w.now(r)
	newest, oldest := w.locate(c.State, now)
	used := w.used(c.State, oldest)
	if used >= l.Count {
		return w.wait(c.State, now, l.Count-1)
	}
	w.add(&c, now, newest, oldest, used, 1)
	return 0
}

func (w *window) Free(r table.Ref, l *Limit) (n int, until int64) {
	return l.Count - w.Retention(r.State(), r.Now(), l).Used, w.MarkEnd(r.Now())
}

func (w *window) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(w, r, l, w.Retention(r.State(), r.Now(), l).Used)
}

func (w *window) Retention(s table.State, at int64, _ *Limit) table.Retention {
	skew := w.skew.Load()
	newest, oldest := w.locate(s, at+skew)
	return table.Retention{Expires: w.start(newest+w.buckets+1) - skew, Seen: w.start(newest + 1), Used: w.used(s, oldest)}
}

func (w *window) Script(int64) (file string, a, b int64) { return "window.lua", w.ms, w.buckets }

// Align makes counts older or younger by at most half a sub-window.
func (w *window) Align(offset time.Duration) {
	// Whole windows are left out, to keep the numbers small enough to be exact.
	part := offset % w.length
	w.skew.Store(int64(part) - int64(float64(w.lead(part))*w.step()))
}

// step returns the nanoseconds in a sub-window.
func (w *window) step() float64 { return float64(w.start(w.buckets)) / float64(w.buckets) }

// lead returns by how much the fleet's numbers for sub-windows exceed this node's.
func (w *window) lead(offset time.Duration) int64 {
	return int64(math.Round(float64(int64(offset)-w.skew.Load()) / w.step()))
}

// MarkAt returns the fleet's number for a sub-window.
func (w *window) MarkAt(now int64, offset time.Duration) int64 {
	return w.epoch(now+w.skew.Load()) + w.lead(offset)
}

func (w *window) MarkEnd(now int64) int64 {
	skew := w.skew.Load()
	return w.start(w.epoch(now+skew)+1) - skew
}

func (w *window) Merge(r table.Ref, _ *Limit, v View, offset time.Duration) {
	now, lead, fleet := w.now(r), w.lead(offset), v.marks()
	for i := range fleet {
		fleet[i].At = w.start(min(fleet[i].At-lead, w.epoch(now)))
	}
	var c table.Cell
	r.Find(&c)
	var local []Mark
	newest, oldest := w.locate(c.State, now)
	w.eachCount(c.State, func(age, n int) {
		if age <= oldest {
			local = append(local, Mark{w.start(newest - int64(age)), n})
		}
	})
	slices.Reverse(local)
	raise(&c, local, fleet, func(m Mark) { w.addAt(&c, m.At, m.N) })
}
