package algo

import (
	"math"
	"math/bits"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Bucket is a token bucket or a leaky one, kept as a debt. A request costs as
// many units as the window has ticks, and every tick repays as many as the
// rate's count, so no division is needed and nothing drifts.
//
// Time is the tick of the last change and Data the debt then. A debt of 31 bits
// or more could outlive the wrap of Time, so it moves to a block of two words.
type Bucket struct {
	cost   int64
	coarse bool
}

const (
	// fineTick lets a bucket refill evenly at up to 100,000 requests a second.
	fineTick = 10 * int64(time.Microsecond)
	// Windows beyond fineWindow tick in milliseconds, so that a light key's debt stays in Data.
	fineWindow = 10 * time.Minute
	// deepBytes is the size of the block of a key that is deep in debt.
	deepBytes = 16
	// foreseeable caps waits at a century, short of overflow.
	foreseeable = int64(100 * 365 * 24 * time.Hour)
)

// NewBucket returns a bucket whose rates are per window.
func NewBucket(window time.Duration) Bucket {
	b := Bucket{coarse: window > fineWindow}
	b.cost = ceilDiv(int64(window), b.Tick())
	return b
}

// Tick returns the nanoseconds in a tick.
func (b Bucket) Tick() int64 {
	if b.coarse {
		return millisecond
	}
	return fineTick
}

// TickEnd returns when the tick that holds now ends.
func (b Bucket) TickEnd(now int64) int64 { return (b.ticks(now) + 1) * b.Tick() }

// Cost returns the debt that one request adds.
func (b Bucket) Cost() int64 { return b.cost }

func (b Bucket) ticks(now int64) int64 {
	if b.coarse {
		return now / millisecond
	}
	return now / fineTick
}

// last returns the tick of the last change and the debt then.
func (b Bucket) last(s table.State, tick int64) (then, debt int64) {
	if s.Block != nil {
		return int64(le.Uint64(s.Block)), int64(le.Uint64(s.Block[8:]))
	}
	return tick - int64(uint32(tick)-s.Time), int64(s.Data)
}

// Debt returns what is owed now, at a rate of count per window.
func (b Bucket) Debt(s table.State, now int64, count int) int64 {
	tick := b.ticks(now)
	then, debt := b.last(s, tick)
	overflow, repaid := bits.Mul64(uint64(tick-then), uint64(count))
	if overflow != 0 || repaid >= uint64(debt) {
		return 0
	}
	return debt - int64(repaid)
}

// Used returns how many tokens are missing, a part of one counting as one.
func (b Bucket) Used(s table.State, now int64, count int) int {
	return int(ceilDiv(b.Debt(s, now, count), b.cost))
}

// repaid returns when a debt at the given tick is gone.
func (b Bucket) repaid(tick, debt int64, count int) int64 {
	ticks := int64((uint64(debt) + uint64(count) - 1) / uint64(count))
	return (tick + min(ticks, b.ticks(foreseeable))) * b.Tick()
}

// Wait returns the time until a bucket of burst tokens holds one. With a burst
// of 1 that is a request's wait in a leaky bucket.
func (b Bucket) Wait(s table.State, now int64, count, burst int) time.Duration {
	return b.wait(b.Debt(s, now, count), now, count, burst)
}

// Take is Wait and, if that is 0, an Add of one.
func (b Bucket) Take(c *table.Cell, now int64, count, burst int) time.Duration {
	debt := b.Debt(c.State, now, count)
	if debt+b.cost > int64(burst)*b.cost {
		return b.wait(debt, now, count, burst)
	}
	b.SetDebt(c, now, debt+b.cost)
	return 0
}

func (b Bucket) wait(debt, now int64, count, burst int) time.Duration {
	over := debt - int64(burst-1)*b.cost
	if over <= 0 {
		return 0
	}
	return time.Duration(b.repaid(b.ticks(now), over, count) - now)
}

// Add takes n tokens, or returns them if n is negative. It leaves at most burst missing.
func (b Bucket) Add(c *table.Cell, now int64, n, count, burst int) {
	b.SetDebt(c, now, min(b.Debt(c.State, now, count)+int64(n)*b.cost, int64(burst)*b.cost))
}

// SetDebt overwrites what is owed.
func (b Bucket) SetDebt(c *table.Cell, now, debt int64) {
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

// BlockBytes returns the size of the block of a key with the given tokens missing.
func (b Bucket) BlockBytes(tokens int) int {
	if int64(tokens)*b.cost <= math.MaxInt32 {
		return 0
	}
	return deepBytes
}

// Standing returns all but the Limit of a key's standing.
func (b Bucket) Standing(s table.State, at int64, count int) table.Standing {
	then, debt := b.last(s, b.ticks(at))
	return table.Standing{Expires: b.repaid(then, debt, count), Seen: then * b.Tick(), Used: b.Used(s, at, count)}
}
