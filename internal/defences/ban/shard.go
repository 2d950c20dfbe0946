package ban

import (
	"math/bits"
	"sync"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// A shard keeps its records side by side, so that a walk over all of them is
// quick, and finds one through an index with linear probing. A Go map of them
// takes twice the memory.
type shard struct {
	mu      sync.RWMutex
	seed    *key.Seed
	entries []entry
	// index is empty, or has a power of two of slots and is at most half full.
	index []slot
	// soonest is a time before which none of the records is forgotten.
	soonest int64
	_       [40]byte // keeps neighbouring locks out of each other's cache lines
}

type entry struct {
	subject
	record
}

// A slot has part of a key's hash, and one more than its place in entries. The zero slot is free.
type slot struct{ hash, number uint32 }

// hash leaves out the bits that chose the shard.
func (sh *shard) hash(k key.Key) uint32 { return uint32(sh.seed.Hash(k) >> 32) }

// slotOf returns the slot of a subject, or the free one where it would go. The index is not empty.
func (sh *shard) slotOf(of subject) uint32 {
	hash, mask := sh.hash(of.key), uint32(len(sh.index)-1)
	for at := hash & mask; ; at = (at + 1) & mask {
		if s := sh.index[at]; s.number == 0 || s.hash == hash && sh.entries[s.number-1].subject == of {
			return at
		}
	}
}

func (sh *shard) find(of subject) *record {
	if len(sh.index) > 0 {
		if s := sh.index[sh.slotOf(of)]; s.number != 0 {
			return &sh.entries[s.number-1].record
		}
	}
	return nil
}

// add takes an entry whose subject is new.
func (sh *shard) add(e entry) {
	if len(sh.entries) == cap(sh.entries) {
		sh.reallocate()
	}
	if sh.entries = append(sh.entries, e); 2*len(sh.entries) > len(sh.index) {
		sh.reindex()
	} else {
		sh.link(len(sh.entries) - 1)
	}
}

// reallocate leaves room for an eighth more entries. append would leave a third.
func (sh *shard) reallocate() {
	sh.entries = append(make([]entry, 0, len(sh.entries)*9/8+1), sh.entries...)
}

func (sh *shard) link(i int) {
	of := sh.entries[i].subject
	sh.index[sh.slotOf(of)] = slot{sh.hash(of.key), uint32(i + 1)}
}

func (sh *shard) reindex() {
	sh.index = make([]slot, 1<<bits.Len(uint(2*len(sh.entries))))
	for i := range sh.entries {
		sh.link(i)
	}
}

// delete moves the last entry into the place of the one that goes.
func (sh *shard) delete(i int) {
	free, mask := sh.slotOf(sh.entries[i].subject), uint32(len(sh.index)-1)
	// Later slots move up, unless that would put them before where their search starts.
	for at := (free + 1) & mask; sh.index[at].number != 0; at = (at + 1) & mask {
		if (at-sh.index[at].hash)&mask >= (at-free)&mask {
			sh.index[free], free = sh.index[at], at
		}
	}
	sh.index[free] = slot{}

	last := len(sh.entries) - 1
	if i != last {
		sh.entries[i] = sh.entries[last]
		sh.link(i)
	}
	sh.entries[last], sh.entries = entry{}, sh.entries[:last]
	if last < cap(sh.entries)/2 {
		sh.reallocate()
		sh.reindex()
	}
}
