package sketch

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	start  = int64(1_893_456_000 * time.Second) // the edge of a minute
	minute = int64(time.Minute)
	slice  = minute / pastSlices
)

// takes offers n requests at once, and returns how many were admitted.
func takes(s *Sketch, hash uint64, now int64, limit, n int) (admitted int) {
	for range n {
		if s.Wait(hash, now, limit, 1) == 0 {
			s.Add(hash, now, 1)
			admitted++
		}
	}
	return admitted
}

// history is the exact model: the times at which one key was counted, in order.
type history []int64

func (h history) after(t int64) (n int) {
	for n < len(h) && h[len(h)-1-n] > t {
		n++
	}
	return n
}

// A crowded sketch may only over-count. A roomy one is also right to within a slice.
func TestCountsAgainstAnExactModel(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 1))
		crowded := seed%2 == 0
		window := int64(10*time.Millisecond) + r.Int64N(minute)
		s, keys := New(1<<20, time.Duration(window)), make([]uint64, 4)
		if crowded {
			s, keys = New(0, time.Duration(window)), make([]uint64, 100)
		}
		for i := range keys {
			keys[i] = r.Uint64()
		}
		model := map[uint64]history{}
		now, limit := start, 5
		for range 3000 {
			switch r.IntN(100) {
			case 0:
				now += r.Int64N(2 * window)
			case 1:
				limit = 1 + r.IntN(20)
			default:
				now += r.Int64N(window / 100)
			}
			key := keys[r.IntN(1+r.IntN(len(keys)))]
			least, most := model[key].after(now-window), model[key].after(now-5*s.sliceLength)
			n := 1 + r.IntN(2)*r.IntN(limit)
			used, wait := s.Count(key, now, limit), s.Wait(key, now, limit, n)
			if !s.Saturated(now, limit) && used < min(least, limit) || !crowded && used > most {
				t.Fatalf("seed %d: used %d of %d, truly %d to %d", seed, used, limit, least, most)
			}
			if (used+n <= limit) != (wait == 0) {
				t.Fatalf("seed %d: %d more after %d of %d wait for %v", seed, n, used, limit, wait)
			}
			if wait > 0 && r.IntN(10) > 0 {
				if r.IntN(20) == 0 {
					if early := s.Wait(key, now+int64(wait)-1, limit, n); early != 1 {
						t.Fatalf("seed %d: a nanosecond early, the wait is %v", seed, early)
					}
					now += int64(wait)
					if left := s.Wait(key, now, limit, n); left != 0 {
						t.Fatalf("seed %d: %v more after the wait", seed, left)
					}
				}
				continue
			}
			s.Add(key, now, n)
			model[key] = append(model[key], slices.Repeat([]int64{now}, n)...)
		}
	}
}

func TestKeysThatRaceForTheSameCellsLoseNoCount(t *testing.T) {
	const keys, each = 200, 100
	s := New(0, time.Minute)
	var wg sync.WaitGroup
	for caller := range int64(4) {
		wg.Go(func() {
			for i := range uint64(keys * each) {
				s.Add(i%keys*0x9e3779b97f4a7c15, start+caller*slice, 1)
			}
		})
	}
	wg.Wait()
	for key := range uint64(keys) {
		if used := s.Count(key*0x9e3779b97f4a7c15, start, 1e9); used < 4*each {
			t.Fatalf("key %d has %d of its %d", key, used, 4*each)
		}
	}
}

func TestALimitOfABillionHolds(t *testing.T) {
	const key, limit = 0x243f6a8885a308d3, 1_000_000_000
	s := New(64<<10, time.Minute)
	var r reading
	s.read(&r, key, start)
	for _, i := range r.index {
		s.cells[i].Store(uint64(pack(&counts{limit - 3}, r.slice)))
	}
	if n := takes(s, key, start, limit, 10); n != 3 {
		t.Errorf("admitted %d of the last 3", n)
	}
	s.Add(key, start+slice, 1)
	if n := takes(s, key, start+minute, limit, 1); n != 0 {
		t.Error("admitted within the window")
	}
	if used := s.Count(key, start+minute+slice, limit); used != 1 {
		t.Errorf("%d left after the window, want the later 1", used)
	}
}

func TestTimeThatRunsBackwardsMintsNoQuota(t *testing.T) {
	s := New(64<<10, time.Minute)
	if n := takes(s, 7, start, 5, 9) + takes(s, 7, start-10*minute, 5, 9) + takes(s, 7, start, 5, 9); n != 5 {
		t.Errorf("admitted %d, want 5", n)
	}
}

func TestASaturatedSketchRefusesOnlyWhatStandsOut(t *testing.T) {
	const limit = 20
	r := rand.New(rand.NewPCG(1, 2))
	s := New(64<<10, time.Minute)
	refused, clients := 0, 300_000
	for range clients {
		refused += 1 - takes(s, r.Uint64(), start, limit, 1)
	}
	if !s.Saturated(start, limit) || s.typical(start/slice, 0) < 2*limit || refused > 0 {
		t.Fatalf("typical cell %d, %d one-time clients refused", s.typical(start/slice, 0), refused)
	}
	heavy := r.Uint64()
	if n := takes(s, heavy, start, limit, 100); n < limit-3 || n > limit+3 {
		t.Errorf("a heavy client got %d, want about %d", n, limit)
	}
	if s.Saturated(start, 1000) {
		t.Error("saturated for a limit far above the typical cell")
	}
	if s.Saturated(start+minute+slice, limit) || takes(s, heavy, start+minute+slice, limit, 100) != limit {
		t.Error("the flood is remembered after its window")
	}
	if s.Saturated(start+slice<<16, limit) {
		t.Error("the flood is back when the tags come round")
	}
}

func TestDecidingAllocatesNothing(t *testing.T) {
	s, now := New(64<<10, time.Minute), start
	if n := testing.AllocsPerRun(100, func() {
		now += slice
		takes(s, 1, now, 1, 1)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkTake(b *testing.B) {
	s := New(1<<20, time.Minute)
	for i := uint64(0); b.Loop(); i++ {
		takes(s, i*0x9e3779b97f4a7c15, start+int64(i)*int64(60*time.Microsecond), 100, 1)
	}
}
