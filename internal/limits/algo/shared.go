package algo

import (
	"cmp"
	"embed"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Lua has the Redis side of each Scripted algorithm.
//
//go:embed *.lua
var Lua embed.FS

// Scripted is an algorithm by which Redis can decide.
type Scripted interface {
	// Script names the algorithm's file in Lua, and gives the arguments of its
	// load function for a call at about the given time, in the fleet's microseconds.
	Script(now int64) (file string, a, b int64)
}

// Shared is an algorithm whose counts a fleet of nodes can share. The fleet has
// a clock of its own, which is `offset` ahead of the table's. Only Merge needs a lock.
type Shared interface {
	Scripted
	// Align tells the algorithm the offset, whenever that may have changed.
	Align(offset time.Duration)
	// MarkAt returns the At, in the fleet's terms, of a count that was made at now.
	MarkAt(now int64, offset time.Duration) int64
	// MarkEnd returns the time before which counts may share the mark of one made at now.
	MarkEnd(now int64) int64
	// Merge raises a key's count to the fleet's. It never lowers it, so a fleet
	// that has lost its counts takes none from a node.
	Merge(r table.Ref, l *Limit, v View, offset time.Duration)
}

// Mark is a number of requests at one time. What At means is up to the algorithm.
type Mark struct {
	At int64
	N  int
}

// Total returns the number of requests in marks.
func Total(marks []Mark) (n int) {
	for _, m := range marks {
		n += m.N
	}
	return n
}

// View is what a fleet knows of one key.
type View struct {
	// Dump is what the script's dump function gave when asked for the counts from
	// Since on, in the fleet's microseconds.
	Dump  []int64
	Since int64
	// Unsent is what this node has counted since it asked.
	Unsent []Mark
	// Report takes the place of the rest for a Periodic algorithm.
	Report *Report
}

// marks returns all of the view, oldest first, if its Dump is pairs of At and N.
func (v View) marks() []Mark {
	marks := append(make([]Mark, 0, len(v.Unsent)+len(v.Dump)/2), v.Unsent...)
	for pair := range slices.Chunk(v.Dump, 2) {
		marks = append(marks, Mark{pair[0], int(pair[1])})
	}
	slices.SortFunc(marks, func(a, b Mark) int { return cmp.Compare(a.At, b.At) })
	return marks
}

// raise rewrites a cell, whose counts are local, if the fleet has more.
func raise(c *table.Cell, local, fleet []Mark, add func(Mark)) {
	if merged := greater(local, fleet); !slices.Equal(merged, local) {
		c.Clear()
		for _, m := range merged {
			add(m)
		}
	}
}

// greater merges two views of the same requests, oldest first. Since any time, the result
// has as many as the view that has more. So a request that is in both counts
// once, even if they differ on its time.
func greater(a, b []Mark) (merged []Mark) {
	var inA, inB, counted int
	for len(a)+len(b) > 0 {
		var at int64
		if i, j := len(a)-1, len(b)-1; j < 0 || i >= 0 && a[i].At >= b[j].At {
			at, inA, a = a[i].At, inA+a[i].N, a[:i]
		} else {
			at, inB, b = b[j].At, inB+b[j].N, b[:j]
		}
		if n := max(inA, inB) - counted; n > 0 {
			merged, counted = append(merged, Mark{at, n}), counted+n
		}
	}
	slices.Reverse(merged)
	return merged
}
