package attack

import "sync/atomic"

// series counts events over the last few steps of time. Add is safe for
// concurrent use; the rest belongs to the monitor's lock.
type series struct {
	current atomic.Int64
	step    int64
	epoch   int64
	past    []int64 // past[i] is the step i+1 before the current one
}

func (s *series) start(step int64, steps int) {
	s.step, s.past = step, make([]int64, steps-1)
}

func (s *series) advance(now int64) {
	if s.step == 0 || now/s.step <= s.epoch {
		return
	}
	shift := int(min(now/s.step-s.epoch, int64(len(s.past))+1))
	s.epoch = now / s.step
	ended := s.current.Swap(0)
	if shift > len(s.past) {
		clear(s.past)
		return
	}
	copy(s.past[shift:], s.past)
	clear(s.past[:shift])
	s.past[shift-1] = ended
}

// before returns the sum of the given number of finished steps.
func (s *series) before(steps int) (sum int64) {
	for _, n := range s.past[:min(steps, len(s.past))] {
		sum += n
	}
	return sum
}

// ratio counts events, and the hits among them.
type ratio struct{ all, hits series }

const (
	ratioStep = int64(Tick)
	// A ratio is read over the last second or, if that has too few samples, over
	// as much of the last ten as it takes.
	ratioFewestSteps, ratioSteps = 4, 40
)

func (r *ratio) start() {
	r.all.start(ratioStep, ratioSteps)
	r.hits.start(ratioStep, ratioSteps)
}

func (r *ratio) add(hit bool) {
	r.all.current.Add(1)
	if hit {
		r.hits.current.Add(1)
	}
}

func (r *ratio) advance(now int64) {
	r.all.advance(now)
	r.hits.advance(now)
}

// percent returns the share of hits, or 0 with fewer than the given samples.
func (r *ratio) percent(samples int64) float64 {
	for steps := ratioFewestSteps; steps < ratioSteps; steps++ {
		if all := r.all.current.Load() + r.all.before(steps); all >= samples {
			return 100 * float64(r.hits.current.Load()+r.hits.before(steps)) / float64(all)
		}
	}
	return 0
}
