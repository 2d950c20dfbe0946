package protect

import (
	"math"
	"time"
)

const (
	// An origin is trusted with twice its load in peace, and with one request at a
	// time at the least. While it is late it is trusted with little more than that
	// load, which catches traffic that has crept up on its capacity.
	trustedFactor, trustedWhenLate = 2, 1.25
	// A surge begins when requests have come so much faster than that as to make a
	// backlog of surgeSeconds, and of leastSurge in origin time. That much reaches
	// the origin unchecked when an attack begins.
	surgeSeconds, leastSurge = 1.5, 3
	// A surge also begins when the origin is late, and unusual requests hold
	// unusualShare of the places and leastUnusual at least: they cost more than their class.
	unusualShare, leastUnusual = 0.25, 4
	// With no history, any traffic is a surge. It starts with a limit that ordinary traffic seldom meets.
	youngLimit = 24
	// settleTime without a request held or refused ends an overload.
	settleTime = 2 * time.Second

	// periodLength is the seconds that are learnt from, or not, together.
	periodLength = 1
	// An origin that stays late for stuckPeriods with nothing left to cut has changed.
	// Each further period then allows it stretchStep times as long, up to mostStretch.
	stuckPeriods             = 3
	stretchStep, mostStretch = 1.5, 32
	// The stretch fades, so that a queue cannot pass for the origin's time for long.
	stretchFade = 0.97
)

// surge is how far traffic is from peace.
type surge struct {
	// backlog is the origin time that would be waiting at an origin that could do only what it is trusted with.
	backlog float64
	at      int64
	// limiting means that the limit is in force. overloaded means that the origin has
	// also been late, so that requests may be refused.
	limiting, overloaded bool
	lateAt, heldAt       int64
	// stretch multiplies the times past which requests are late.
	stretch float64
	stuck   int
	// lateness is the mean logarithm of an answer's time over the late time, in the first stuck period.
	lateness float64
}

// A period is about a second.
type period struct {
	began int64
	// troubled means that requests were held or refused.
	troubled bool
	// limited counts the requests that the limit admitted.
	limited int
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

func (s *surge) late(now int64) bool { return time.Duration(now-s.lateAt) < settleTime }

// trusted returns the origin time that the origin is trusted to give in a second.
func (o *Origin) trusted(now int64) float64 {
	if o.surge.late(now) {
		return max(trustedWhenLate*o.profile.totalLoad(), 1)
	}
	return max(trustedFactor*o.profile.totalLoad(), 1)
}

// addDemand counts a request's cost, or takes back what was too much.
func (o *Origin) addDemand(now int64, cost float64) {
	s, trusted := &o.surge, o.trusted(now)
	most := max(surgeSeconds*trusted, leastSurge)
	s.backlog = min(max(max(s.backlog-trusted*secondsBetween(s.at, now), 0)+cost, 0), most*1.25)
	s.at = now
	if s.backlog > most && !s.limiting && !o.reports.missing {
		o.beginLimiting(now)
	}
}

func (o *Origin) setLimiting(on bool) {
	o.surge.limiting = on
	o.mayRefuse.Store(on || o.settings.MaxConcurrency > 0)
}

func (o *Origin) beginLimiting(now int64) {
	o.setLimiting(true)
	first := max(float64(o.places.unusual+1), leastUnusual)
	if o.profile.young() {
		first = max(first, youngLimit)
	}
	o.limit.start(now, first)
	// The requests that made the surge are the first that it is judged by.
	o.limit.round.inForce = true
	for i := range o.places.all {
		p := &o.places.all[i]
		p.round, p.underLimit, p.limited = o.limit.round.number, true, p.unusual
	}
}

// steer moves the limit, and begins and ends a surge.
func (o *Origin) steer(now int64) {
	s, l := &o.surge, &o.limit
	if o.reports.missing {
		s.overloaded, s.backlog = false, 0
		o.setLimiting(false)
		return
	}
	if l.tooLate(now) {
		s.lateAt = now
		blamed := o.places.unusual >= leastUnusual && float64(o.places.unusual) >= unusualShare*float64(o.places.held)
		if blamed && !s.limiting {
			o.beginLimiting(now)
		}
		if s.limiting && (blamed || l.round.binds || s.overloaded) {
			s.overloaded, s.heldAt = true, now
			l.cut(now, o.places.held, max(trustedFactor*o.profile.totalLoad(), 2))
		} else {
			l.newRound(now)
		}
	}
	if o.queue.length > 0 {
		o.noteHeld(now)
	}
	l.advance(now)
	if most := float64(o.settings.MaxConcurrency); most > 0 {
		l.value = min(l.value, most)
	}
	if o.addDemand(now, 0); time.Duration(now-s.heldAt) >= settleTime {
		s.overloaded = false
		o.setLimiting(s.limiting && s.backlog > 0)
	}
}

// noteHeld notes that a request could not go on at once.
func (o *Origin) noteHeld(now int64) {
	o.surge.heldAt, o.limit.round.binds = now, o.surge.limiting
	o.period.troubled = o.period.troubled || o.surge.limiting
}

// peaceful reports whether what happens now may be learnt from.
func (o *Origin) peaceful() bool { return !o.surge.overloaded && !o.period.troubled }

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
	if p.began != 0 {
		o.profile.endPeriod(p, now, length, o.peaceful())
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

// An allowance is a token bucket of origin time. It may go into debt, so that a
// request which costs more than it holds can pass at all.
type allowance struct {
	spent float64
	at    int64
}

func (a *allowance) take(now int64, cost, rate, depth float64) bool {
	a.spent, a.at = max(a.spent-rate*secondsBetween(a.at, now), 0), now
	if a.spent >= depth {
		return false
	}
	a.spent += cost
	return true
}
