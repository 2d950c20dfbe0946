package ban

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// RecordBytes is what a record is charged: up to 140 bytes in its shard, and
	// room for the garbage that Go lets grow in step with them.
	RecordBytes = 208
	// shardCount keeps a walk over one shard short enough to hold its lock.
	shardCount = 64
	// candidates is how many records are compared to find one to evict.
	candidates = 16
	// Shadow bans stop once one part in shadowShare of the list is in use, and so displace no real ones.
	shadowShare = 4
	// sweepStep is the time after which the next shard is due for a sweep.
	sweepStep = int64(250 * time.Millisecond)
	// sweepsOverdue leaves a regular caller of Sweep time to be late.
	sweepsOverdue = 8 * sweepStep
)

// List is safe for concurrent use. Times are Unix nanoseconds.
type List struct {
	seed      key.Seed
	capacity  atomic.Int64
	count     atomic.Int64
	evicted   atomic.Uint64
	swept     atomic.Int64 // the time of the last Sweep
	nextSweep atomic.Uint32
	scopes    sync.Map // by policy
	shards    [shardCount]shard
}

// NewList returns an empty list that keeps its records within the given bytes.
func NewList(bytes int64) *List {
	l := &List{seed: key.NewSeed()}
	for i := range l.shards {
		l.shards[i].seed = &l.seed
	}
	l.SetCeiling(bytes)
	return l
}

// SetCeiling changes the bytes that the list may take, and evicts down to them.
func (l *List) SetCeiling(bytes int64) {
	l.capacity.Store(bytes / RecordBytes)
	for i := 0; l.count.Load() > l.capacity.Load(); i++ {
		l.shrink(&l.shards[i%shardCount])
	}
}

func (l *List) shrink(sh *shard) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	l.evict(sh, 0)
}

// Bytes returns the memory that the records take.
func (l *List) Bytes() int64 { return l.count.Load() * RecordBytes }

// Evicted counts the bans in force that were given up for room.
func (l *List) Evicted() uint64 { return l.evicted.Load() }

func (l *List) shard(k key.Key) *shard { return &l.shards[l.seed.Hash(k)%shardCount] }

// Find returns the ban of exactly that key.
func (l *List) Find(s *Scope, k key.Key, now int64) Hit {
	sh := l.shard(k)
	sh.mu.RLock()
	defer sh.mu.RUnlock()
	r := sh.find(subject{s, k})
	if r == nil || r.until <= now {
		return Hit{}
	}
	return Hit{r.until, r.rule.Value()}
}

// Terms are those of an automatic ban.
type Terms struct {
	Rule       string
	Client     netip.Addr
	First, Max time.Duration
}

// Escalate bans a key for twice as long as the last time, if that is still
// remembered. It does nothing to a key that is banned already.
func (l *List) Escalate(s *Scope, k key.Key, now int64, terms Terms) (Ban, bool) {
	return l.update(subject{s, k}, now, func(old record) (record, bool) {
		r := record{client: terms.Client, rule: unique.Make(terms.Rule)}
		if old.forget > now {
			r.level = old.level + 1
		}
		length := int64(min(math.Ldexp(float64(terms.First), r.level), float64(terms.Max)))
		r.until, r.forget = now+length, now+length+int64(terms.Max)
		return r, old.until <= now
	})
}

// Put stores a ban replacing any other of its key.
func (l *List) Put(s *Scope, b Ban, now int64) {
	l.update(subject{s, b.Key}, now, func(record) (record, bool) { return recordOf(b), true })
}

// Merge stores a ban that was made elsewhere, and reports whether it was news:
// a manual ban with another end, or an automatic one with a later end.
func (l *List) Merge(s *Scope, b Ban, now int64) bool {
	// The same ban arrives with ends that differ by the clocks that it passed through.
	const jitter = int64(time.Second / 2)
	_, news := l.update(subject{s, b.Key}, now, func(old record) (record, bool) {
		r := recordOf(b)
		return r, r.forget > now && (r.until > old.until+jitter || r.manual() && r.until < old.until-jitter)
	})
	return news
}

func recordOf(b Ban) record {
	r := record{until: b.Until.UnixNano(), client: b.Client, rule: unique.Make(b.Rule), level: b.Level}
	r.forget = r.until
	if b.Forget.After(b.Until) {
		r.forget = b.Forget.UnixNano()
	}
	return r
}

func (l *List) update(of subject, now int64, change func(old record) (record, bool)) (Ban, bool) {
	sh := l.shard(of.key)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	var old record
	stored := sh.find(of)
	known := stored != nil
	if known {
		old = *stored
	}
	r, ok := change(old)
	if !ok || !known && of.scope.shadow && l.count.Load() >= l.capacity.Load()/shadowShare {
		return Ban{}, false
	}
	if known {
		*stored = r
	} else {
		if l.count.Add(1) > l.capacity.Load() {
			l.evict(sh, now)
		}
		sh.add(entry{of, r})
	}
	sh.soonest = min(sh.soonest, r.forget)
	of.scope.note(of.key, r.until)
	return r.export(of), true
}

// evict drops the least valuable of a few records: a shadow one, else the
// automatic one that ends or ended first, else a manual one.
func (l *List) evict(sh *shard, now int64) {
	count := len(sh.entries)
	if count == 0 {
		return
	}
	victim, least, start := 0, int64(math.MaxInt64), rand.IntN(count)
	for i := range min(count, candidates) {
		// Neighbours are of an age, so the candidates are spread out.
		at := (start + i*max(count/candidates, 1)) % count
		e := &sh.entries[at]
		worth := e.until
		switch {
		case e.scope.shadow:
			worth -= math.MaxInt64
		case e.manual() && e.until > now:
			worth = math.MaxInt64 - 1
		}
		if worth < least {
			victim, least = at, worth
		}
	}
	if e := &sh.entries[victim]; e.until > now && !e.scope.shadow {
		l.evicted.Add(1)
	}
	sh.delete(victim)
	l.count.Add(-1)
}

// Overdue reports whether there are records, and Sweep has not been called for some seconds.
func (l *List) Overdue(now int64) bool {
	return now-l.swept.Load() > sweepsOverdue && l.count.Load() > 0
}

// Sweep drops the forgotten records of a shard for each sweepStep since the last call, and at least of one.
func (l *List) Sweep(now int64) {
	for range min(max((now-l.swept.Swap(now))/sweepStep, 1), shardCount) {
		l.sweep(&l.shards[l.nextSweep.Add(1)%shardCount], now)
	}
}

func (l *List) sweep(sh *shard, now int64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if now < sh.soonest {
		return
	}
	sh.soonest = math.MaxInt64
	l.drop(sh, func(_ subject, r record) bool {
		if r.forget > now {
			sh.soonest = min(sh.soonest, r.forget)
		}
		return r.forget <= now
	})
}

// Remove drops the records that pick chooses, and returns the real ones among them.
func (l *List) Remove(pick func(Ban) bool) (removed []Ban) {
	for i := range l.shards {
		removed = l.remove(&l.shards[i], pick, removed)
	}
	return removed
}

func (l *List) remove(sh *shard, pick func(Ban) bool, removed []Ban) []Ban {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	l.drop(sh, func(of subject, r record) bool {
		b := r.export(of)
		picked := pick(b)
		if picked && !of.scope.shadow {
			removed = append(removed, b)
		}
		return picked
	})
	return removed
}

// drop needs the shard locked.
func (l *List) drop(sh *shard, pick func(subject, record) bool) {
	for i := len(sh.entries) - 1; i >= 0; i-- {
		if e := &sh.entries[i]; pick(e.subject, e.record) {
			sh.delete(i)
			l.count.Add(-1)
		}
	}
}
