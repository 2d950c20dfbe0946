// Package table keeps a few bytes of state for each of millions of keys, under
// a memory ceiling, in arrays that the garbage collector need not scan.
//
// A table has 256 shards, each with its own lock. A shard is one or more
// segments, and a segment is an array of slots plus an arena of blocks:
//
//	slot   | fingerprint 49 | kind 14 | spilled 1 | Time 32 | Data 32 |
//	Data, if spilled                              | offset 20 | size 12 |
//
// State that fits 64 bits lives in the slot. Larger state spills into a block.
// Slots are in descending order of their first word, each at or soon after the
// home that its fingerprint scales to, so a lookup is one short forward scan.
//
// Keys are not stored. Two keys of one kind are confused only if 57 bits of
// their seeded hashes agree: once in 10^10 newcomers at ten million keys.
//
// Growth, expiry and eviction are all one operation, the rebuild of a single
// segment, and maxSegment bounds its cost.
package table

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// Shards is the number of locks. It leaves them uncontended on any machine
	// of today, and costs 32 KiB.
	Shards = 256
	// maxSegment is the largest share of memory that one segment may have, and
	// so bounds what one request may have to rebuild.
	maxSegment = 384 << 10
	maxKinds   = 1 << kindBits
	// KeyBytes is the most that a key without a block takes, empty slots included.
	KeyBytes = 32
)

// Table is safe for concurrent use through the locks of its shards.
type Table struct {
	// Go checks a pointer by reading its first byte, which must not be a lock that others write.
	_      [128]byte
	shards [Shards]Shard

	kinds    atomic.Pointer[[]Kind] // by number; nil where retired
	ceiling  atomic.Int64
	reserved atomic.Int64
	lent     atomic.Int64 // to segments, beyond their shares
	bytes    atomic.Int64
	evicted  atomic.Uint64
	nextTidy atomic.Uint32

	mu       sync.Mutex // guards what follows, and changes to kinds
	lastKind int
}

// New returns an empty table that grows up to ceiling bytes.
func New(ceiling int64) *Table {
	t := new(Table)
	t.kinds.Store(&[]Kind{nil})
	for i := range t.shards {
		t.shards[i].table = t
	}
	t.SetCeiling(ceiling)
	return t
}

// Shard returns the shard that holds every kind's state for a key's hash.
func (t *Table) Shard(hash uint64) *Shard { return &t.shards[hash%Shards] }

// CeilingFor returns the least ceiling within which any segment can keep a block
// of the given size, and other keys beside it. A block may have up to 120,000 bytes.
func CeilingFor(block int) int64 { return int64(block) * 3 / 2 * Shards }

// SetCeiling changes the ceiling, and evicts at once if it is exceeded. Calls must not overlap.
func (t *Table) SetCeiling(ceiling int64) {
	t.ceiling.Store(ceiling)
	depth := uint(bits.Len64(uint64(max(ceiling/Shards-1, 0) / maxSegment)))
	for i := range t.shards {
		s := &t.shards[i]
		s.With(0, func() { s.reshape(depth) })
	}
	t.Trim()
}

// Reserve sets how much of the ceiling is taken by state outside the table.
// The table gives way at the next Trim.
func (t *Table) Reserve(bytes int64) { t.reserved.Store(bytes) }

// Maintain trims the table, and frees what has expired in one shard. A table
// stays correct without it.
func (t *Table) Maintain(now int64) {
	t.Trim()
	t.shards[(t.nextTidy.Add(1)-1)%Shards].tidy(now, func(g *segment) bool { return g.count > 0 })
}

// Trim brings the table back under its ceiling. It costs nothing while the table is.
func (t *Table) Trim() {
	if t.bytes.Load()+t.reserved.Load() <= t.ceiling.Load() {
		return
	}
	for i := range t.shards {
		s := &t.shards[i]
		s.tidy(0, func(g *segment) bool { return g.bytes() > s.share()+g.loan })
	}
}

// Register adds a kind of state and returns its handle.
func (t *Table) Register(k Kind) (Space, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kinds := *t.kinds.Load()
	if len(kinds) < maxKinds {
		kinds = append(kinds, k) // past the end of what others read
		t.kinds.Store(&kinds)
		return newSpace(len(kinds) - 1), nil
	}
	kinds = slices.Clone(kinds)
	for range maxKinds {
		t.lastKind = t.lastKind%(maxKinds-1) + 1
		if kinds[t.lastKind] != nil {
			continue
		}
		// The number's former owner may have left slots that k would misread.
		for i := range t.shards {
			t.shards[i].tidy(0, func(g *segment) bool { return g.holds(t.lastKind) })
		}
		kinds[t.lastKind] = k
		t.kinds.Store(&kinds)
		return newSpace(t.lastKind), nil
	}
	return 0, errors.New("too many rules are loaded at once")
}

// Retire declares a kind's state garbage. Its Space stays safe to use.
func (t *Table) Retire(sp Space) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kinds := slices.Clone(*t.kinds.Load())
	kinds[kindOf(uint64(sp))] = nil
	t.kinds.Store(&kinds)
}

// Each visits the state in one of the Shards, expired or not, with that shard locked.
func (t *Table) Each(shard int, visit func(Kind, State)) {
	s := &t.shards[shard]
	s.With(0, func() {
		kinds := *t.kinds.Load()
		for i := range s.segments {
			g := &s.segments[i]
			for _, sl := range g.slots {
				if kind := kinds[kindOf(sl.id)]; kind != nil {
					visit(kind, sl.state(g.arena))
				}
			}
		}
	})
}

// Usage is a table's size at one moment.
type Usage struct {
	Bytes int64
	// Keys counts slots in use, including expired ones that no rebuild has met yet.
	Keys int
	// Evicted counts unexpired slots that were given up for room.
	Evicted uint64
}

// Usage visits every shard.
func (t *Table) Usage() Usage {
	u := Usage{Bytes: t.bytes.Load(), Evicted: t.evicted.Load()}
	for i := range t.shards {
		s := &t.shards[i]
		s.With(0, func() {
			for j := range s.segments {
				u.Keys += s.segments[j].count
			}
		})
	}
	return u
}
