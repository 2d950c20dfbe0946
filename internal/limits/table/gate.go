package table

import "sync/atomic"

// A gate answers for a shard's hottest key without the shard's lock. It is
// opened with an answer that is known to hold until some time: either a number
// of admissions, which are then taken by compare-and-swap, or a refusal, which
// is only read. Locking the shard closes the gate and counts what was taken, so
// nothing that holds the lock need know about gates.
type gate struct {
	// word is | version 32 | admissions left 32 |. The version is odd while the
	// gate is open, and the other atomic fields change only while it is even.
	word         atomic.Uint64
	tag          atomic.Uint64
	since, until atomic.Int64

	hash    uint64
	tab     Tab
	granted int32
	// busy means that the last opening admitted many.
	busy bool
	// number is the shard's, and so its place in each lane.
	number uint8
}

const (
	gateVersion = 1 << 32
	// refusing stands in for the admissions left at a gate that refuses.
	refusing = gateVersion - 1
	// inLanes stands in for those at a gate that has dealt them out to the lanes.
	inLanes = refusing - 1
)

// Tab counts the admissions that a gate gave.
type Tab interface {
	// Settle is called with the shard locked, and its time as it was at the opening.
	Settle(s *Shard, hash uint64, n int)
}

// Repeats reports whether the last call on this locked shard had the same tag,
// which makes a gate worth opening.
func (s *Shard) Repeats(tag uint64) bool {
	last := s.lastTag
	s.lastTag = tag
	return last == tag
}

// OpenToAdmit lets up to n requests with the tag pass before until. The shard is locked.
func (s *Shard) OpenToAdmit(tag uint64, until int64, n int, hash uint64, c Tab) {
	s.settleGate()
	g := &s.gate
	g.hash, g.tab = hash, c
	if g.busy && g.tag.Load() == tag && n >= busyGrant {
		g.granted = s.fillLanes(g.word.Load()+gateVersion, n)
		s.openGate(tag, until, inLanes)
		return
	}
	g.granted = int32(min(n, busyGrant))
	s.openGate(tag, until, uint64(g.granted))
}

// OpenToRefuse refuses requests with the tag before until. The shard is locked.
func (s *Shard) OpenToRefuse(tag uint64, until int64) {
	s.settleGate()
	s.openGate(tag, until, refusing)
}

func (s *Shard) openGate(tag uint64, until int64, left uint64) {
	g := &s.gate
	g.tag.Store(tag)
	g.since.Store(s.now)
	g.until.Store(until)
	g.word.Store(g.word.Load() + gateVersion + left)
}

func (s *Shard) settleGate() {
	if s.gate.word.Load()&gateVersion != 0 {
		s.closeGate()
	}
}

func (s *Shard) closeGate() {
	g := &s.gate
	left := g.word.Swap(g.word.Load()&^refusing+gateVersion) & refusing
	switch left {
	case refusing:
		return
	case inLanes:
		left = s.emptyLanes()
	}
	taken := int(g.granted) - int(left)
	if taken > 0 {
		g.tab.Settle(s, g.hash, taken)
	}
	g.tab, g.busy = nil, taken >= busyGrant/laneCount
}

// Ask needs no lock. If the gate knows the answer, it returns true and the
// nanoseconds to wait, or 0 for an admission, which it uses up if take is set.
func (s *Shard) Ask(tag uint64, now int64, take bool) (wait int64, known bool) {
	g := &s.gate
	for {
		word := g.word.Load()
		if word&gateVersion == 0 || g.tag.Load() != tag {
			return 0, false
		}
		wait = g.until.Load() - max(now, g.since.Load())
		switch left := word & refusing; {
		case wait <= 0 || left == 0:
			return 0, false
		case left == refusing:
			return wait, g.word.Load() == word
		case left == inLanes:
			return 0, s.askLane(word&^refusing, take)
		case !take || g.word.CompareAndSwap(word, word-1):
			return 0, true
		}
	}
}

// AskOrLock takes the gate's answer or, if it has none, locks the shard.
func (s *Shard) AskOrLock(tag uint64, now int64) (wait int64, known bool) {
	if wait, known = s.Ask(tag, now, true); known {
		return wait, true
	}
	if !s.mu.TryLock() {
		// The holder may be opening the gate. If all who waited closed it in
		// turn, each would send the others back to the lock.
		s.mu.Lock()
		if wait, known = s.Ask(tag, now, true); known {
			s.mu.Unlock()
			return wait, true
		}
	}
	s.enter(now)
	return 0, false
}
