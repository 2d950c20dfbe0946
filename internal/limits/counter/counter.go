// Package counter joins an algorithm to its part of a table: the counts of one
// rule for all keys, and the notes that go with them.
package counter

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Store is a table that counters share.
type Store struct {
	*table.Table
	seed  key.Seed
	notes table.Space
}

// NewStore returns an empty store that grows up to ceiling bytes.
func NewStore(ceiling int64) *Store {
	s := &Store{Table: table.New(ceiling), seed: key.NewSeed()}
	s.notes, _ = s.Register(noteKind{}) // an empty table has room
	return s
}

// Hash returns 64 bits for a key, which clients cannot predict.
func (s *Store) Hash(k key.Key) uint64 { return s.seed.Hash(k) }

// Counter is the counts of one rule, for all keys. Its methods that take a
// table.Ref need the shard locked. The others lock it themselves.
type Counter struct {
	algo.Algorithm
	// Each of these is the same algorithm if it is of that kind, and otherwise nil.
	Shared   algo.Shared
	Periodic algo.Periodic
	Leasing  algo.Leasing

	store    *Store
	table    *table.Table // the store's
	space    table.Space
	salt     uint64 // keeps its notes apart from those of other counters
	limit    func() *algo.Limit
	onChange func(k key.Key, cleared bool)
	// global is the hash of the one key of `key global`, which is evicted last.
	global   uint64
	isGlobal bool
	// notesEnd has, for each topic, a time that no note outlasts.
	notesEnd  [topics]atomic.Int64
	alignment alignment
}

// Options are what a counter needs beside its rule.
type Options struct {
	// Limit returns the limit in force, which says which keys are worth keeping.
	Limit func() *algo.Limit
	// OnChange hears of each key whose Periodic count may have changed. The key's shard is locked.
	OnChange func(k key.Key, cleared bool)
	// Global means that the rule has one key for all clients. Such counters
	// share a lock if they have the same Group, a hash.
	Global bool
	Group  uint64
}

// New returns an empty counter for a rule with an algorithm, whose defaults are filled in.
func (s *Store) New(rule *config.Rule, o Options) (c *Counter, err error) {
	c = &Counter{Algorithm: algo.New(rule), store: s, table: s.Table, salt: rand.Uint64(), limit: o.Limit, onChange: o.OnChange, global: table.LockedLast(o.Group), isGlobal: o.Global}
	c.Shared, _ = c.Algorithm.(algo.Shared)
	c.Periodic, _ = c.Algorithm.(algo.Periodic)
	c.Leasing, _ = c.Algorithm.(algo.Leasing)
	if c.BlockBytes(config.MaxExactCount) >= table.LargeBlock { // several would not fit one segment
		c.global = c.salt
	}
	c.space, err = s.Register(c)
	return c, err
}

// Retire drops the counts. The counter stays safe to use.
func (c *Counter) Retire() { c.store.Retire(c.space) }

// Hash returns the hash by which the other methods know a key.
func (c *Counter) Hash(k key.Key) uint64 {
	if k == (key.Key{}) {
		return c.global
	}
	return c.store.Hash(k)
}

// GlobalHash is Hash of the zero key.
func (c *Counter) GlobalHash() uint64 { return c.global }

// Salt returns a random number that tells the counter from others.
func (c *Counter) Salt() uint64 { return c.salt }

// Ref returns where a key's count is.
func (c *Counter) Ref(hash uint64) table.Ref {
	return table.Ref{Shard: c.table.Shard(hash), Space: c.space, Hash: hash}
}

// With calls use with the key's shard locked.
func (c *Counter) With(hash uint64, now int64, use func(table.Ref)) {
	r := c.Ref(hash)
	r.Shard.With(now, func() { use(r) })
}

// Assess implements table.Kind.
func (c *Counter) Assess(s table.State, at int64) table.Retention {
	l := c.limit()
	retention := c.Retention(s, at, l)
	if retention.Limit = l.Capacity; c.isGlobal {
		retention.Limit = table.Pinned
	}
	return retention
}

// Forget drops a key's count and notes.
func (c *Counter) Forget(k key.Key) {
	c.With(c.Hash(k), 0, func(r table.Ref) {
		if r.Clear(); c.Periodic != nil {
			c.Periodic.Clear(r, c.Periodic.End(r.Now()))
			c.onChange(k, true)
		}
		for t := range topics {
			c.note(r, t).Clear()
		}
	})
}

// Merge raises a key's count to a fleet's, and returns what the key has used and the time until it may pass.
func (c *Counter) Merge(k key.Key, v algo.View, now int64, offset time.Duration) (used int, wait time.Duration) {
	l := c.limit()
	c.With(c.Hash(k), now, func(r table.Ref) {
		c.Shared.Merge(r, l, v, offset)
		if v.Report != nil {
			c.onChange(k, false)
		}
		used, _ = c.Usage(r, l)
		wait = c.Wait(r, l, algo.Cost{N: 1})
	})
	return used, wait
}

// Saturated reports whether the counts are estimates that too many keys have spoilt.
func (c *Counter) Saturated(now int64) bool {
	estimate, ok := c.Algorithm.(algo.Estimating)
	return ok && estimate.Saturated(now, c.limit())
}
