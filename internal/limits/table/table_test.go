package table

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

const second = int64(time.Second)

// plain is a kind whose Time is | second of last use 24 | used 8 |, of a limit of 100, for an hour.
type plain struct{}

func (plain) Assess(s State, _ int64) Retention {
	seen := int64(s.Time>>8) * second
	return Retention{Expires: seen + 3600*second, Seen: seen, Used: int(s.Time & 0xff), Limit: 100}
}

type fixture struct {
	*Table
	space Space
	now   int64
}

func newFixture(ceiling int64) *fixture {
	f := &fixture{Table: New(ceiling), now: second}
	f.space, _ = f.Register(plain{})
	return f
}

// hashOf spreads keys over the first shard alone, which keeps these tests small.
func hashOf(key int) uint64 { return rand.NewPCG(uint64(key), 1).Uint64() &^ (Shards - 1) }

func (f *fixture) with(key int, use func(*Cell)) {
	var c Cell
	s := f.Shard(hashOf(key))
	s.With(f.now, func() {
		Ref{s, f.space, hashOf(key)}.Find(&c)
		use(&c)
	})
}

func (f *fixture) put(from, to, used, block int) {
	for key := from; key < to; key++ {
		f.with(key, func(c *Cell) {
			if stamp := uint32(f.now/second)<<8 | uint32(used); block > 0 {
				c.Spill(stamp, block)
			} else {
				c.Set(stamp, 0)
			}
		})
	}
}

func (f *fixture) count(from, to int) (n int) {
	for key := from; key < to; key++ {
		f.with(key, func(c *Cell) {
			if c.Found {
				n++
			}
		})
	}
	return n
}

func TestAShardFillsTwoCacheLines(t *testing.T) {
	if size := unsafe.Sizeof(Shard{}); size != 128 && unsafe.Sizeof(uintptr(0)) == 8 {
		t.Errorf("a shard has %d bytes", size)
	}
}

func TestTheTableActsLikeAMapWhileThereIsRoom(t *testing.T) {
	f, model, random := newFixture(1<<30), map[int]State{}, rand.New(rand.NewPCG(1, 2))
	for step := range 200_000 {
		if step%20_000 == 0 {
			f.SetCeiling(96 << 20 << random.IntN(6))
		}
		key := random.IntN(1500)
		f.with(key, func(c *Cell) {
			want, known := model[key]
			if c.Found != known || c.Time != want.Time || c.Data != want.Data || !bytes.Equal(c.Block, want.Block) {
				t.Fatalf("step %d: key %d has %v, want %v", step, key, c.State, want)
			}
			switch op, stamp := random.IntN(1000), 1<<8|random.Uint32N(256); {
			case op < 300:
				c.Clear()
				delete(model, key)
				return
			case op < 700:
				c.Set(stamp, random.Uint32())
			default:
				size := 1 + random.IntN(64)
				if op == 999 {
					size = 2000 + random.IntN(3000)
				}
				c.Spill(stamp, size)
				if len(c.Block) < size || bytes.Count(c.Block, []byte{0}) != len(c.Block) {
					t.Fatalf("step %d: asked for %d zeros, got %v", step, size, c.Block)
				}
				copy(c.Block, bytes.Repeat([]byte{byte(step)}, len(c.Block)))
			}
			model[key] = State{c.Time, c.Data, bytes.Clone(c.Block)}
		})
	}
	if u := f.Usage(); u.Keys != len(model) || u.Evicted != 0 {
		t.Errorf("usage is %+v with %d keys", u, len(model))
	}
}

func TestEvictionGoesExpiredLightHeavyLimited(t *testing.T) {
	f := newFixture(8 << 20) // about 1,500 keys a shard
	f.put(0, 200, 100, 0)    // at their limit, but to expire
	f.now += 3000 * second
	f.put(1000, 1200, 100, 0) // limited
	f.put(2000, 2200, 60, 0)  // heavy
	f.put(3000, 3200, 1, 0)   // light, seen early
	f.now += 700 * second
	f.put(4000, 4200, 1, 0) // light, seen late
	next := 10_000
	for _, group := range []struct{ from, floodUses int }{{0, 1}, {3000, 1}, {4000, 1}, {2000, 100}, {1000, 100}} {
		f.now += 20 * second
		for start := next; f.count(group.from, group.from+200) > 0; next += 50 {
			if f.put(next, next+50, group.floodUses, 0); next-start > 5000 {
				t.Fatalf("group %d is never evicted", group.from)
			}
			if f.count(next+49, next+50) != 1 {
				t.Fatal("a newcomer found no room")
			}
		}
		for _, later := range map[int][]int{0: {1000, 2000, 4000}, 3000: {1000, 2000}, 4000: {1000, 2000}}[group.from] {
			if n := f.count(later, later+200); n != 200 {
				t.Errorf("when group %d had gone, %d of group %d were left", group.from, n, later)
			}
		}
		if group.from == 3000 && f.count(4000, 4200) < 50 || group.from == 2000 && f.count(1000, 1200) == 0 {
			t.Errorf("group %d did not go before the next", group.from)
		}
	}
}

func TestSlotsAndBlocksTakeMemoryFromEachOtherWithinTheCeiling(t *testing.T) {
	const ceiling = 8 << 20
	f := newFixture(ceiling)
	for round, block := range []int{0, 62, 0, LargeBlock - 1, 12, 0} {
		f.now += 60 * second
		for key := round * 10_000; key < round*10_000+3000; key++ {
			if f.put(key, key+1, 1, block); f.bytes.Load() > ceiling/Shards {
				t.Fatalf("with blocks of %d the shard took %d bytes", block, f.bytes.Load())
			}
		}
		if kept := f.count(round*10_000, round*10_000+3000); kept*(20+block) < ceiling/Shards/2 {
			t.Errorf("with blocks of %d only %d keys were kept", block, kept)
		}
	}
}

func TestMemoryIsGivenBack(t *testing.T) {
	f := newFixture(64 << 20)
	f.put(0, 100, 100, 0)
	f.put(100, 10_000, 1, 0)
	f.Reserve(60 << 20)
	f.Maintain(f.now)
	if u := f.Usage(); u.Bytes > 4<<20/Shards || f.count(0, 100) != 100 {
		t.Errorf("after a reservation the shard has %d bytes and %d limited keys", u.Bytes, f.count(0, 100))
	}
	for range Shards {
		f.Maintain(f.now + 3600*second)
	}
	if u := f.Usage(); u.Bytes != 0 || u.Keys != 0 {
		t.Errorf("after expiry the usage is %+v", u)
	}
}

func TestAReusedKindNumberInheritsNoState(t *testing.T) {
	f := newFixture(1 << 20)
	f.put(0, 10, 100, 0)
	f.Retire(f.space)
	kinds := make([]Kind, maxKinds)
	for i := 2; i < maxKinds; i++ {
		kinds[i] = plain{}
	}
	f.kinds.Store(&kinds)
	if space, err := f.Register(plain{}); err != nil || space != f.space || f.count(0, 10) != 0 {
		t.Errorf("got space %x (%v) with %d keys", space, err, f.count(0, 10))
	}
	if _, err := f.Register(plain{}); err == nil {
		t.Error("there was room for one kind too many")
	}
}

// quota is a Limiter that admits `left` requests, and counts the calls that it gets.
type quota struct {
	left, calls int
	broken      bool
}

func (q *quota) Take(r Ref) time.Duration {
	if q.left == 0 {
		return time.Hour
	}
	q.Add(r, 1)
	return 0
}

func (q *quota) Free(r Ref) (int, int64) { return q.left, r.Now() + second }

func (q *quota) Add(_ Ref, n int) {
	if q.broken {
		panic("broken")
	}
	q.left, q.calls = q.left-n, q.calls+1
}

func TestAHotKeyGetsExactlyItsQuotaWithFewLocks(t *testing.T) {
	f, q := newFixture(1<<20), &quota{left: 5000}
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 2000 {
				if f.Take(q, 1, f.space, 0, f.now) == 0 {
					admitted.Add(1)
				}
			}
		})
	}
	if wg.Wait(); admitted.Load() != 5000 || q.left != 0 || q.calls > 10 {
		t.Errorf("%d were admitted, and the limiter is %+v", admitted.Load(), q)
	}
}

func TestAPanicLeavesNoShardLocked(t *testing.T) {
	f := newFixture(1 << 20)
	var set ShardSet
	for _, hash := range []uint64{9, 0, 4, 9} {
		set.Add(hash)
	}
	for name, fail := range map[string]func(){
		"in one shard":      func() { f.Shard(4).With(0, func() { panic("broken") }) },
		"in several shards": func() { f.With(&set, 0, func() { panic("broken") }) },
		"in a limiter":      func() { f.Take(&quota{left: 1, broken: true}, 1, f.space, 4, f.now) },
		"closing a gate": func() {
			q := &quota{left: 100}
			for range 3 {
				f.Take(q, 2, f.space, 4, f.now)
			}
			q.broken = true
			f.With(&set, 0, func() {})
		},
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("there was no panic %s", name)
				}
			}()
			fail()
		}()
		for i := range f.shards {
			if !f.shards[i].mu.TryLock() {
				t.Fatalf("a panic %s left shard %d locked", name, i)
			}
			f.shards[i].mu.Unlock()
		}
	}
}
