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

// listedMisses are all the targets that the simulation misses, with the worst figure of several runs.
// docs/drill.md has the reasons.
var listedMisses = map[listedMiss]float64{
	{"10,000 solvers, large", ByReceipt, HeldInPeace}:              9,
	{"10,000 solvers, large", ByReceipt, WorstKind}:                95.7,
	{"10,000 solvers, large", InProcess, HeldInPeace}:              4,
	{"3,000 fetch assets first", ByReceipt, WorstKind}:             98.8,
	{"3,000 fetch assets first", InProcess, WorstKind}:             98.8,
	{"300 behave first", ByReceipt, WorstKind}:                     98,
	{"300 behave first, then pages", ByReceipt, NewServed}:         90.5,
	{"300 behave first, then pages", ByReceipt, WorstKind}:         96,
	{"300 behave first, then pages", InProcess, KnownServed}:       98.9,
	{"300 behave first, then pages", InProcess, WorstKind}:         90.5,
	{"cheap requests", ByReceipt, NewServed}:                       82,
	{"cheap requests", InProcess, NewServed}:                       77,
	{"cheap, then expensive", ByReceipt, WorstKind}:                95.8,
	{"cheap, then expensive", InProcess, WorstKind}:                97.9,
	{"crowd, large", ByReceipt, HeldInPeace}:                       9,
	{"crowd, large", InProcess, HeldInPeace}:                       4,
	{"exports, short requests first", InProcess, WorstKind}:        77.7,
	{"failing fast", ByReceipt, KnownServed}:                       98.4,
	{"failing fast", ByReceipt, LongServed}:                        98.5,
	{"failing fast", ByReceipt, NewServed}:                         94.8,
	{"failing fast", ByReceipt, RefusedAfter}:                      1,
	{"failing fast", ByReceipt, WorstKind}:                         92.4,
	{"failing fast", InProcess, KnownServed}:                       98.3,
	{"failing fast", InProcess, LongServed}:                        98.9,
	{"failing fast", InProcess, NewServed}:                         95,
	{"failing fast", InProcess, RefusedAfter}:                      2,
	{"failing fast", InProcess, WorstKind}:                         91.7,
	{"first start", ByReceipt, KnownServed}:                        87.2,
	{"first start", ByReceipt, LongServed}:                         76.1,
	{"first start", ByReceipt, NewServed}:                          91.8,
	{"first start", ByReceipt, WorstKind}:                          79,
	{"first start", InProcess, KnownServed}:                        93.5,
	{"first start", InProcess, LongServed}:                         75.2,
	{"first start", InProcess, WorstKind}:                          89.6,
	{"first start, at a queue", ByReceipt, KnownServed}:            66.6,
	{"first start, at a queue", ByReceipt, LongServed}:             56.4,
	{"first start, at a queue", ByReceipt, NewServed}:              69,
	{"first start, at a queue", ByReceipt, WorstKind}:              60.7,
	{"first start, at a queue", InProcess, KnownServed}:            82.8,
	{"first start, at a queue", InProcess, LongServed}:             70.9,
	{"first start, at a queue", InProcess, NewServed}:              87.5,
	{"first start, at a queue", InProcess, RefusedAfter}:           3,
	{"first start, at a queue", InProcess, WorstKind}:              76.8,
	{"growing, failing fast", InProcess, WorstKind}:                97.6,
	{"growing, from known addresses", InProcess, WorstKind}:        98.1,
	{"pages and expensive calls", ByReceipt, NewServed}:            77.3,
	{"pages and expensive calls", InProcess, NewServed}:            80,
	{"peace", Replicated, HeldInPeace}:                             3,
	{"peace, large", ByReceipt, HeldInPeace}:                       9,
	{"peace, large", InProcess, HeldInPeace}:                       4,
	{"reserved path", ByReceipt, WorstKind}:                        90.9,
	{"reserved path", InProcess, WorstKind}:                        90.9,
	{"search", Replicated, HeldInPeace}:                            2,
	{"search", Replicated, LongServed}:                             93.2,
	{"search at a busy origin", InProcess, HeldInPeace}:            4,
	{"search at random paths", ByReceipt, HeldInPeace}:             9,
	{"search at random paths", InProcess, HeldInPeace}:             4,
	{"slow botnet", Replicated, HeldInPeace}:                       1,
	{"slow botnet", Replicated, KnownServed}:                       96.2,
	{"slow botnet", Replicated, LongServed}:                        84.6,
	{"slow botnet", Replicated, NewServed}:                         67.8,
	{"slow botnet", Replicated, PageMedian}:                        470.3,
	{"slow botnet", Replicated, RefusedAfter}:                      8,
	{"slow botnet", Replicated, WorstKind}:                         84.2,
	{"slow calls, seven times as many", ByReceipt, RefusedInPeace}: 1,
	{"slow origin, overloaded", ByReceipt, BelowBare}:              2.1,
	{"slow origin, overloaded", ByReceipt, RefusedAfter}:           71,
	{"slow origin, overloaded", InProcess, BelowBare}:              4.2,
	{"slow uploads", ByReceipt, KnownServed}:                       15.3,
	{"slow uploads", ByReceipt, LongServed}:                        30.4,
	{"slow uploads", ByReceipt, NewServed}:                         22,
	{"slow uploads", ByReceipt, WorstKind}:                         4.4,
	{"solvers in line", ByReceipt, NewServed}:                      90.8,
	{"solvers in line", InProcess, NewServed}:                      93.1,
	{"work of 15 s, on one core", ByReceipt, KnownServed}:          98.4,
	{"work of 15 s, on one core", ByReceipt, LongServed}:           98.9,
	{"work of 15 s, on one core", ByReceipt, NewServed}:            79.4,
	{"work of 15 s, on one core", ByReceipt, WorstKind}:            88,
}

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
