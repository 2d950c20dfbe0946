package protect

import "math"

const (
	// The cores are saturated once the stretch is mostStretch times what it usually is.
	mostStretch = 1.5
	// One answer counts as stretched by longestStretch at most, and the usual stretch is leastStretch at least.
	longestStretch, leastStretch = 4, 0.5
)

// A stretch is the ratio of the times of about the last second's answers to their baselines.
// Where an origin has more workers than cores, it rises long before any request is late.
// By then long requests would hold every worker, and each for several times as long.
type stretch struct {
	answers, weight, sum float64
	// under is by how much the ratio is usually under 1, since a baseline has some sharing in it too.
	under float64
	// saturated means that more requests would only share the same cores.
	saturated bool
	at        int64
}

func (s *stretch) add(took, baseline float64) {
	weight := min(baseline, mostWeight)
	s.answers, s.weight, s.sum = s.answers+1, s.weight+weight, s.sum+weight*min(took/baseline, longestStretch)
}

// advance lets time pass. It only matters while the bulk requests are long, and few answers must show more.
func (s *stretch) advance(now int64, age float64, calm, long bool) {
	seconds := secondsBetween(s.at, now)
	left := fade(seconds, 1)
	s.answers, s.weight, s.sum, s.at = s.answers*left, s.weight*left, s.sum*left, now
	if s.saturated = false; s.answers < 1 {
		return
	}
	ratio := s.sum / s.weight
	if s.saturated = long && ratio > (1-s.under)*(mostStretch+2/math.Sqrt(s.answers)); calm {
		s.under += (1 - min(max(ratio, leastStretch), 1) - s.under) * (1 - fade(seconds, min(age/2+1, loadMemory)))
	}
}
