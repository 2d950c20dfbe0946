// Package sample keeps a bounded, fair sample of requests.
package sample

import (
	"math/rand/v2"
	"slices"
)

// Weighted is a request that stands for Weight of its like.
type Weighted struct {
	Request
	Weight float64
}

// Reservoir is a priority sample: each request draws its weight divided by a random
// fraction, and the highest draws stay. The weights of any subset then add up to an
// unbiased estimate of its size. It is not safe for concurrent use.
type Reservoir struct {
	size   int
	random rand.PCG
	// kept is a heap with the lowest priority first, once it is full.
	kept []entry
	// threshold is the highest priority that was turned away.
	threshold float64
}

type entry struct {
	Weighted
	priority float64
}

// NewReservoir returns one that holds up to size requests, and allocates as they come.
func NewReservoir(size int) *Reservoir { return &Reservoir{size: size} }

// draw returns a priority, and whether it is enough to be kept.
func (r *Reservoir) draw(weight float64) (priority float64, wanted bool) {
	priority = weight * (1 << 53) / float64(r.random.Uint64()>>11+1)
	if len(r.kept) < r.size || priority > r.kept[0].priority {
		return priority, true
	}
	r.threshold = max(r.threshold, priority)
	return priority, false
}

func (r *Reservoir) keep(e entry) {
	if len(r.kept) == r.size {
		r.threshold, r.kept[0] = max(r.threshold, r.kept[0].priority), e
		r.sink(0)
	} else if r.kept = append(r.kept, e); len(r.kept) == r.size {
		for i := r.size / 2; i >= 0; i-- {
			r.sink(i)
		}
	}
}

func (r *Reservoir) sink(i int) {
	for child := 2*i + 1; child < len(r.kept); i, child = child, 2*child+1 {
		if child+1 < len(r.kept) && r.kept[child+1].priority < r.kept[child].priority {
			child++
		}
		if r.kept[i].priority <= r.kept[child].priority {
			return
		}
		r.kept[i], r.kept[child] = r.kept[child], r.kept[i]
	}
}

// Add offers a request.
func (r *Reservoir) Add(w Weighted) {
	if priority, wanted := r.draw(w.Weight); wanted {
		r.keep(entry{w, priority})
	}
}

// Fade multiplies every weight so far by a factor, so that newer requests count for more.
func (r *Reservoir) Fade(factor float64) {
	r.threshold *= factor
	for i := range r.kept {
		r.kept[i].Weight *= factor
		r.kept[i].priority *= factor
	}
}

// Requests returns the sample, with weights that make up for the requests left out.
func (r *Reservoir) Requests() []Weighted {
	all := make([]Weighted, len(r.kept))
	for i, e := range r.kept {
		all[i] = Weighted{e.Request, max(e.Weight, r.threshold)}
	}
	return all
}

// Clip frees the room that the sample has not used.
func (r *Reservoir) Clip() { r.kept = slices.Clone(r.kept) }

// Reset empties the sample. It frees the memory of one that was empty already.
func (r *Reservoir) Reset() {
	if len(r.kept) == 0 {
		r.kept = nil
	}
	r.kept, r.threshold = slices.Delete(r.kept, 0, len(r.kept)), 0
}
