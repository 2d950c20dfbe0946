package table

// With calls use with the shard locked, and unlocks it even if use panics. The
// shard's time becomes now, unless it has seen a later one, so state never meets
// a clock that runs backwards.
func (s *Shard) With(now int64, use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(now)
	use()
}

func (s *Shard) enter(now int64) {
	if s.gate.word.Load()&gateVersion != 0 {
		s.closeGate()
	}
	s.now = max(s.now, now)
}

// MaxLocked is the most shards that can be locked at once.
const MaxLocked = 64

// ShardSet is some of a table's shards. The zero value is empty.
type ShardSet struct {
	n int
	// numbers ascend, so that all callers lock in the same order.
	numbers [MaxLocked]uint8
}

// Add adds the shard of a key's hash.
func (set *ShardSet) Add(hash uint64) {
	number := uint8(hash % Shards)
	for _, known := range set.numbers[:set.n] {
		if known == number {
			return
		}
	}
	for i, known := range set.numbers[:set.n] {
		set.numbers[i], number = min(known, number), max(known, number)
	}
	set.numbers[set.n] = number
	set.n++
}

// LockedLast changes a hash so that its shard is among the last of a set to be
// locked, and the first to be unlocked. That is for a key that many requests share.
func LockedLast(hash uint64) uint64 { return hash | (Shards - Shards/16) }

// With is Shard.With for all the shards of a set at once.
func (t *Table) With(set *ShardSet, now int64, use func()) {
	held := 0
	defer func() {
		for ; held > 0; held-- {
			t.shards[set.numbers[held-1]].mu.Unlock()
		}
	}()
	for _, number := range set.numbers[:set.n] {
		s := &t.shards[number]
		s.mu.Lock()
		held++
		s.enter(now)
	}
	use()
}
