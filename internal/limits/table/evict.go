package table

import (
	"math/bits"
	"time"
)

// A rank orders unexpired keys for eviction, lowest first:
//
//	light    under half of the limit; least recently seen first, then least used
//	heavy    half of the limit or more; closest to expiry first
//	limited  at the limit; closest to expiry first
//	reserved see reserve
//	pinned
type rank uint16

const (
	spans   = 160 // the values of span
	weights = 24  // light keys that used 1, 2-3, 4-7, and so on

	heavy    = spans * weights
	limited  = heavy + spans
	reserved = limited + spans
	pinned   = reserved + 1
)

func (s Retention) rank(now int64) rank {
	switch {
	case s.Limit == Pinned:
		return pinned
	case s.Used >= s.Limit:
		return limited + span(s.Expires-now)
	case s.Used*2 >= s.Limit:
		return heavy + span(s.Expires-now)
	}
	return (spans-1-span(now-min(s.Seen, now)))*weights + rank(min(bits.Len(uint(s.Used/2)), weights-1))
}

// claim is 0 unless the state is Reserved, and rises with its use.
func (s Retention) claim() uint32 {
	if s.Seen != Reserved {
		return 0
	}
	return uint32(s.Used) + 1
}

// span grades a length of time, in four steps to a doubling.
func span(ns int64) rank {
	ms := uint64(max(ns, 0) / int64(time.Millisecond))
	shift := max(bits.Len64(ms)-3, 0)
	return rank(min(shift*4+int(ms>>shift), spans-1))
}

func (e *entry) cost() int { return slotBytes*100/evictedLoad + e.blockSize() }

// evict drops the lowest entries that together free the given bytes.
func (p *survivors) evict(bytes int) {
	var cost [pinned + 1]int32
	for i := range p.entries {
		cost[p.entries[i].rank] += int32(p.entries[i].cost())
	}
	var edge rank
	for ; edge < pinned && int(cost[edge]) < bytes; edge++ {
		bytes -= int(cost[edge])
	}
	// Of the entries at the edge only some go. They are picked at even
	// distances, or one end of the segment would stay crowded.
	kept, owed := p.entries[:0], 0
	for _, e := range p.entries {
		if e.rank == edge {
			owed += bytes
		}
		switch {
		case e.rank < edge:
		case e.rank == edge && owed > 0:
			owed -= int(cost[edge])
		default:
			kept = append(kept, e)
			continue
		}
		p.blockBytes -= e.blockSize()
	}
	p.entries = kept
}
