package engine

import (
	"fmt"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// Footprint returns the bytes that a rule takes for a client that made one
// request, and for one that uses the whole limit evenly. A sketch takes none.
func Footprint(r config.Rule) (light, full int) {
	if r.Algorithm == "" || r.Algorithm == config.Sketch {
		return 0, 0
	}
	r = r.WithDefaults()
	return table.KeyBytes + blockBytes(&r, 1), table.KeyBytes + blockBytes(&r, capacity(&r))
}

// capacity returns the most requests that a rule holds against one key.
func capacity(r *config.Rule) int {
	switch r.Algorithm {
	case config.TokenBucket:
		return r.Burst
	case config.LeakyBucket:
		return queueLength(r, r.Rate.Count)
	default:
		return r.Rate.Count
	}
}

// queueLength returns the requests that a leaky bucket lets through or holds at once, at the given count.
func queueLength(r *config.Rule, count int) int {
	return int(float64(r.Queue)/float64(r.Rate.Window)*float64(count)) + 1
}

// blockBytes returns what a key that has used the given count needs beside its slot.
func blockBytes(r *config.Rule, used int) int {
	switch r.Algorithm {
	case config.SlidingWindow:
		return algo.NewWindow(r.Rate.Window, r.Buckets).BlockBytes(used)
	case config.TokenBucket, config.LeakyBucket:
		return algo.NewBucket(r.Rate.Window).BlockBytes(used)
	case config.SlidingLog:
		return algo.NewLog(r.Rate.Window).BlockBytes(used)
	case config.Distinct:
		return algo.NewDistinct(r.Rate.Window).BlockBytes(used)
	default:
		return 0
	}
}

// budget checks that a generation's rules can all work within its ceiling.
type budget struct {
	ceiling, sketches int64
	block             int // the largest
	rules             int
}

// bans returns the bytes that bans may take from the table: all but what it needs to go on limiting.
func (b *budget) bans() int64 {
	return b.ceiling - b.sketches - max(b.ceiling/4, table.CeilingFor(b.block))
}

func (b *budget) add(r *config.Rule) error {
	b.sketches += int64(r.Size)
	b.block = max(b.block, blockBytes(r, capacity(r)))
	// Bans and the table can each count on a quarter.
	needed := max(2*b.sketches, (table.CeilingFor(b.block)+b.sketches)*4/3)
	if needed <= b.ceiling {
		return nil
	}
	const mebibyte = 1 << 20
	return fmt.Errorf("%s %s does not fit in memory %s; write `memory %dMiB` or more, or use a smaller %[1]s, or a sliding_window",
		r.Algorithm, r.Rate, config.Size(b.ceiling), (needed+mebibyte-1)/mebibyte)
}
