package table

import (
	"math"
	"sync/atomic"
	"time"
)

// Limiter is a limit that Take applies by itself. Its methods are called with the key's shard locked.
type Limiter interface {
	// Take counts a request and returns 0, or returns a time for which all requests will be refused.
	Take(r Ref) time.Duration
	// Free returns how many more requests may pass, and the time before which they all count as if made now.
	Free(r Ref) (n int, until int64)
	// Add counts n of those.
	Add(r Ref, n int)
}

// Take applies a limiter to one request, and returns its wait. The tag must be
// random, and the same only for calls with the same limiter and space.
//
// A key that comes twice in a row opens its shard's gate, and its next requests skip the lock.
func (t *Table) Take(l Limiter, tag uint64, sp Space, hash uint64, now int64) time.Duration {
	s := t.Shard(hash)
	if s.gate.tag.Load() == tag^hash {
		if wait, known := s.gate.ask(tag^hash, now); known {
			return wait
		}
	}
	return s.take(l, tag^hash, Ref{s, sp, hash}, now)
}

// A gate holds an answer for one key that is known to be right until some time:
// a number of admissions, which are taken by compare-and-swap, or a refusal,
// which is only read. Locking the shard closes the gate and counts what was
// taken, so nothing that holds the lock need know about gates.
type gate struct {
	// word is | version 32 | admissions left 32 |. The version is odd while the
	// gate is open, and the other fields change only while it is even.
	word         atomic.Uint64
	tag          atomic.Uint64
	since, until atomic.Int64

	limiter Limiter
	hash    uint64
	kind    uint32
	granted uint32
}

const (
	gateVersion = 1 << 32
	// refusing stands in for the admissions left at a gate that refuses.
	refusing = gateVersion - 1
	// minGrant is the fewest admissions that repay the opening of a gate.
	minGrant = 8
)

func (g *gate) ask(tag uint64, now int64) (wait time.Duration, known bool) {
	for {
		word := g.word.Load()
		if word&gateVersion == 0 || g.tag.Load() != tag {
			return 0, false
		}
		wait = time.Duration(g.until.Load() - max(now, g.since.Load()))
		switch left := word & refusing; {
		case wait <= 0 || left == 0:
			return 0, false
		case left == refusing:
			return wait, g.word.Load() == word
		case g.word.CompareAndSwap(word, word-1):
			return 0, true
		}
	}
}

func (s *Shard) take(l Limiter, tag uint64, r Ref, now int64) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The last holder may have opened the gate. If all who waited closed it in
	// turn, each would send the others back to the lock.
	if s.lastTag == tag {
		if wait, known := s.gate.ask(tag, now); known {
			return wait
		}
	}
	s.enter(now)
	wait := l.Take(r)
	if s.lastTag == tag {
		s.openGate(l, tag, r, wait)
	}
	s.lastTag = tag
	return wait
}

func (s *Shard) openGate(l Limiter, tag uint64, r Ref, wait time.Duration) {
	g, left, until := &s.gate, uint32(refusing), s.now+int64(wait)
	if wait == 0 {
		var free int
		if free, until = l.Free(r); free < minGrant {
			return
		}
		left = uint32(min(free, math.MaxInt32))
	}
	g.limiter, g.hash, g.kind, g.granted = l, r.Hash, uint32(kindOf(uint64(r.Space))), left
	g.tag.Store(tag)
	g.since.Store(s.now)
	g.until.Store(until)
	g.word.Store(g.word.Load() + gateVersion + uint64(left))
}

// closeGate counts the admissions that were taken. The shard's time is still that of the opening.
func (s *Shard) closeGate() {
	g := &s.gate
	left := uint32(g.word.Swap(g.word.Load()&^refusing + gateVersion))
	if taken := g.granted - left; taken > 0 {
		g.limiter.Add(Ref{s, newSpace(int(g.kind)), g.hash}, int(taken))
	}
	g.limiter = nil
}
