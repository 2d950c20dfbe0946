package algo

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func TestConcurrencyCountsTheLeasesThatHaveNotEnded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.OneOf(rapid.IntRange(1, 5), rapid.IntRange(1, 40)).Draw(t, "limit")
		s, now := newSubject(ruleOf(config.Concurrency, limit, 0)), rapid.Int64Range(1e18, 2e18).Draw(t, "start")
		var given []Cost
		ends := map[Cost]int64{}
		used := func() (n int) {
			for c, end := range ends {
				if end > now {
					n += c.N
				}
			}
			return n
		}
		for range 300 {
			switch step := rapid.IntRange(0, 9).Draw(t, "step"); {
			case step == 0:
				now += rapid.OneOf(rapid.Int64Range(0, 20*second), rapid.Just(table.TidyEvery)).Draw(t, "pause")
			case step < 6 || given == nil:
				c := Cost{N: rapid.IntRange(1, min(limit, 3)).Draw(t, "cost"), Value: 1<<LeaseIDBits - 1 - uint64(len(given))}
				fits := used()+c.N <= limit
				if wait := s.offer(now, c, false); (wait == 0) != fits {
					t.Fatalf("with %d in flight, a cost of %d waits %v", used(), c.N, wait)
				}
				if fits {
					given, ends[c] = append(given, c), Forever
				}
			default:
				c := given[len(given)-1-rapid.IntRange(0, min(len(given)-1, 2*limit)).Draw(t, "which")]
				until := rapid.SampledFrom([]int64{0, 0, now + int64(3*time.Second), now + int64(LeaseTerm)}).Draw(t, "until")
				if until != 0 && ends[c] <= now && used() >= limit { // past the limit, leases may be dropped
					continue
				}
				s.ref.Shard.With(now, func() { s.Algorithm.(Leasing).Renew(s.ref, &s.limit, c, until) })
				ends[c] = until - until%second
			}
			s.ref.Shard.With(now, func() {
				if got := s.Retention(s.ref.State(), now, &s.limit).Used; got != used() {
					t.Fatalf("%d are in flight, want %d", got, used())
				}
			})
		}
	})
}

func TestLeasesThatAreGivenWhateverTheLimitTakeBoundedMemory(t *testing.T) {
	s := newSubject(ruleOf(config.Concurrency, 5, 0))
	s.ref.Shard.With(1e18, func() {
		for id := range uint64(1000) {
			s.Add(s.ref, &s.limit, Cost{N: 1, Value: id + 1})
		}
		if size := len(s.ref.State().Block); size != s.BlockBytes(5) || s.Wait(s.ref, &s.limit, Cost{N: 1}) == 0 {
			t.Errorf("they take %d bytes, or leave room", size)
		}
	})
}
