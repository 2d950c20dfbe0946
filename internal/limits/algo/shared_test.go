package algo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestGreaterHasSinceAnyTimeWhatTheFullerViewHas(t *testing.T) {
	view := rapid.Custom(func(t *rapid.T) (marks []Mark) {
		for _, at := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.Int64Range(0, 20), 0, 10).Draw(t, "times"))) {
			marks = append(marks, Mark{at, rapid.IntRange(1, 5).Draw(t, "n")})
		}
		return marks
	})
	since := func(marks []Mark, at int64) (n int) {
		for _, m := range marks {
			if m.At >= at {
				n += m.N
			}
		}
		return n
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := view.Draw(t, "a"), view.Draw(t, "b")
		merged := greater(a, b)
		for at := range int64(21) {
			if got, want := since(merged, at), max(since(a, at), since(b, at)); got != want {
				t.Fatalf("%v has %d since %d, want %d", merged, got, at, want)
			}
		}
		if !slices.IsSortedFunc(merged, func(a, b Mark) int { return int(a.At - b.At) }) {
			t.Fatalf("%v is out of order", merged)
		}
	})
}
