package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// This is what a Fleet may do with a Counter. A fleet has a clock of its own,
// which is `offset` ahead of the engine's.

func shareable(a config.Algorithm) bool {
	return a == config.SlidingWindow || a == config.SlidingLog || a == config.TokenBucket
}

// Shared reports whether a fleet shares the counter. Others stay per node.
func (c *Counter) Shared() bool {
	return c.method == byWindow || c.method == byTokens || c.method == byLog
}

// ID returns 16 hex digits that name the counter on every node.
func (c *Counter) ID() string { return c.id }

// Rule returns the rule in force, with defaults. It must not be changed.
func (c *Counter) Rule() *config.Rule { return &c.owner.Load().config }

// Charge returns the terms on which the rule in force would count a key now.
func (c *Counter) Charge(k key.Key) Charge {
	r := c.owner.Load()
	l := r.limitNow()
	return Charge{Counter: c, Key: k, Limit: l.count, Burst: l.capacity, Role: r.role(), LookOnly: r.statuses != nil}
}

// Align makes sub-windows start when the fleet's do. Counts age or grow younger
// by at most half a sub-window.
func (e *Engine) Align(offset time.Duration) {
	for _, p := range e.policies("") {
		for _, r := range p.counted() {
			if c := r.counter; c.method == byWindow {
				// Whole windows are left out, to keep the numbers small enough to be exact.
				part := offset % c.Rule().Rate.Window
				c.shift.Store(int64(part) - int64(float64(c.lead(part))*c.step()))
			}
		}
	}
}

// step returns the nanoseconds in a sub-window.
func (c *Counter) step() float64 {
	buckets := int64(c.Rule().Buckets)
	return float64(c.window.Start(buckets)) / float64(buckets)
}

// lead returns by how much the fleet's numbers for sub-windows exceed the counter's.
func (c *Counter) lead(offset time.Duration) int64 {
	return int64(math.Round(float64(int64(offset)-c.shift.Load()) / c.step()))
}

// Mark is a number of requests in the fleet's terms. At is the number of a
// sub-window, a log's time in Unix microseconds, or 0 for a bucket.
type Mark = algo.Mark

// MarkAt returns the At of a count that was made at the engine's time now.
func (c *Counter) MarkAt(now int64, offset time.Duration) int64 {
	switch c.method {
	case byWindow:
		return c.window.Epoch(now+c.shift.Load()) + c.lead(offset)
	case byLog:
		return (now + int64(offset)) / int64(time.Microsecond)
	}
	return 0
}

// MarkEnd returns the engine's time before which counts may share the mark of one
// made now. It takes no lock.
func (c *Counter) MarkEnd(now int64) int64 {
	switch c.method {
	case byWindow:
		shift := c.shift.Load()
		return c.window.Start(c.window.Epoch(now+shift)+1) - shift
	case byLog:
		return now + logBlur
	}
	return math.MaxInt64
}

// logBlur bounds the marks of a log that counts a flood whatever the limit.
const logBlur = int64(100 * time.Microsecond)

// View is what a fleet knows of one key.
type View struct {
	// Marks are a window's counts, or a log's from Since on, in any order.
	Marks []Mark
	Since int64
	// Tokens and Part are a bucket's debt: whole tokens, and units of one more.
	Tokens, Part int64
}

// mostTokens keeps a debt from overflowing.
const mostTokens = 3e9

// Merge raises a key's count to the fleet's. It never lowers it, so a fleet that
// has lost its counts takes none from a node. It returns what the key has used
// and the time until it may pass, and spoils v.Marks.
func (c *Counter) Merge(k key.Key, v View, offset time.Duration) (used int, wait time.Duration) {
	hash, l := c.hash(k), c.owner.Load().limitNow()
	slices.SortFunc(v.Marks, func(a, b Mark) int { return cmp.Compare(a.At, b.At) })
	s := c.engine.table.Shard(hash)
	now := s.Lock(c.engine.now())
	defer s.Unlock()
	var cell table.Cell
	s.Find(&cell, c.space, hash)
	switch c.method {
	case byWindow:
		c.mergeWindow(&cell, now+c.shift.Load(), v.Marks, c.lead(offset))
	case byLog:
		c.mergeLog(&cell, now, v, int64(offset))
	default:
		if debt := min(v.Tokens, mostTokens)*c.bucket.Cost() + v.Part; debt > c.bucket.Debt(cell.State, now, l.count) {
			c.bucket.SetDebt(&cell, now, debt)
		}
	}
	used, _ = c.usage(&cell, now, l)
	return used, c.wait(cell.State, now, l)
}

func (c *Counter) mergeWindow(cell *table.Cell, now int64, fleet []Mark, lead int64) {
	for i := range fleet {
		fleet[i].At = c.window.Start(min(fleet[i].At-lead, c.window.Epoch(now)))
	}
	local := c.window.Marks(cell.State, now)
	if merged := algo.Greater(local, fleet); !slices.Equal(merged, local) {
		cell.Clear()
		for _, m := range merged {
			c.window.Add(cell, m.At, m.N)
		}
	}
}

func (c *Counter) mergeLog(cell *table.Cell, now int64, v View, offset int64) {
	local := c.log.Marks(cell.State, now)
	var fleet []Mark
	for _, m := range local {
		if (m.At+offset)/int64(time.Microsecond) < v.Since {
			fleet = append(fleet, m)
		}
	}
	for _, m := range v.Marks {
		fleet = append(fleet, Mark{At: min(m.At*int64(time.Microsecond)-offset, now), N: m.N})
	}
	if merged := algo.Greater(local, fleet); !slices.Equal(merged, local) {
		cell.Clear()
		limit := c.Rule().Rate.Count
		for _, m := range merged {
			for range min(m.N, limit) {
				c.log.Add(cell, m.At, limit)
			}
		}
	}
}

// Reprieve drops the remembered refusal of a key, so that the fleet is asked again.
func (c *Counter) Reprieve(k key.Key) {
	hash := c.hash(k)
	s := c.engine.table.Shard(hash)
	s.Lock(c.engine.now())
	defer s.Unlock()
	var cell table.Cell
	c.findNote(s, &cell, refusedByFleet, hash)
	cell.Clear()
}
