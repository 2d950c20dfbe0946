package table

import "math"

const (
	slotBytes = 16
	kindBits  = 14
	spilled   = 1
	// fingerprintMask leaves the low bits of a slot's first word to the kind and the spilled flag.
	fingerprintMask = ^uint64(1<<(kindBits+1) - 1)

	sizeBits = 12
	// Blocks under exactSizes bytes have any size. Larger ones are multiples of
	// sizeStep, which lets twelve bits describe a megabyte.
	exactSizes = 1 << (sizeBits - 1)
	sizeStep   = 512
)

// A slot whose id is 0 is empty.
type slot struct {
	id         uint64
	time, data uint32
}

func kindOf(id uint64) int { return int(id &^ fingerprintMask >> 1) }

// Space is the handle of a registered kind.
type Space uint64

// newSpace gives every four consecutive kinds the same fingerprints. One
// client's slots for a policy's rules then lie side by side, and cost one cache
// miss instead of four, while runs of slots stay short.
func newSpace(kind int) Space {
	const golden = 0x9e3779b97f4a7c15
	return Space(uint64(kind-1)/4*golden&fingerprintMask | uint64(kind)<<1)
}

func (sp Space) id(hash uint64) uint64 { return hash&fingerprintMask ^ uint64(sp) }

// roundBlock returns the size that a block asked for with the given size has.
func roundBlock(size int) int {
	if size < exactSizes {
		return size
	}
	return (size + sizeStep - 1) / sizeStep * sizeStep
}

func blockRef(offset, size int) uint32 {
	if size >= exactSizes {
		size = exactSizes + size/sizeStep
	}
	return uint32(offset<<sizeBits | size)
}

// blockSize returns the size of the slot's block, or 0.
func (s slot) blockSize() int {
	if s.id&spilled == 0 {
		return 0
	}
	size := int(s.data % (1 << sizeBits))
	if size >= exactSizes {
		return (size - exactSizes) * sizeStep
	}
	return size
}

func (s slot) block(arena []byte) []byte { return arena[s.data>>sizeBits:][:s.blockSize()] }

func (s slot) state(arena []byte) State {
	if s.id&spilled != 0 {
		return State{Time: s.time, Block: s.block(arena)}
	}
	return State{Time: s.time, Data: s.data}
}

// State is what a table keeps for a key: Time, and either Data or Block. Its
// meaning belongs to the kind. A key that is absent has the zero State.
type State struct {
	Time, Data uint32
	Block      []byte
}

// Word returns Time and Data as one number.
func (s State) Word() int64 { return int64(s.Time)<<32 | int64(s.Data) }

// Kind tells a table what a State is worth.
type Kind interface {
	// Assess is called with a shard locked. No time in s is later than at, and
	// s was written, or assessed as unexpired, at most TidyEvery before at.
	Assess(s State, at int64) Retention
}

// Retention is a key's claim to its memory. Times are Unix nanoseconds.
type Retention struct {
	// Expires is when the state comes to mean the same as none.
	Expires int64
	// Seen is when the key was last counted, as well as the state knows, or Reserved.
	Seen int64
	// Used is how much of Limit the key has taken.
	Used, Limit int
}

// Pinned is the Limit of state that stands for all clients together, and so goes
// last. A fifth field would keep a Retention out of registers, at twice the cost of a rebuild.
const Pinned = -1

// Reserved is the Seen of state that somebody has paid for, which no flood under another kind may evict.
const Reserved = math.MaxInt64
