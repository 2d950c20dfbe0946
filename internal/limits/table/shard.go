package table

import (
	"sync"
	"time"
)

// TidyEvery is the longest that a slot goes between two looks at whether it has
// expired. It lets kinds keep 32-bit times that wrap.
const TidyEvery = int64(5 * time.Hour)

// Shard is the part of a table under one lock.
type Shard struct {
	mu       sync.Mutex
	now      int64
	table    *Table
	segments []segment // 1<<depth of them
	depth    uint
	lastTag  uint64 // of the last Take
	gate     gate   // in a cache line of its own, which is seldom written
}

// Ref is where one key's state is. Its methods need the shard locked.
type Ref struct {
	Shard *Shard
	Space Space
	Hash  uint64
}

// Now returns the shard's time.
func (r Ref) Now() int64 { return r.Shard.now }

// State returns the key's state, to be read before anything in the shard changes.
func (r Ref) State() State {
	s, id := r.Shard, r.Space.id(r.Hash)
	g := s.segmentOf(id)
	s.rebuildIfDue(g)
	if found := g.slots[g.seek(id, s.depth)]; found.id&^spilled == id {
		return found.state(g.arena)
	}
	return State{}
}

// Find points c at the key's state. Finding or changing another cell of the
// shard may move slots, after which c must be found again before it is changed.
func (r Ref) Find(c *Cell) {
	s, id := r.Shard, r.Space.id(r.Hash)
	g := s.segmentOf(id)
	s.rebuildIfDue(g)
	at := g.seek(id, s.depth)
	c.shard, c.segment, c.id, c.at = s, g, id, at
	if found := g.slots[at]; found.id&^spilled == id {
		c.State, c.Found = found.state(g.arena), true
	} else {
		c.State, c.Found = State{}, false
	}
}

// Clear forgets the key.
func (r Ref) Clear() {
	var c Cell
	r.Find(&c)
	c.Clear()
}

func (s *Shard) rebuildIfDue(g *segment) {
	if s.now >= g.due {
		s.rebuild(g, demand{})
	}
}

func (s *Shard) segmentOf(id uint64) *segment { return &s.segments[^id>>1>>(63-s.depth&63)] }

// tidy rebuilds the segments that want it, letting requests in between them.
func (s *Shard) tidy(now int64, wants func(*segment) bool) {
	for i, more := 0, true; more; i++ {
		s.With(now, func() {
			if more = i < len(s.segments); more && wants(&s.segments[i]) {
				s.rebuild(&s.segments[i], demand{})
			}
		})
	}
}

// reshape deals the shard's slots out to 1<<depth segments. The shard is locked.
func (s *Shard) reshape(depth uint) {
	if s.segments != nil && s.depth == depth {
		return
	}
	var all survivors
	for i := range s.segments {
		all.gather(s, &s.segments[i])
		s.table.bytes.Add(-int64(s.segments[i].bytes()))
		s.table.lent.Add(-int64(s.segments[i].loan))
	}
	s.segments, s.depth = make([]segment, 1<<depth), depth
	for rest := all.entries; len(rest) > 0; {
		g, part, n := s.segmentOf(rest[0].id), survivors{arenas: all.arenas}, 0
		for ; n < len(rest) && s.segmentOf(rest[n].id) == g; n++ {
			part.blockBytes += rest[n].blockSize()
		}
		part.entries, rest = rest[:n], rest[n:]
		s.refill(g, &part, demand{})
	}
}
