package algo_test

import (
	"flag"
	"math/big"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "200")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// A subject is an algorithm, and a model is its plain counterpart.
type subject struct {
	wait     func(s table.State, now int64) time.Duration
	add      func(c *table.Cell, now int64)
	take     func(c *table.Cell, now int64) time.Duration // optional
	standing func(s table.State, at int64) table.Standing
}

func (s subject) Assess(state table.State, at int64) table.Standing { return s.standing(state, at) }

type model struct {
	admits func(now int64) bool
	add    func(now int64)
}

var windows = rapid.SampledFrom([]time.Duration{
	125 * time.Millisecond, 500 * time.Millisecond, time.Second, 7 * time.Second, time.Minute, time.Hour, 31 * 24 * time.Hour,
})

// compare sends the same bursts to both, and returns the times that were
// admitted. Pauses run from nothing to beyond the wrap of every 32-bit time.
func compare(t *rapid.T, window time.Duration, limit int, s subject, m model, before func()) (admitted []int64) {
	tb := table.New(64 << 20)
	space, _ := tb.Register(s)
	shard, now := tb.Shard(7), rapid.Int64Range(0, 2e18).Draw(t, "start")
	pauses := rapid.OneOf(
		rapid.Int64Range(0, int64(window)/50), rapid.Int64Range(0, int64(window)/4), rapid.Int64Range(0, 2*int64(window)),
		rapid.SampledFrom([]int64{int64(window), int64(window) - 1, 1 << 32 * 1e4, 1 << 32 * 1e6}),
	)
	bursts := rapid.OneOf(rapid.IntRange(1, 3), rapid.IntRange(1, limit+1))
	if rapid.Bool().Draw(t, "trickle") { // a request or two in most sub-windows
		pauses, bursts = rapid.Int64Range(int64(window)/25, int64(window)/4), rapid.IntRange(1, 3)
	}
	for range 60 {
		now += pauses.Draw(t, "pause")
		if rapid.IntRange(0, 5).Draw(t, "tidy") == 0 {
			for range table.Shards {
				tb.Maintain(now)
			}
		}
		for range bursts.Draw(t, "burst") {
			before()
			var cell table.Cell
			shard.Lock(now)
			shard.Find(&cell, space, 7)
			wait := int64(s.wait(cell.State, now))
			if s.take != nil && rapid.Bool().Draw(t, "take") {
				wait = int64(s.take(&cell, now))
			} else if wait == 0 {
				s.add(&cell, now)
			}
			shard.Unlock()
			if (wait == 0) != m.admits(now) {
				t.Fatalf("at %d the wait is %d, but the model disagrees", now, wait)
			}
			if wait > 0 {
				if m.admits(now+wait-1) || !m.admits(now+wait) {
					t.Fatalf("at %d the wait is %d, which is not when the model first admits", now, wait)
				}
				break
			}
			m.add(now)
			admitted = append(admitted, now)
		}
	}
	return admitted
}

func neverOver(t *rapid.T, admitted []int64, window time.Duration, limit int) {
	for i := limit; i < len(admitted); i++ {
		if admitted[i]-admitted[i-limit] < int64(window) {
			t.Fatalf("%d requests were admitted within %v", limit+1, time.Duration(admitted[i]-admitted[i-limit]))
		}
	}
}

// lastN is a model that admits when the limit-th latest request no longer counts.
func lastN(limit int, counts func(then, now int64) bool) model {
	var times []int64
	return model{
		admits: func(now int64) bool { return len(times) < limit || !counts(times[len(times)-limit], now) },
		add:    func(now int64) { times = append(times, now) },
	}
}

func TestWindowCountsWholeSubWindowsAndIsNeverOver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, buckets := windows.Draw(t, "window"), rapid.OneOf(rapid.IntRange(6, 20), rapid.IntRange(2, 120)).Draw(t, "buckets")
		limit := rapid.OneOf(rapid.IntRange(5, 20), rapid.IntRange(1, 600)).Draw(t, "limit")
		w := algo.NewWindow(window, buckets)
		epoch := func(at int64) int64 { return at / 1e6 * int64(buckets) / window.Milliseconds() }
		neverOver(t, compare(t, window, limit, subject{
			wait:     func(s table.State, now int64) time.Duration { return w.Wait(s, now, limit) },
			add:      func(c *table.Cell, now int64) { w.Add(c, now, 1) },
			take:     func(c *table.Cell, now int64) time.Duration { return w.Take(c, now, limit) },
			standing: w.Standing,
		}, lastN(limit, func(then, now int64) bool { return epoch(now)-epoch(then) <= int64(buckets) }), func() {}), window, limit)
	})
}

func TestWindowWidensItsCountersAsTheyFill(t *testing.T) {
	w := algo.NewWindow(time.Minute, 60)
	tb := table.New(1 << 20)
	space, _ := tb.Register(subject{standing: w.Standing})
	var cell table.Cell
	now, total := int64(1e18), 0
	for _, step := range []struct{ n, bytes int }{{1, 0}, {1, 0}, {1, 0}, {1, 0}, {96, 62}, {155, 62}, {1, 124}, {65279, 124}, {1, 248}, {1e9, 248}} {
		now, total = now+int64(time.Second), total+step.n
		tb.Shard(0).Lock(now)
		tb.Shard(0).Find(&cell, space, 0)
		w.Add(&cell, now, step.n)
		tb.Shard(0).Unlock()
		if used := w.Used(cell.State, now); used != total || len(cell.Block) != step.bytes {
			t.Fatalf("a count of %d reads %d in %d bytes, want %d bytes", total, used, len(cell.Block), step.bytes)
		}
	}
}

func TestLogIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, limit := windows.Draw(t, "window"), rapid.IntRange(1, 600).Draw(t, "limit")
		l := algo.NewLog(window)
		neverOver(t, compare(t, window, limit, subject{
			wait:     func(s table.State, now int64) time.Duration { return l.Wait(s, now, limit) },
			add:      func(c *table.Cell, now int64) { l.Add(c, now, limit) },
			standing: l.Standing,
		}, lastN(limit, func(then, now int64) bool { return then > now-int64(window) }), func() {}), window, limit)
	})
}

func TestBucketFollowsExactFractionsOfTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := windows.Draw(t, "window")
		count := rapid.OneOf(rapid.IntRange(1, 100), rapid.IntRange(1, 1e9)).Draw(t, "count")
		burst := rapid.IntRange(1, 60).Draw(t, "burst")
		b := algo.NewBucket(window)
		one, full := big.NewRat(1, 1), big.NewRat(int64(burst), 1)
		tokens, last := full, int64(0)
		at := func(now int64) *big.Rat {
			gained := big.NewRat(now-now%b.Tick()-last, int64(window))
			if gained.Mul(gained, big.NewRat(int64(count), 1)).Add(gained, tokens).Cmp(full) > 0 || tokens == full {
				return full
			}
			return gained
		}
		compare(t, window, burst, subject{
			wait:     func(s table.State, now int64) time.Duration { return b.Wait(s, now, count, burst) },
			add:      func(c *table.Cell, now int64) { b.Add(c, now, 1, count, burst) },
			take:     func(c *table.Cell, now int64) time.Duration { return b.Take(c, now, count, burst) },
			standing: func(s table.State, at int64) table.Standing { return b.Standing(s, at, count) },
		}, model{
			admits: func(now int64) bool { return at(now).Cmp(one) >= 0 },
			add:    func(now int64) { tokens, last = new(big.Rat).Sub(at(now), one), now-now%b.Tick() },
		}, func() {})
	})
}

func TestDistinctCountsEachValueOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, limit := windows.Draw(t, "window"), rapid.IntRange(1, 30).Draw(t, "limit")
		d := algo.NewDistinct(window)
		var value uint32
		lastUse := map[uint32]int64{}
		compare(t, window, limit, subject{
			wait: func(s table.State, now int64) time.Duration {
				if d.Knows(s, now, value) {
					return 0
				}
				return d.Wait(s, now, limit)
			},
			add:      func(c *table.Cell, now int64) { d.Add(c, now, value, limit) },
			standing: d.Standing,
		}, model{
			admits: func(now int64) bool {
				var live []uint32
				for v, then := range lastUse {
					if then > now-int64(window) {
						live = append(live, v)
					}
				}
				return len(live) < limit || slices.Contains(live, value)
			},
			add: func(now int64) { lastUse[value] = now },
		}, func() { value = rapid.Uint32Range(0, uint32(2*limit)).Draw(t, "value") })
	})
}

func TestWindowWaitsForSeveralCountsWhenItsLimitFalls(t *testing.T) {
	w := algo.NewWindow(10*time.Second, 10)
	for _, counts := range [][]int{{2, 0, 3, 1}, {2, 1, 0, 3, 1, 1, 2}, {40, 1, 0, 30, 1, 1, 2}} { // one for each form
		tb := table.New(1 << 20)
		space, _ := tb.Register(subject{standing: w.Standing})
		var cell table.Cell
		var seconds []int // of each request
		for second, n := range counts {
			if tb.Shard(0).Lock(int64(second) * 1e9); n > 0 {
				tb.Shard(0).Find(&cell, space, 0)
				w.Add(&cell, int64(second)*1e9, n)
			}
			tb.Shard(0).Unlock()
			seconds = append(seconds, slices.Repeat([]int{second}, n)...)
		}
		for limit := 1; limit <= len(seconds); limit++ {
			if got, want := w.Wait(cell.State, 8e9, limit), time.Duration(seconds[len(seconds)-limit]+11-8)*time.Second; got != want {
				t.Errorf("%v at limit %d: waits %v, want %v", counts, limit, got, want)
			}
		}
	}
}
