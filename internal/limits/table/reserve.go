package table

import (
	"cmp"
	"maps"
	"slices"
)

// reservedPercent of a segment is kept for Reserved state. The rest lets other rules go on limiting.
const reservedPercent = 75

// reserve puts Reserved entries above all that a flood can make, as far as they fit in their
// part of a share. If they do not, their kinds have equal parts, and those that have used most come first.
func (p *survivors) reserve(share int) {
	room, wanted := share*reservedPercent/100, 0
	for i := range p.entries {
		if e := &p.entries[i]; e.claim > 0 {
			wanted += e.cost()
		}
	}
	if wanted == 0 {
		return
	}
	byKind := map[int][]*entry{}
	for i := range p.entries {
		switch e := &p.entries[i]; {
		case e.claim == 0:
		case wanted <= room:
			e.rank = max(e.rank, reserved)
		default:
			byKind[kindOf(e.id)] = append(byKind[kindOf(e.id)], e)
		}
	}
	// The smallest kind comes first, so that what it leaves goes to the others.
	kinds := slices.SortedFunc(maps.Values(byKind), func(a, b []*entry) int { return cmp.Compare(len(a), len(b)) })
	for i, entries := range kinds {
		// The fingerprints' low bits break ties, or one end of the segment would stay crowded.
		slices.SortFunc(entries, func(a, b *entry) int {
			return cmp.Or(cmp.Compare(b.claim, a.claim), cmp.Compare(uint32(a.id), uint32(b.id)))
		})
		for _, e := range entries[:min(len(entries), room/(len(kinds)-i)/entries[0].cost())] {
			e.rank, room = max(e.rank, reserved), room-e.cost()
		}
	}
}
