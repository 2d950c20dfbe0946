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

// ShardSet is some of a table's shards. The zero value is empty.
type ShardSet struct {
	n int
	// numbers ascend, so that all callers lock in the same order.
	numbers [Shards]uint8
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

// With is Shard.With for all the shards of a set at once.
func (t *Table) With(set *ShardSet, now int64, use func()) {
	held := 0
	defer func() {
		for _, number := range set.numbers[:held] {
			t.shards[number].mu.Unlock()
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
