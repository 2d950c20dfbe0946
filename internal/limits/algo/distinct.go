package algo

import (
	"fmt"
	"hash/maphash"
	"sort"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.Distinct] = func(rule *config.Rule) Algorithm {
		return &distinct{int64(rule.Rate.Window), maphash.MakeSeed()}
	}
}

// distinct limits the different values in an exact sliding window. A value
// counts as one whatever the request's cost. It is known by 32 bits of a hash
// that clients cannot compute, so a new one passes for an old one about once in
// 2^32/limit tries.
//
// The block holds | last use 64 | hash 32 | for each value, least recently used
// first, and Time their number.
type distinct struct {
	window int64
	seed   maphash.Seed
}

const valueBytes = 12

func (d *distinct) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d different values of %s in %v", rule.Rate.Count, rule.Part, config.Duration(d.window))
}

func (*distinct) BlockBytes(count int) int { return count * valueBytes }

func (d *distinct) hash(c Cost) uint32 { return uint32(maphash.Comparable(d.seed, c.Value)) }

func lastUse(values []byte, i int) int64 { return int64(le.Uint64(values[i*valueBytes:])) }

// live returns the part of the block that is inside the window.
func (d *distinct) live(s table.State, now int64) []byte {
	first := sort.Search(int(s.Time), func(i int) bool { return lastUse(s.Block, i) > now-d.window })
	return s.Block[first*valueBytes : s.Time*valueBytes]
}

// find returns the offset of a value's hash, or -1.
func find(values []byte, hash uint32) int {
	for at := len(values) - valueBytes; at >= 0; at -= valueBytes {
		if le.Uint32(values[at+8:]) == hash {
			return at
		}
	}
	return -1
}

// Wait is 0 for a value that is counted already, at any limit.
func (d *distinct) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	values := d.live(r.State(), r.Now())
	excess := len(values)/valueBytes - l.Count
	if excess < 0 || find(values, d.hash(c)) >= 0 {
		return 0
	}
	return time.Duration(lastUse(values, excess) + d.window - r.Now())
}

// Add keeps only as many of the most recent values as the limit.
func (d *distinct) Add(r table.Ref, l *Limit, c Cost) {
	var cell table.Cell
	r.Find(&cell)
	values, hash := d.live(cell.State, r.Now()), d.hash(c)
	if at := find(values, hash); at >= 0 {
		values = append(values[:at], values[at+valueBytes:]...)
	}
	keep := min(len(values)/valueBytes, l.Full-1)
	values = values[len(values)-keep*valueBytes:]
	if room := len(cell.Block) / valueBytes; keep >= room || keep < room/8 {
		cell.Spill(0, d.BlockBytes(min(2*keep+1, l.Full)))
	}
	at := copy(cell.Block, values)
	le.PutUint64(cell.Block[at:], uint64(r.Now()))
	le.PutUint32(cell.Block[at+8:], hash)
	cell.SetTime(uint32(keep + 1))
}

func (d *distinct) Usage(r table.Ref, l *Limit) (used int, reset time.Duration) {
	values := d.live(r.State(), r.Now())
	if used = min(len(values)/valueBytes, l.Count); used == 0 {
		return 0, 0
	}
	return used, time.Duration(lastUse(values, len(values)/valueBytes-used) + d.window - r.Now())
}

func (d *distinct) Retention(s table.State, at int64, _ *Limit) table.Retention {
	newest := lastUse(s.Block, int(s.Time)-1)
	return table.Retention{Expires: newest + d.window, Seen: newest, Used: len(d.live(s, at)) / valueBytes}
}
