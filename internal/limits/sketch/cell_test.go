package sketch

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPackingKeepsTheCurrentCountAndRoundsOthersUp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		var c, got counts
		width := 1 + r.IntN(30)
		for age := range c {
			c[age] = []uint32{0, 1<<width - 1, r.Uint32N(1 << width)}[r.IntN(3)]
		}
		slice, age := r.Int64N(1<<40), r.IntN(len(c)+1)
		pack(&c, slice).unpack(&got, slice+int64(age))
		largest := slices.Max(c[:])
		for i, n := range got {
			var want, slack uint32
			if i >= age {
				want = c[i-age]
			}
			switch {
			case i <= age || largest < 256:
			case largest < 2048:
				slack = largest / 50
			case largest < 8e6:
				slack = largest * 7 / 100
			default:
				slack = largest / 2
			}
			if n < want || n > want+slack {
				t.Fatalf("%v reads as %v at age %d", c, got, age)
			}
		}
	}
}
