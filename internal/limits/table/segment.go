package table

import (
	"math/bits"
	"slices"
)

// A segment is an ordered hash table and the blocks that its slots refer to.
// The last slot is always empty, which ends every scan.
type segment struct {
	slots []slot
	homes uint64 // slots that can be a home; the rest take overflow
	due   int64  // when it must be rebuilt; 0 before its first use
	count int
	room  int    // the count at which it is full
	loan  int    // bytes that it may own beyond its share
	arena []byte // only appended to; a rebuild leaves dead blocks behind
}

// noSlots stands in for the slots of every empty segment. It is never written.
var noSlots = make([]slot, 1)

func (g *segment) bytes() int {
	if g.room == 0 {
		return 0
	}
	return len(g.slots)*slotBytes + cap(g.arena)
}

// home scales the fingerprint bits that did not choose the segment.
func (g *segment) home(id uint64, depth uint) int {
	home, _ := bits.Mul64(^id&fingerprintMask<<(depth&63), g.homes)
	return int(home)
}

// seek returns the index at which id is, or belongs.
func (g *segment) seek(id uint64, depth uint) int {
	at := g.home(id, depth)
	for g.slots[at].id > id|spilled {
		at++
	}
	return at
}

// open inserts id at the index that seek gave, unless the segment is full.
func (g *segment) open(at int, id uint64) bool {
	if g.count >= g.room {
		return false
	}
	end := at
	for g.slots[end].id != 0 {
		end++
	}
	if end == len(g.slots)-1 {
		return false
	}
	copy(g.slots[at+1:end+1], g.slots[at:end])
	g.slots[at] = slot{id: id}
	g.count++
	return true
}

// remove empties a slot, and moves up those that it had kept from their homes.
func (g *segment) remove(at int, depth uint) {
	for ; g.slots[at+1].id != 0 && g.home(g.slots[at+1].id, depth) <= at; at++ {
		g.slots[at] = g.slots[at+1]
	}
	g.slots[at] = slot{}
	g.count--
}

func (g *segment) holds(kind int) bool {
	return slices.ContainsFunc(g.slots, func(s slot) bool { return kindOf(s.id) == kind })
}
