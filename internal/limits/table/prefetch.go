package table

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// hints say, without a lock, where each segment's slots were last seen. They
// only steer the processor's cache, so a stale one does no harm.
type hints struct {
	depth uint
	// words has | address of the slots ÷ 16 | homes 20 | by shard, then segment.
	words []atomic.Uint64
}

const homeBits = 20

func (g *segment) publish() {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(g.slots))) //nolint:gosec // It never becomes a pointer again.
	g.hint.Store(uint64(address)/slotBytes<<homeBits | g.homes)
}

// Prefetch starts the cache miss of a Find that is soon to come. Among many keys
// that miss is most of a decision's time, and other work can overlap it.
func (t *Table) Prefetch(sp Space, hash uint64) {
	h := t.hints.Load()
	segment, rest := bits.Mul64(^sp.id(hash)&fingerprintMask, 1<<(h.depth&63))
	word := h.words[hash%Shards<<(h.depth&63)+segment].Load()
	home, _ := bits.Mul64(rest, word%(1<<homeBits))
	prefetch(uintptr((word>>homeBits + home) * slotBytes))
}
