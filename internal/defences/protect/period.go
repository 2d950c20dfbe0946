package protect

import "math"

const (
	// periodLength is the seconds that are learnt from, or not, together.
	periodLength = 1
	// An origin that stays late for stuckPeriods with nothing left to cut has changed.
	// Each further period then allows it stretchStep times as long, up to mostStretch.
	stuckPeriods             = 3
	stretchStep, mostStretch = 1.5, 32
	// The stretch fades, so that a queue cannot pass for the origin's time for long.
	stretchFade = 0.97
)

// A period is about a second.
type period struct {
	began int64
	// troubled means that requests were held or refused.
	troubled bool
	// limited counts the requests that the limit admitted.
	limited int
	// judged counts the requests that were found late or on time, whichever round they were of.
	judged, judgedLate int
	// pages counts those of unknown clients, and following is the cost of what followed them.
	pages     int
	following float64
	// afterCut counts the answers to requests that came after the last cut, and late
	// those of them that were. lateness sums their logarithms, as in surge.
	afterCut, late int
	lateness       float64
	answers        int
	// took and usual are the sums of the answers' times, and of their classes'.
	took, usual float64
	// meanTook and meanUsual are those of the last period that had answers.
	meanTook, meanUsual float64
}

func (o *Origin) observeInPeriod(c *class, now int64, took float64) {
	p, lateAfter := &o.period, c.lateAfter*o.surge.stretch
	p.answers++
	p.took += took
	p.usual += c.usual
	if !o.surge.limiting || after(now, -took) < o.limit.cutAt {
		return
	}
	p.afterCut++
	p.lateness += math.Log(max(took, shortest) / lateAfter)
	if took > lateAfter {
		p.late++
	}
}

func (o *Origin) endPeriod(now int64, length float64) {
	p := &o.period
	if p.judgedLate >= 2 && float64(p.judgedLate) >= lateShare*float64(p.judged) {
		o.surge.lateAt = now
	}
	if p.began != 0 {
		o.profile.endPeriod(p, now, length, o.peaceful(), o.surge.late(now))
		o.restretch()
	}
	next := period{began: now, meanTook: p.meanTook, meanUsual: p.meanUsual}
	if n := float64(p.answers); n > 0 {
		next.meanTook, next.meanUsual = p.took/n, p.usual/n
	}
	*p = next
}

// restretch tells an origin that has grown slower from one that is overloaded:
// cutting the limit does not help it. Times that fall are a backlog that drains.
func (o *Origin) restretch() {
	s, p := &o.surge, &o.period
	if !s.limiting {
		s.stretch, s.stuck = 1, 0
		return
	}
	if p.afterCut == 0 {
		return
	}
	lateness := p.lateness/float64(p.afterCut) + math.Log(s.stretch)
	nothingToCut := p.limited == 0 || o.limit.value == leastLimit
	const noise = 0.2
	if s.stuck++; s.stuck == 1 || lateness < s.lateness-noise {
		s.stuck, s.lateness = 1, lateness
	}
	if !nothingToCut || float64(p.late) < tolerableShare*float64(p.afterCut) {
		s.stuck = 0
	}
	if s.stuck > stuckPeriods {
		s.stretch = min(s.stretch*stretchStep, mostStretch)
	} else {
		s.stretch = max(s.stretch*stretchFade, 1)
	}
}
