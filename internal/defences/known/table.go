package known

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// shards keeps the doubling of one short enough for the request path.
	shards = 64
	ways   = 16
	// mostKnown leaves each set room for the clients that are yet to become known.
	mostKnown = ways - 2
	setBytes  = int64(unsafe.Sizeof(set{}))
)

// Table is safe for concurrent use.
type Table struct {
	// seed keeps clients from aiming IDs at one set.
	seed     [2]uint64
	onChange func(Reputation)
	mostSets atomic.Int64 // in a shard
	bytes    atomic.Int64
	shards   [shards]shard
}

type shard struct {
	mu   sync.Mutex
	sets []set
}

type set struct {
	ids     [ways]ID
	records [ways]record
}

// NewTable returns an empty table. onChange, which may be nil, hears of reputation
// that was earned here and is worth storing. It is called on the request path.
func NewTable(ceiling int64, onChange func(Reputation)) *Table {
	t := &Table{seed: [2]uint64{rand.Uint64(), rand.Uint64() | 1}, onChange: onChange}
	t.SetCeiling(ceiling, 0)
	return t
}

// SetCeiling changes the bytes that the table may take, and shrinks it to them.
func (t *Table) SetCeiling(bytes, now int64) {
	most := max(bytes/shards/setBytes, 1)
	t.mostSets.Store(most)
	for i := range t.shards {
		t.shards[i].locked(func(s *shard) {
			if len(s.sets) > int(most) {
				t.resize(s, int(most), now)
			}
		})
	}
}

func (s *shard) locked(f func(*shard)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s)
}

// Bytes returns the memory that the table takes.
func (t *Table) Bytes() int64 { return t.bytes.Load() }

func (t *Table) hash(id ID) uint64 {
	hi, lo := bits.Mul64(uint64(id)^t.seed[0], t.seed[1])
	hi, lo = bits.Mul64(hi^lo, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

func (t *Table) shardOf(id ID) *shard { return &t.shards[t.hash(id)%shards] }

func (t *Table) setOf(s *shard, id ID) *set {
	at, _ := bits.Mul64(t.hash(id), uint64(len(s.sets)))
	return &s.sets[at]
}

func (s *set) find(id ID) *record {
	for i := range s.ids {
		if s.ids[i] == id {
			return &s.records[i]
		}
	}
	return nil
}

// open returns an ID's record, up to date, and makes one if there is none. The shard is locked.
func (t *Table) open(s *shard, id ID, now int64) *record {
	if s.sets == nil {
		t.resize(s, 1, now)
	}
	r := t.setOf(s, id).find(id)
	if r == nil {
		for most := int(t.mostSets.Load()); len(s.sets) < most && t.setOf(s, id).ids[mostKnown-1] != 0; {
			t.resize(s, min(2*len(s.sets), most), now)
		}
		r = t.setOf(s, id).insert(id, now)
	}
	r.age(now)
	return r
}

// insert takes a free slot, or that of the unknown client that matters least.
func (s *set) insert(id ID, now int64) *record {
	victim, least := 0, float32(math.MaxFloat32)
	for i := range s.ids {
		r := &s.records[i]
		if s.ids[i] == 0 {
			victim = i
			break
		}
		if r.known(now) {
			continue
		}
		if r.age(now); r.weight(now) < least {
			victim, least = i, r.weight(now)
		}
	}
	s.ids[victim], s.records[victim] = id, record{tick: uint32(now >> tickShift)}
	return &s.records[victim]
}

// trim takes the reputation of the client with the least, if too many have any. It spares the half that came first.
func (s *set) trim(now int64) {
	known := make([]*record, 0, ways)
	for i := range s.records {
		if r := &s.records[i]; r.known(now) {
			known = append(known, r)
		}
	}
	if len(known) > mostKnown {
		slices.SortFunc(known, func(a, b *record) int { return cmp.Compare(a.since, b.since) })
		weakest := slices.MinFunc(known[mostKnown/2:], func(a, b *record) int { return cmp.Compare(a.worth(), b.worth()) })
		weakest.since, weakest.seen = 0, 0
	}
}

func (t *Table) resize(s *shard, sets int, now int64) {
	old := s.sets
	s.sets = make([]set, sets)
	t.bytes.Add(int64(sets-len(old)) * setBytes)
	for i := range old {
		for way, id := range old[i].ids {
			if id != 0 {
				to := t.setOf(s, id)
				*to.insert(id, now) = old[i].records[way]
				if to.ids[mostKnown] != 0 {
					to.trim(now)
				}
			}
		}
	}
}

// Ask charges a request to a client, or refunds a negative cost. If price is positive and the client has that
// much credit, it pays with that instead.
func (t *Table) Ask(id ID, now int64, cost, price float64) Client {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := t.open(s, id, now)
	credited := price > 0 && r.credit > float32(price)
	if credited {
		r.credit -= float32(price)
	} else {
		r.asked = max(r.asked+float32(cost), 0)
	}
	c := r.client(now)
	c.Credited = credited
	return c
}

// Grant sets a client's credit, which lapses when it pauses for ten seconds.
func (t *Table) Grant(id ID, now int64, credit float64) {
	t.shardOf(id).locked(func(s *shard) { t.open(s, id, now).credit = float32(credit) })
}

// Succeed notes that an address had a successful answer outside attacks.
func (t *Table) Succeed(address ID, now int64) {
	t.succeed(address, now, func(r *record) bool {
		r.sponsored = max(r.sponsored, 1)
		return true
	})
}

// SucceedFrom is Succeed for a session or a pass. Clients can invent those, so one address can make only so many known.
func (t *Table) SucceedFrom(id, address ID, now int64) {
	ripe := false
	t.succeed(id, now, func(r *record) bool {
		next := *r
		next.succeed(now)
		ripe = next.known(now) && !r.known(now)
		return !ripe
	})
	if ripe {
		t.shardOf(address).locked(func(s *shard) { ripe = t.open(s, address, now).sponsor(now) })
	}
	if ripe {
		t.succeed(id, now, func(*record) bool { return true })
	}
}

func (t *Table) succeed(id ID, now int64, counts func(*record) bool) {
	var news Reputation
	t.shardOf(id).locked(func(s *shard) {
		if r := t.open(s, id, now); counts(r) && r.succeed(now) {
			news = r.reputation(id)
			t.setOf(s, id).trim(now)
		}
	})
	if news.ID != 0 && t.onChange != nil {
		t.onChange(news)
	}
}

// Look returns a client, and changes nothing.
func (t *Table) Look(id ID, now int64) (c Client) {
	t.shardOf(id).locked(func(s *shard) {
		if s.sets == nil {
			return
		}
		if found := t.setOf(s, id).find(id); found != nil {
			r := *found
			r.age(now)
			c = r.client(now)
		}
	})
	return c
}

// Merge takes in reputation from the state file or another node, and reports whether it was news.
func (t *Table) Merge(other Reputation, now int64) (news bool) {
	theirs := record{since: other.Since, seen: min(other.Seen, seconds(now+int64(time.Hour)))}
	if other.ID == 0 || theirs.since > theirs.seen || !theirs.known(now) {
		return false
	}
	t.shardOf(other.ID).locked(func(s *shard) {
		r := t.open(s, other.ID, now)
		before := *r
		if !r.known(now) {
			r.since, r.seen = theirs.since, theirs.seen
		}
		r.since, r.seen = min(r.since, theirs.since), max(r.seen, theirs.seen)
		if other.Usual > r.usual {
			r.usual = other.Usual
		}
		if other.Address {
			r.sponsored = max(r.sponsored, 1)
		}
		news = *r != before
		t.setOf(s, other.ID).trim(now)
	})
	return news
}

// Each visits every known client, with a lock held.
func (t *Table) Each(now int64, visit func(Reputation)) {
	for i := range t.shards {
		t.shards[i].locked(func(s *shard) {
			for j := range s.sets {
				for way, id := range s.sets[j].ids {
					if r := &s.sets[j].records[way]; r.known(now) {
						visit(r.reputation(id))
					}
				}
			}
		})
	}
}
