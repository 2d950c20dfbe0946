package table

import (
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/stats/tally"
)

const (
	laneCount = 8
	// busyGrant is the most that a gate admits from its own word, and the least
	// that it deals out. Filling lanes does not repay one page load.
	busyGrant = 256
)

// A lane holds a part of each busy gate's admissions, in the layout of the
// gate's word, so that cores which admit one key write to different cache
// lines. Whoever finds a lane empty takes the lock, which gathers what the
// others have left: no quota is stranded.
type lane [Shards]atomic.Uint64

// fillLanes deals out up to n admissions under an open gate's version, and returns how many.
func (s *Shard) fillLanes(version uint64, n int) int32 {
	each := n / laneCount
	for i := range s.table.lanes {
		s.table.lanes[i][s.gate.number].Store(version + uint64(each))
	}
	return int32(each * laneCount)
}

func (s *Shard) emptyLanes() (left uint64) {
	for i := range s.table.lanes {
		left += s.table.lanes[i][s.gate.number].Swap(0) & refusing
	}
	return left
}

func (s *Shard) askLane(version uint64, take bool) (admits bool) {
	own := &s.table.lanes[tally.Stripe()*laneCount/tally.Stripes][s.gate.number]
	for {
		word := own.Load()
		if word&^refusing != version || word&refusing == 0 {
			return false
		}
		if !take || own.CompareAndSwap(word, word-1) {
			return true
		}
	}
}
