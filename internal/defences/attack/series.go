package attack

import (
	"time"

	"github.com/ccguard/ccguard/internal/stats/tally"
)

// The events that requests count in a monitor's tally. A ratio's hits come right after its misses.
const (
	fast = iota
	slow
	succeeded
	failed
	admitted
	refused
	requestUnderAttack
	shed
)

// A series is the counts of the last few steps of time. It belongs to the monitor's lock.
type series struct {
	step, epoch int64
	counts      []int64 // of the current step, then of those before it
	collected   uint64
}

func newSeries(step int64, steps int) series { return series{step: step, counts: make([]int64, steps)} }

// collect adds to the current step the events that are new in a tally.
func (s *series) collect(t *tally.Tally, event int) {
	sum := t.Sum(event)
	s.counts[0], s.collected = s.counts[0]+int64(sum-s.collected), sum
}

// ends reports whether now is past the current step.
func (s *series) ends(now int64) bool { return now >= (s.epoch+1)*s.step }

func (s *series) advance(now int64) {
	if !s.ends(now) {
		return
	}
	shift := min(now/s.step-s.epoch, int64(len(s.counts)))
	s.epoch = now / s.step
	copy(s.counts[shift:], s.counts)
	clear(s.counts[:shift])
}

func (s *series) sum() (sum int64) {
	for _, n := range s.counts {
		sum += n
	}
	return sum
}

// lastSecond returns the sum of the steps, each a Tick, of the second before the current one.
func (s *series) lastSecond() (sum int64) {
	for _, n := range s.counts[1 : 1+time.Second/Tick] {
		sum += n
	}
	return sum
}

// A ratio is two series of events, of which the hits are a share.
type ratio struct {
	hit          int // the event
	misses, hits series
}

const (
	// A ratio is read over the last second or, if that has too few samples, over
	// as much of the last ten as it takes.
	ratioFewestSteps, ratioSteps = 4, 40
)

func newRatio(hit int) ratio {
	return ratio{hit, newSeries(int64(Tick), ratioSteps), newSeries(int64(Tick), ratioSteps)}
}

func (r *ratio) add(t *tally.Tally, hit bool) {
	if hit {
		t.Add(r.hit)
	} else {
		t.Add(r.hit - 1)
	}
}

func (r *ratio) advance(t *tally.Tally, now int64) {
	r.misses.collect(t, r.hit-1)
	r.hits.collect(t, r.hit)
	r.misses.advance(now)
	r.hits.advance(now)
}

// percent returns the share of hits, or 0 with fewer than the given samples.
func (r *ratio) percent(samples int64) float64 {
	var all, hits int64
	for age, n := range r.hits.counts {
		if all, hits = all+n+r.misses.counts[age], hits+n; age >= ratioFewestSteps && all >= samples {
			return 100 * float64(hits) / float64(all)
		}
	}
	return 0
}
