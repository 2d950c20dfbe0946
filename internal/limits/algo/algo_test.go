package algo

import (
	"flag"
	"math/big"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "200")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// A subject is an algorithm with one key in a table of its own.
type subject struct {
	Algorithm
	limit Limit
	table *table.Table
	ref   table.Ref
}

func newSubject(rule config.Rule) *subject {
	rule = rule.WithDefaults()
	s := &subject{Algorithm: New(&rule), limit: LimitOf(&rule, 100), table: table.New(64 << 20)}
	s.ref.Shard, s.ref.Hash = s.table.Shard(7), 7
	s.ref.Space, _ = s.table.Register(s)
	return s
}

func ruleOf(a config.Algorithm, count int, window time.Duration) config.Rule {
	return config.Rule{Algorithm: a, Rate: config.Rate{Count: count, Window: window}}
}

func (s *subject) Assess(state table.State, at int64) table.Retention {
	return s.Retention(state, at, &s.limit)
}

// offer counts a request if it may pass, and returns its wait.
func (s *subject) offer(now int64, c Cost, take bool) (wait time.Duration) {
	s.ref.Shard.With(now, func() {
		if gated, ok := s.Algorithm.(Gated); ok && take && c.N == 1 {
			wait = gated.Take(s.ref, &s.limit)
		} else if wait = s.Wait(s.ref, &s.limit, c); wait == 0 {
			s.Add(s.ref, &s.limit, c)
		}
	})
	return wait
}

// A model is the plain counterpart of an algorithm.
type model struct {
	admits func(now int64, c Cost) bool
	add    func(now int64, c Cost)
}

var windows = rapid.SampledFrom([]time.Duration{
	125 * time.Millisecond, 500 * time.Millisecond, time.Second, 7 * time.Second, time.Minute, time.Hour, 31 * 24 * time.Hour,
})

// compare sends the same bursts to both, and returns a time for each unit of cost
// that was admitted. Pauses run from nothing to beyond the wrap of every 32-bit time.
func compare(t *rapid.T, rule config.Rule, m model) (admitted []int64) {
	return compareFrom(t, rapid.Int64Range(0, 2e18).Draw(t, "start"), rule, m)
}

func compareFrom(t *rapid.T, now int64, rule config.Rule, m model) (admitted []int64) {
	s, window := newSubject(rule), int64(rule.Rate.Window)
	most := min(s.limit.Capacity, 600)
	pauses := rapid.OneOf(
		rapid.Int64Range(0, window/50), rapid.Int64Range(0, window/4), rapid.Int64Range(0, 2*window),
		rapid.SampledFrom([]int64{window, window - 1, 1 << 32 * 1e4, 1 << 32 * 1e6}),
	)
	bursts, costs := rapid.OneOf(rapid.IntRange(1, 3), rapid.IntRange(1, most+1)), rapid.Just(1)
	if rapid.Bool().Draw(t, "trickle") { // a request or two in most sub-windows
		pauses, bursts = rapid.Int64Range(window/25, window/4), rapid.IntRange(1, 3)
	}
	if rapid.Bool().Draw(t, "costly") {
		costs = rapid.OneOf(rapid.IntRange(1, min(most, 4)), rapid.IntRange(1, most))
	}
	for range 60 {
		now += pauses.Draw(t, "pause")
		if rapid.IntRange(0, 5).Draw(t, "tidy") == 0 {
			for range table.Shards {
				s.table.Maintain(now)
			}
		}
		for range bursts.Draw(t, "burst") {
			c := Cost{N: costs.Draw(t, "cost"), Value: rapid.Uint64Range(0, uint64(2*most)).Draw(t, "value")}
			wait := int64(s.offer(now, c, rapid.Bool().Draw(t, "take")))
			if (wait == 0) != m.admits(now, c) {
				t.Fatalf("at %d the wait for %+v is %d, but the model disagrees", now, c, wait)
			}
			if wait > 0 {
				if m.admits(now+wait-1, c) || !m.admits(now+wait, c) {
					t.Fatalf("at %d the wait for %+v is %d, which is not when the model first admits", now, c, wait)
				}
				break
			}
			m.add(now, c)
			admitted = append(admitted, slices.Repeat([]int64{now}, c.N)...)
		}
	}
	return admitted
}

func neverOver(t *rapid.T, admitted []int64, rate config.Rate) {
	for i := rate.Count; i < len(admitted); i++ {
		if span := time.Duration(admitted[i] - admitted[i-rate.Count]); span < rate.Window {
			t.Fatalf("%d were admitted within %v", rate.Count+1, span)
		}
	}
}

// lastN is a model that keeps a time for each unit of cost, and admits what fits beside those that still count.
func lastN(limit int, counts func(then, now int64) bool) model {
	var times []int64
	return model{
		admits: func(now int64, c Cost) bool {
			excess := len(times) + c.N - limit
			return excess <= 0 || !counts(times[excess-1], now)
		},
		add: func(now int64, c Cost) { times = append(times, slices.Repeat([]int64{now}, c.N)...) },
	}
}

func TestEveryAlgorithmOfTheLanguageIsHere(t *testing.T) {
	for _, name := range config.Algorithms() {
		if constructors[name] == nil {
			t.Fatalf("%s has no file", name)
		}
		if shared, ok := newSubject(ruleOf(name, 5, time.Second)).Algorithm.(Scripted); ok {
			file, _, _ := shared.Script(0)
			if _, err := Lua.ReadFile(file); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestWindowCountsWholeSubWindowsAndIsNeverOver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := ruleOf(config.SlidingWindow, rapid.OneOf(rapid.IntRange(5, 20), rapid.IntRange(1, 600)).Draw(t, "limit"), windows.Draw(t, "window"))
		rule.Buckets = rapid.OneOf(rapid.IntRange(6, 20), rapid.IntRange(2, 120)).Draw(t, "buckets")
		epoch := func(at int64) int64 { return at / 1e6 * int64(rule.Buckets) / rule.Rate.Window.Milliseconds() }
		neverOver(t, compare(t, rule, lastN(rule.Rate.Count, func(then, now int64) bool { return epoch(now)-epoch(then) <= int64(rule.Buckets) })), rule.Rate)
	})
}

func TestLogIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := ruleOf(config.SlidingLog, rapid.IntRange(1, 600).Draw(t, "limit"), windows.Draw(t, "window"))
		neverOver(t, compare(t, rule, lastN(rule.Rate.Count, func(then, now int64) bool { return then > now-int64(rule.Rate.Window) })), rule.Rate)
	})
}

// Larger counts are rounded up, which the sketch's own tests cover.
func TestSketchOfOneKeyCountsWholeQuartersOfTheWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := ruleOf(config.Sketch, rapid.IntRange(1, 255).Draw(t, "limit"), windows.Draw(t, "window"))
		quarter := int64(rule.Rate.Window / 4)
		neverOver(t, compare(t, rule, lastN(rule.Rate.Count, func(then, now int64) bool { return now/quarter-then/quarter <= 4 })), rule.Rate)
	})
}

// debts is a model that owes exact fractions of tokens, and admits while it owes no more than `most` says.
func debts(rate config.Rate, most func(Cost) int) model {
	tick, owed, last := newBucket(rate.Window).tick(), new(big.Rat), int64(0)
	at := func(now int64) *big.Rat {
		left := big.NewRat(last-(now-now%tick), int64(rate.Window))
		if left.Mul(left, big.NewRat(int64(rate.Count), 1)).Add(left, owed).Sign() < 0 {
			return new(big.Rat)
		}
		return left
	}
	return model{
		admits: func(now int64, c Cost) bool { return at(now).Cmp(big.NewRat(int64(most(c)), 1)) <= 0 },
		add: func(now int64, c Cost) {
			owed, last = new(big.Rat).Add(at(now), big.NewRat(int64(c.N), 1)), now-now%tick
		},
	}
}

var counts = rapid.OneOf(rapid.IntRange(1, 100), rapid.IntRange(1, 1e9))

func TestTokenBucketFollowsExactFractionsOfTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := ruleOf(config.TokenBucket, counts.Draw(t, "count"), windows.Draw(t, "window"))
		rule.Burst = rapid.IntRange(1, 60).Draw(t, "burst")
		compare(t, rule, debts(rule.Rate, func(c Cost) int { return rule.Burst - c.N }))
	})
}

func TestLeakyBucketGivesATurnOnceNothingIsOwed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := ruleOf(config.LeakyBucket, counts.Draw(t, "count"), windows.Draw(t, "window"))
		compare(t, rule, debts(rule.Rate, func(Cost) int { return 0 }))
	})
}

func TestDistinctCountsEachValueOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule, lastUse := ruleOf(config.Distinct, rapid.IntRange(1, 30).Draw(t, "limit"), windows.Draw(t, "window")), map[uint64]int64{}
		compare(t, rule, model{
			admits: func(now int64, c Cost) bool {
				var live []uint64
				for v, then := range lastUse {
					if then > now-int64(rule.Rate.Window) {
						live = append(live, v)
					}
				}
				return len(live) < rule.Rate.Count || slices.Contains(live, c.Value)
			},
			add: func(now int64, c Cost) { lastUse[c.Value] = now },
		})
	})
}

func TestWindowWidensItsCountersAsTheyFill(t *testing.T) {
	rule := ruleOf(config.SlidingWindow, 2e9, time.Minute)
	rule.Buckets = 60
	s, now, total := newSubject(rule), int64(1e18), 0
	for _, step := range []struct{ n, bytes int }{{1, 0}, {1, 0}, {1, 0}, {1, 0}, {96, 62}, {155, 62}, {1, 124}, {65279, 124}, {1, 248}, {1e9, 248}} {
		now, total = now+int64(time.Second), total+step.n
		s.offer(now, Cost{N: step.n}, false)
		s.ref.Shard.With(now, func() {
			if used, _ := s.Usage(s.ref, &s.limit); used != total || len(s.ref.State().Block) != step.bytes {
				t.Fatalf("a count of %d reads %d in %d bytes, want %d bytes", total, used, len(s.ref.State().Block), step.bytes)
			}
		})
	}
}

func TestWindowWaitsForSeveralCountsWhenItsLimitFalls(t *testing.T) {
	for _, counts := range [][]int{{2, 0, 3, 1}, {2, 1, 0, 3, 1, 1, 2}, {40, 1, 0, 30, 1, 1, 2}} { // one for each form
		s := newSubject(ruleOf(config.SlidingWindow, 100, 10*time.Second))
		var seconds []int // of each request
		for second, n := range counts {
			if n > 0 {
				s.offer(int64(second)*1e9, Cost{N: n}, false)
			}
			seconds = append(seconds, slices.Repeat([]int{second}, n)...)
		}
		for limit := 1; limit <= len(seconds); limit++ {
			s.limit.Count = limit
			if got, want := s.offer(8e9, Cost{N: 1}, false), time.Duration(seconds[len(seconds)-limit]+11-8)*time.Second; got != want {
				t.Errorf("%v at limit %d: waits %v, want %v", counts, limit, got, want)
			}
		}
	}
}
