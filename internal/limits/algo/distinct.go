package algo

import (
	"sort"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Distinct limits the different values in an exact sliding window. It knows a
// value by 32 bits of a seeded hash, so a new one passes for an old one about
// once in 2^32/limit tries.
//
// The block holds | last use 64 | hash 32 | for each value, least recently used
// first, and Time their number.
type Distinct struct {
	window int64
}

const valueBytes = 12

// NewDistinct returns a Distinct over the given window.
func NewDistinct(window time.Duration) Distinct { return Distinct{int64(window)} }

// BlockBytes returns the size of the block of a key that has used count values.
func (Distinct) BlockBytes(count int) int { return count * valueBytes }

func lastUse(values []byte, i int) int64 { return int64(le.Uint64(values[i*valueBytes:])) }

// live returns the part of the block that is inside the window.
func (d Distinct) live(s table.State, now int64) []byte {
	first := sort.Search(int(s.Time), func(i int) bool { return lastUse(s.Block, i) > now-d.window })
	return s.Block[first*valueBytes : s.Time*valueBytes]
}

// find returns the offset of a value, or -1.
func find(values []byte, value uint32) int {
	for at := len(values) - valueBytes; at >= 0; at -= valueBytes {
		if le.Uint32(values[at+8:]) == value {
			return at
		}
	}
	return -1
}

// Used returns the number of values in the window.
func (d Distinct) Used(s table.State, now int64) int { return len(d.live(s, now)) / valueBytes }

// Knows reports whether value is counted already, and so passes at any limit.
func (d Distinct) Knows(s table.State, now int64, value uint32) bool {
	return find(d.live(s, now), value) >= 0
}

// Wait returns the time until a new value may pass.
func (d Distinct) Wait(s table.State, now int64, limit int) time.Duration {
	if int(s.Time) < limit {
		return 0
	}
	return time.Duration(max(lastUse(s.Block, int(s.Time)-limit)+d.window-now, 0))
}

// Add notes a use of value. Only the `limit` most recent values are kept.
func (d Distinct) Add(c *table.Cell, now int64, value uint32, limit int) {
	values := d.live(c.State, now)
	if at := find(values, value); at >= 0 {
		values = append(values[:at], values[at+valueBytes:]...)
	}
	keep := min(len(values)/valueBytes, limit-1)
	values = values[len(values)-keep*valueBytes:]
	if room := len(c.Block) / valueBytes; keep >= room || keep < room/8 {
		c.Spill(0, d.BlockBytes(min(2*keep+1, limit)))
	}
	at := copy(c.Block, values)
	le.PutUint64(c.Block[at:], uint64(now))
	le.PutUint32(c.Block[at+8:], value)
	c.SetTime(uint32(keep + 1))
}

// Standing returns all but the Limit of a key's standing.
func (d Distinct) Standing(s table.State, at int64) table.Standing {
	newest := lastUse(s.Block, int(s.Time)-1)
	return table.Standing{Expires: newest + d.window, Seen: newest, Used: d.Used(s, at)}
}
