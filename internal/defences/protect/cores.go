package protect

import "math"

const (
	// The cores are saturated once the stretch is mostStretch times what it usually is.
	mostStretch = 1.5
	// One answer counts as stretched by longestStretch at most, and the usual stretch is leastStretch at least.
	longestStretch, leastStretch = 4, 0.5
)

// A stretch is the ratio of the times of about the last second's answers to their baselines.
type stretch struct{ answers, weight, sum float64 }

func (s *stretch) add(took, baseline float64) {
	weight := min(baseline, mostWeight)
	s.merge(stretch{1, weight, weight * min(took/baseline, longestStretch)}, 1)
}

func (s *stretch) merge(other stretch, factor float64) {
	s.answers, s.weight, s.sum = s.answers+factor*other.answers, s.weight+factor*other.weight, s.sum+factor*other.sum
}

// cores tells from the stretch whether more requests would only share the same cores. Where an origin has more workers
// than cores, that shows long before any request is late. By then long requests would hold every worker.
type cores struct {
	saturated bool
	// under is by how much the stretch is usually under 1, since a baseline has some sharing in it too.
	under float64
}

// advance takes in some seconds. It leaves out the kind that is stretched most, which may have changed by itself.
// Saturation only matters while the bulk requests are long, and few answers must show more of it.
func (c *cores) advance(flows []*flow, seconds, age float64, calm, long bool) {
	var worst *flow
	left := fade(seconds, 1)
	for _, f := range flows {
		if f.stretch.merge(f.stretch, left-1); worst == nil || f.stretch.sum-f.stretch.weight > worst.stretch.sum-worst.stretch.weight {
			worst = f
		}
	}
	var rest stretch
	for _, f := range flows {
		if f.class != worst.class {
			rest.merge(f.stretch, 1)
		}
	}
	if c.saturated = false; rest.answers < 1 {
		return
	}
	ratio := rest.sum / rest.weight
	if c.saturated = long && ratio > (1-c.under)*(mostStretch+2/math.Sqrt(rest.answers)); calm {
		c.under += (1 - min(max(ratio, leastStretch), 1) - c.under) * (1 - fade(seconds, min(age/2+1, loadMemory)))
	}
}
