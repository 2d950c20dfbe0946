package table

import (
	"sync"
	"sync/atomic"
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
	lastTag  uint64
	gate     gate // in a cache line of its own, which is seldom written
}

// Lock locks the shard and returns its time: now, unless it has seen a later
// one. State therefore never meets a clock that runs backwards.
func (s *Shard) Lock(now int64) int64 {
	s.mu.Lock()
	s.enter(now)
	return s.now
}

func (s *Shard) enter(now int64) {
	s.settleGate()
	s.now = max(s.now, now)
}

// Unlock ends the use of every Cell found since Lock.
func (s *Shard) Unlock() { s.mu.Unlock() }

// Now returns the time that Lock returned.
func (s *Shard) Now() int64 { return s.now }

// Find points c at a key's state. The shard must be locked. Finding or changing
// another cell of the shard may move slots, after which c must be found again
// before it is changed.
func (s *Shard) Find(c *Cell, sp Space, hash uint64) {
	id := sp.id(hash)
	g := s.segmentOf(id)
	if s.now >= g.due {
		s.rebuild(g, demand{})
	}
	at := g.seek(id, s.depth)
	c.shard, c.segment, c.id, c.at = s, g, id, at
	if found := g.slots[at]; found.id&^spilled == id {
		c.State, c.Found = found.state(g.arena), true
	} else {
		c.State, c.Found = State{}, false
	}
}

func (s *Shard) segmentOf(id uint64) *segment { return &s.segments[^id>>1>>(63-s.depth&63)] }

// tidy rebuilds the segments that want it, letting requests in between them.
func (s *Shard) tidy(now int64, wants func(*segment) bool) {
	for i, more := 0, true; more; i++ {
		s.Lock(now)
		if more = i < len(s.segments); more && wants(&s.segments[i]) {
			s.rebuild(&s.segments[i], demand{})
		}
		s.Unlock()
	}
}

// reshape deals the shard's slots out to 1<<depth segments.
func (s *Shard) reshape(depth uint, hints []atomic.Uint64) {
	s.Lock(0)
	defer s.Unlock()
	var all pile
	for i := range s.segments {
		all.gather(s, &s.segments[i])
		s.table.bytes.Add(-int64(s.segments[i].bytes()))
		s.table.lent.Add(-int64(s.segments[i].loan))
	}
	s.segments, s.depth = make([]segment, 1<<depth), depth
	for i := range s.segments {
		s.segments[i].hint = &hints[i]
	}
	for rest := all.entries; len(rest) > 0; {
		g, part, n := s.segmentOf(rest[0].id), pile{arenas: all.arenas}, 0
		for ; n < len(rest) && s.segmentOf(rest[n].id) == g; n++ {
			part.blockBytes += rest[n].blockSize()
		}
		part.entries, rest = rest[:n], rest[n:]
		s.settle(g, &part, demand{})
	}
}
