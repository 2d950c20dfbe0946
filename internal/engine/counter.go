package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/sketch"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Counter is the counts of one rule, for all keys. It outlives reloads that
// change nothing about how the rule counts.
type Counter struct {
	engine *Engine
	id     string
	salt   uint64 // keeps its notes apart from those of other counters
	space  table.Space
	// owner is the rule in force, whose limit says which keys are worth keeping.
	owner atomic.Pointer[rule]

	method   method
	window   algo.Window
	bucket   algo.Bucket
	log      algo.Log
	distinct algo.Distinct
	sketch   *sketch.Sketch
	// shift is added to a window's time, to line its sub-windows up with the fleet's.
	shift atomic.Int64

	saturated  atomic.Bool
	shadowBans *ban.Scope
}

// method is an algorithm, in a form that is quick to switch on.
type method uint8

const (
	byWindow method = iota
	byTokens
	byLeak
	byLog
	byDistinct
	bySketch
)

// counterID is the same for two rules, in any process, exactly when one can go on from the other's counts.
func counterID(policyID string, r *rule) string {
	c := &r.config
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s %d %d %d %q %q %d/%d %q",
		cmp.Or(c.ID, policyID), c.Name, c.Algorithm, c.Rate.Window, c.Buckets, c.Size, c.Part, r.keyer.spelling, c.Prefix.V4, c.Prefix.V6, c.CountStatus))
	return hex.EncodeToString(sum[:8])
}

func (e *Engine) newCounter(id string, r *rule) (c *Counter, err error) {
	c = &Counter{engine: e, id: id, salt: key.NewSeed()[0], shadowBans: ban.NewScope(r.policy.Name(), true)}
	c.owner.Store(r)
	switch window := r.config.Rate.Window; r.config.Algorithm {
	case config.SlidingWindow:
		c.method, c.window = byWindow, algo.NewWindow(window, r.config.Buckets)
	case config.TokenBucket:
		c.method, c.bucket = byTokens, algo.NewBucket(window)
	case config.LeakyBucket:
		c.method, c.bucket = byLeak, algo.NewBucket(window)
	case config.SlidingLog:
		c.method, c.log = byLog, algo.NewLog(window)
	case config.Distinct:
		c.method, c.distinct = byDistinct, algo.NewDistinct(window)
	case config.Sketch:
		c.method, c.sketch = bySketch, sketch.New(int64(r.config.Size), window)
	}
	c.space, err = e.table.Register(c)
	return c, err
}

// hash returns where a key's state is. The one key of each global rule has a
// place of its own, so that such rules share neither a lock nor a segment.
func (c *Counter) hash(k key.Key) uint64 {
	if k == (key.Key{}) {
		return c.salt
	}
	return c.engine.seed.Hash(k)
}

func (c *Counter) retire() { c.engine.table.Retire(c.space) }

// wait returns the time until a key's state allows one more request. For a
// leaky bucket that is the request's time in the queue. A sketch has no state
// in the table, and so is not served here or below.
func (c *Counter) wait(s table.State, now int64, l limit) time.Duration {
	switch c.method {
	case byWindow:
		return c.window.Wait(s, now+c.shift.Load(), l.count)
	case byTokens:
		return c.bucket.Wait(s, now, l.count, l.capacity)
	case byLeak:
		return c.bucket.Wait(s, now, l.count, 1)
	case byLog:
		return c.log.Wait(s, now, l.count)
	default:
		return c.distinct.Wait(s, now, l.count)
	}
}

// add counts a request, whatever the limit. full is the limit before `adaptive`.
func (c *Counter) add(cell *table.Cell, now int64, l, full limit, value uint32) {
	switch c.method {
	case byWindow:
		c.window.Add(cell, now+c.shift.Load(), 1)
	case byTokens:
		c.bucket.Add(cell, now, 1, l.count, l.capacity)
	case byLeak:
		c.bucket.Add(cell, now, 1, l.count, l.capacity+1)
	case byLog:
		c.log.Add(cell, now, full.count)
	default:
		c.distinct.Add(cell, now, value, full.count)
	}
}

func (c *Counter) standing(s table.State, at int64, l limit) (standing table.Standing) {
	switch c.method {
	case byWindow:
		standing = c.window.Standing(s, at+c.shift.Load())
		standing.Expires -= c.shift.Load()
	case byTokens, byLeak:
		standing = c.bucket.Standing(s, at, l.count)
	case byLog:
		standing = c.log.Standing(s, at)
	default:
		standing = c.distinct.Standing(s, at)
	}
	standing.Limit = l.capacity
	return standing
}

// usage returns how much of the limit a key has taken, and the time until it gets some back.
func (c *Counter) usage(cell *table.Cell, now int64, l limit) (used int, reset time.Duration) {
	if !cell.Found {
		return 0, 0
	}
	if used = min(c.standing(cell.State, now, l).Used, l.capacity); used == 0 {
		return 0, 0
	}
	if c.method == byTokens || c.method == byLeak {
		return used, c.bucket.Wait(cell.State, now, l.count, used)
	}
	return used, c.wait(cell.State, now, limit{used, used})
}

// Assess implements table.Kind.
func (c *Counter) Assess(s table.State, at int64) table.Standing {
	r := c.owner.Load()
	standing := c.standing(s, at, r.limitNow())
	if r.keyer.form == byNothing {
		standing.Limit = table.Pinned
	}
	return standing
}

// A topic is something that a counter notes about a key, beside its count.
type topic uint64

const (
	// strikes holds their number, until they lapse.
	strikes topic = iota + 1
	// challenged lasts while navigations are challenged whatever the count.
	challenged
	// refusedByFleet lasts until the fleet will admit the key. It holds the limit's tag.
	refusedByFleet
	topics
)

// findNote points cell at a key's note, which is in the same shard as its count.
func (c *Counter) findNote(s *table.Shard, cell *table.Cell, t topic, hash uint64) {
	s.Find(cell, c.engine.notes, hash^(c.salt+uint64(t))*0x9e3779b97f4a7c15)
}

// note returns a note's number and deadline, or zeros. The shard is locked.
func (c *Counter) note(s *table.Shard, t topic, hash uint64) (n int, until int64) {
	var cell table.Cell
	c.findNote(s, &cell, t, hash)
	return algo.Note{}.Get(cell.State, s.Now())
}

func (c *Counter) setNote(s *table.Shard, t topic, hash uint64, n int, until int64) {
	var cell table.Cell
	c.findNote(s, &cell, t, hash)
	algo.Note{}.Set(&cell, n, until)
}

// Forget drops a key's count and notes.
func (c *Counter) Forget(k key.Key) {
	hash := c.hash(k)
	s := c.engine.table.Shard(hash)
	s.Lock(0)
	defer s.Unlock()
	var cell table.Cell
	s.Find(&cell, c.space, hash)
	cell.Clear()
	for t := strikes; t < topics; t++ {
		c.findNote(s, &cell, t, hash)
		cell.Clear()
	}
}
