package reload

import (
	"fmt"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// Memory is how the bytes of `memory` are divided.
type Memory struct {
	Ceiling int64
	// Sketches is what those of the policies in force take.
	Sketches int64
	// Known is set aside for known clients, if a policy has `protect`.
	Known int64
	// Bans is the most that they may take: all but what the table needs to go on limiting.
	Bans int64
}

// DefaultMemory is the division before anything is loaded.
func DefaultMemory() Memory { return (&needs{ceiling: new(config.Config).Ceiling()}).memory() }

// needs adds up what a generation's rules need of its ceiling.
type needs struct {
	ceiling, sketches int64
	block             int // the largest
	rules             int
	protects          bool
}

// KnownShare returns how much of a ceiling known clients may take.
func KnownShare(ceiling int64) int64 { return ceiling / 8 }

func (n *needs) memory() Memory {
	m := Memory{Ceiling: n.ceiling, Sketches: n.sketches}
	if n.protects {
		m.Known = KnownShare(n.ceiling)
	}
	m.Bans = n.ceiling - n.sketches - m.Known - max(n.ceiling/4, table.CeilingFor(n.block))
	return m
}

// add fails if the rule cannot work beside the earlier ones.
func (n *needs) add(r *config.Rule) error {
	if r.Algorithm == "" {
		return nil
	}
	n.sketches += int64(r.Size)
	n.block = max(n.block, algo.LargestBlock(r))
	// Bans and the table can each count on a quarter.
	needed := max(2*n.sketches, (table.CeilingFor(n.block)+n.sketches)*4/3)
	if needed <= n.ceiling {
		return nil
	}
	const mebibyte = 1 << 20
	return fmt.Errorf("%s %s does not fit in memory %s; write `memory %dMiB` or more, or use a smaller %[1]s, or a sliding_window",
		r.Algorithm, r.Rate, config.Size(n.ceiling), (needed+mebibyte-1)/mebibyte)
}
