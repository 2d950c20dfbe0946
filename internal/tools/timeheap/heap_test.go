package timeheap

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatchesAStableSort(t *testing.T) {
	type item struct {
		at int64
		id int
	}
	var (
		a     Heap[int]
		model []item
	)
	random := rand.New(rand.NewPCG(1, 2))
	for id := range 5000 {
		if len(model) == 0 || random.IntN(2) == 0 {
			at := random.Int64N(20)
			a.Add(at, id)
			model = append(model, item{at, id})
			continue
		}
		slices.SortStableFunc(model, func(a, b item) int { return int(a.at - b.at) })
		if a.Len() != len(model) || !a.Due(model[0].at) || a.Due(model[0].at-1) {
			t.Fatalf("%d values, want %d, the first due at %d", a.Len(), len(model), model[0].at)
		}
		if at, v := a.Take(); (item{at, v}) != model[0] {
			t.Fatalf("took %d at %d, want %v", v, at, model[0])
		}
		model = model[1:]
	}
}
