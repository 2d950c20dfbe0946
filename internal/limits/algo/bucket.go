package algo

import (
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.TokenBucket] = func(rule *config.Rule) Algorithm { return &tokenBucket{newBucket(rule.Rate.Window)} }
}

// tokenBucket admits a request while it holds a token for each unit of its cost.
type tokenBucket struct{ bucket }

func (*tokenBucket) Describe(rule *config.Rule) string {
	return fmt.Sprintf("%d at once, refilled at %d every %v", rule.Burst, rule.Rate.Count, config.Duration(rule.Rate.Window))
}

func (b *tokenBucket) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	return b.wait(b.debt(r.State(), r.Now(), l), r.Now(), l, l.Capacity-c.N)
}

func (b *tokenBucket) Add(r table.Ref, l *Limit, c Cost) { b.add(r, l, c.N, l.Capacity) }

func (b *tokenBucket) Take(r table.Ref, l *Limit) time.Duration {
	var c table.Cell
	r.Find(&c)
	debt := b.debt(c.State, r.Now(), l)
	if debt+b.token > int64(l.Capacity)*b.token {
		return b.wait(debt, r.Now(), l, l.Capacity-1)
	}
	b.setDebt(&c, r.Now(), debt+b.token)
	return 0
}

func (b *tokenBucket) Free(r table.Ref, l *Limit) (n int, until int64) {
	return l.Capacity - b.missing(r.State(), r.Now(), l), (b.ticks(r.Now()) + 1) * b.tick()
}

func (b *tokenBucket) Script(int64) (file string, token, tick int64) {
	return "bucket.lua", b.token, b.tick() / microsecond
}

// A debt has no times in it, so all counts share one mark.

func (*tokenBucket) Align(time.Duration)               {}
func (*tokenBucket) MarkAt(int64, time.Duration) int64 { return 0 }
func (*tokenBucket) MarkEnd(int64) int64               { return math.MaxInt64 }

// Merge reads a Dump of whole tokens, and units of one more.
func (b *tokenBucket) Merge(r table.Ref, l *Limit, v View, _ time.Duration) {
	const mostTokens = 3e9 // keeps a debt from overflowing
	var c table.Cell
	r.Find(&c)
	if debt := min(v.Dump[0]+int64(Total(v.Unsent)), mostTokens)*b.token + v.Dump[1]; debt > b.debt(c.State, r.Now(), l) {
		b.setDebt(&c, r.Now(), debt)
	}
}

// bucket keeps the missing tokens as a debt. A token is as many units as the
// window has ticks, and every tick repays as many as the rate's count, so no
// division is needed and nothing drifts.
//
// Time is the tick of the last change and Data the debt then. A debt of 31 bits
// or more could outlive the wrap of Time, so it moves to a block of two words.
type bucket struct {
	token  int64
	coarse bool
}

const (
	// fineTick lets a bucket refill evenly at up to 100,000 requests a second.
	fineTick = 10 * microsecond
	// Windows beyond fineWindow tick in milliseconds, so that a light key's debt stays in Data.
	fineWindow = 10 * time.Minute
	// deepBytes is the size of the block of a key that is deep in debt.
	deepBytes = 16
	// foreseeable caps waits at a century, short of overflow.
	foreseeable = int64(100 * 365 * 24 * time.Hour)
)

func newBucket(window time.Duration) bucket {
	b := bucket{coarse: window > fineWindow}
	b.token = ceilDiv(int64(window), b.tick())
	return b
}

func (b bucket) tick() int64 {
	if b.coarse {
		return millisecond
	}
	return fineTick
}

// ticks divides by constants, which is several times as fast as by tick.
func (b bucket) ticks(now int64) int64 {
	if b.coarse {
		return now / millisecond
	}
	return now / fineTick
}

// last returns the tick of the last change and the debt then.
func (b bucket) last(s table.State, tick int64) (then, debt int64) {
	if s.Block != nil {
		return int64(le.Uint64(s.Block)), int64(le.Uint64(s.Block[8:]))
	}
	return tick - int64(uint32(tick)-s.Time), int64(s.Data)
}

func (b bucket) debt(s table.State, now int64, l *Limit) int64 {
	tick := b.ticks(now)
	then, debt := b.last(s, tick)
	overflow, repaid := bits.Mul64(uint64(tick-then), uint64(l.Count))
	if overflow != 0 || repaid >= uint64(debt) {
		return 0
	}
	return debt - int64(repaid)
}

// missing returns the debt in tokens, a part of one counting as one.
func (b bucket) missing(s table.State, now int64, l *Limit) int {
	return int(ceilDiv(b.debt(s, now, l), b.token))
}

// repaid returns when a debt at the given tick is gone.
func (b bucket) repaid(tick, debt int64, l *Limit) int64 {
	ticks := int64((uint64(debt) + uint64(l.Count) - 1) / uint64(l.Count))
	return (tick + min(ticks, b.ticks(foreseeable))) * b.tick()
}

// wait returns the time until a debt is down to the given tokens.
func (b bucket) wait(debt, now int64, l *Limit, tokens int) time.Duration {
	over := debt - int64(tokens)*b.token
	if over <= 0 {
		return 0
	}
	return time.Duration(b.repaid(b.ticks(now), over, l) - now)
}

// add takes n tokens, or returns them if n is negative. It leaves at most `most` missing.
func (b bucket) add(r table.Ref, l *Limit, n, most int) {
	var c table.Cell
	r.Find(&c)
	b.setDebt(&c, r.Now(), min(b.debt(c.State, r.Now(), l)+int64(n)*b.token, int64(most)*b.token))
}

func (b bucket) setDebt(c *table.Cell, now, debt int64) {
	tick := b.ticks(now)
	if debt <= math.MaxInt32 {
		c.Set(uint32(tick), uint32(max(debt, 0)))
		return
	}
	if c.Block == nil {
		c.Spill(0, deepBytes)
	}
	le.PutUint64(c.Block, uint64(tick))
	le.PutUint64(c.Block[8:], uint64(debt))
}

func (b bucket) Usage(r table.Ref, l *Limit) (used int, reset time.Duration) {
	s := r.State()
	if used = min(b.missing(s, r.Now(), l), l.Capacity); used == 0 {
		return 0, 0
	}
	return used, b.wait(b.debt(s, r.Now(), l), r.Now(), l, used-1)
}

func (b bucket) BlockBytes(tokens int) int {
	if int64(tokens)*b.token <= math.MaxInt32 {
		return 0
	}
	return deepBytes
}

func (b bucket) Retention(s table.State, at int64, l *Limit) table.Retention {
	then, debt := b.last(s, b.ticks(at))
	return table.Retention{Expires: b.repaid(then, debt, l), Seen: then * b.tick(), Used: b.missing(s, at, l)}
}
