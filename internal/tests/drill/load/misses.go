package load

import "math"

// Door is a way for requests to meet the guard.
type Door string

// The doors. InProcess is Caddy and the middleware.
const (
	InProcess Door = "in process"
	ByReceipt Door = "by receipt"
	// Replicated is ByReceipt with three replicas, which get each other's reports.
	Replicated Door = "replicated"
)

type listedMiss struct {
	scenario string
	door     Door
	target   Target
}

// listedMisses are all the targets that the simulation misses, with the figure that it gets.
// docs/drill.md has the same list, with the reasons.
var listedMisses = map[listedMiss]float64{}

// noise returns by how much a figure may differ between two runs of the same seeds.
// The traffic is seeded, but the order of goroutines that wake at one instant is not.
func (m Miss) noise(figure float64) float64 {
	// Three standard deviations of the number of actions lost, and of one more, in points.
	sampling := func(lost float64) float64 {
		if n := float64(m.Of); n > 0 {
			return 300 * math.Sqrt(n*lost/100+1) / n
		}
		return 0
	}
	switch m.Target {
	case LoadSent, BareLoadSent, UsersBanned:
		return 0
	case PageMedian, CallMedian:
		return figure / 4
	case RefusedInPeace, HeldInPeace, RefusedAfter:
		return 3 + figure/2
	case BelowBare, LastMinute, Challenged:
		return max(1+figure/4, sampling(figure))
	}
	return max(math.Sqrt(100-figure), sampling(100-figure)) // of a share in percent
}

// Regressed reports whether a miss is worse than its listed figure, or else than its target, by more than noise.
func (m Miss) Regressed(scenario string, door Door) bool {
	figure, listed := listedMisses[listedMiss{scenario, door, m.Target}]
	if !listed {
		figure = m.Want
	}
	return math.Copysign(1, m.Want-m.Got)*(figure-m.Got) > m.noise(figure)
}
