package table

import (
	"math/bits"
	"sync"
)

// Loads, in percent of a segment's slots.
const (
	// fullLoad triggers a rebuild. A lookup scans three slots on average there.
	fullLoad = 80
	// grownLoad is the most that a rebuild leaves while memory is free. With
	// rounding it keeps a key under 32 bytes at every size.
	grownLoad = 66
	// evictedLoad is the most that a rebuild leaves at the ceiling. The distance
	// to fullLoad spreads its cost over an eighth of a segment's newcomers.
	evictedLoad = 70
)

const (
	// minSlots spares a small segment the rebuilds of its first few keys.
	minSlots = 16
	// overflowSlots follow the last home, and are added to when they do not suffice.
	overflowSlots = 8
)

// demand is what the caller of a rebuild is about to add.
type demand struct{ slots, block int }

// An entry is a slot on its way through a rebuild.
type entry struct {
	slot
	rank  rank
	arena uint16 // which of the survivors' arenas holds its block
	claim uint32
}

// survivors are a segment's unexpired entries, in order.
type survivors struct {
	entries    []entry
	blockBytes int
	arenas     [][]byte
}

var scratch = sync.Pool{New: func() any { return new(survivors) }}

// rebuild drops what has expired in g, and resizes it to fit what is left and
// the demand, evicting if its share of memory does not suffice.
func (s *Shard) rebuild(g *segment, d demand) {
	p, _ := scratch.Get().(*survivors)
	p.gather(s, g)
	s.refill(g, p, d)
	clear(p.arenas)
	*p = survivors{entries: p.entries[:0], arenas: p.arenas[:0]}
	scratch.Put(p)
}

func (p *survivors) gather(s *Shard, g *segment) {
	kinds := *s.table.kinds.Load()
	// Past the due time, wrapped times could be misread. No slot was written since.
	at := min(s.now, g.due)
	arena := uint16(len(p.arenas))
	p.arenas = append(p.arenas, g.arena)
	for _, sl := range g.slots {
		kind := kinds[kindOf(sl.id)]
		if kind == nil {
			continue
		}
		if retention := kind.Assess(sl.state(g.arena), at); retention.Expires > s.now {
			p.entries = append(p.entries, entry{sl, retention.rank(s.now), arena, retention.claim()})
			p.blockBytes += sl.blockSize()
		}
	}
}

// refill replaces the contents of g with the survivors.
func (s *Shard) refill(g *segment, p *survivors, d demand) {
	had, unexpired := g.bytes(), len(p.entries)
	slots, arena := p.fit(s.allowance(g, p, d), d)
	s.table.evicted.Add(uint64(unexpired - len(p.entries)))

	switch {
	case slots == 0:
		g.slots = noSlots
	case slots != len(g.slots):
		g.slots = make([]slot, slots)
	}
	g.arena = make([]byte, 0, arena)
	for i := range p.entries {
		if e := &p.entries[i]; e.id&spilled != 0 {
			block := e.block(p.arenas[e.arena])
			e.data = blockRef(len(g.arena), len(block))
			g.arena = append(g.arena, block...)
		}
	}
	g.count, g.room, g.due = len(p.entries), slots*fullLoad/100, s.now+TidyEvery
	g.homes = uint64(max(slots-overflowSlots, 0))
	for slots > 0 && !g.layOut(p.entries, s.depth) {
		g.homes -= min(g.homes, max(overflowSlots, g.homes/128))
	}
	s.table.bytes.Add(int64(g.bytes() - had))
}

// layOut puts entries into the slots, and reports whether they left the last two slots
// empty: one to end scans, one for the next key.
func (g *segment) layOut(entries []entry, depth uint) bool {
	clear(g.slots)
	next := 0
	for i := range entries {
		next = max(next, g.home(entries[i].id, depth))
		if next >= len(g.slots)-2 {
			return false
		}
		g.slots[next] = entries[i].slot
		next++
	}
	return true
}

// fit returns the number of slots and the arena size for the survivors and the
// demand, having evicted until they are within share.
func (p *survivors) fit(share int, d demand) (slots, arena int) {
	for first := true; ; first = false {
		n := len(p.entries) + d.slots
		if n == 0 {
			return 0, 0
		}
		arena = 0
		if blocks := p.blockBytes + d.block; blocks > 0 {
			// The spare room grows with the work that running out of it causes.
			arena = roundUp(blocks + max(blocks/16, n))
		}
		free := roundDown(max(share-arena, 0))
		least := max(n*100/evictedLoad+1, minSlots) * slotBytes
		if least <= free || len(p.entries) == 0 {
			return max(least, min(free, roundUp(n*100/grownLoad*slotBytes))) / slotBytes, arena
		}
		if first {
			p.reserve(share)
		}
		p.evict(max(least-free+max(arena-share, 0), share/64))
	}
}

// granule returns the step between the sizes, near the given one, that Go's
// allocator serves without waste: four to a doubling, and whole pages beyond.
func granule(size int) int {
	const page = 8 << 10
	return min(page, max(slotBytes, 1<<bits.Len(uint(size))/8))
}

func roundDown(size int) int { return size &^ (granule(size) - 1) }

func roundUp(size int) int { return (size + granule(size) - 1) &^ (granule(size) - 1) }
