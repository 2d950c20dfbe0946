package hll

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

const start = int64(1_900_000_020 * time.Second)

func add(w *Window, seed uint64, n int) {
	random := rand.NewPCG(seed, 1)
	for range n {
		w.Add(random.Uint64())
	}
}

// near allows three standard errors.
func near(t *testing.T, w *Window, want int) {
	t.Helper()
	if got := w.Estimate(); math.Abs(float64(got-want)) > 0.07*float64(want) {
		t.Errorf("the estimate is %d, want about %d", got, want)
	}
}

func TestEstimatesAreCloseAndIgnoreRepeats(t *testing.T) {
	for _, n := range []int{0, 1, 10, 1000, 5000, 100_000, 2_000_000} {
		w := New(time.Minute, start)
		add(w, 1, n)
		add(w, 1, n)
		near(t, w, n)
	}
}

func TestHashesAreForgottenAFifthOfTheSpanAtATime(t *testing.T) {
	w := New(time.Minute, start)
	add(w, 1, 1000)
	w.Advance(start + int64(30*time.Second))
	add(w, 2, 500)
	for _, step := range []struct {
		at   time.Duration
		want int
	}{{59 * time.Second, 1500}, {time.Minute, 500}, {0, 500}, {24 * time.Hour, 0}} {
		w.Advance(start + int64(step.at))
		near(t, w, step.want)
	}
}
