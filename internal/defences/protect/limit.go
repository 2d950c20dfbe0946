package protect

import "cmp"

const (
	// Without congestion, the budget and the limit are each headroom times the usual load.
	headroom, loadMemory = 2, 60
	// An origin with no history is taken to have priorLoad, which fades over priorMemory seconds.
	priorLoad, priorMemory = 6, 3
	// A limit under 1 is the share of the time for which one request may be in flight.
	leastLimit, leastBudget = 1.0 / 16, 0.5
	// A cut leaves cutFactor of the limit, or of what the origin delivers.
	cutFactor, riseFactor = 0.7, 1.125
	// budgetShare of the origin's peak is left to the sparse flows.
	budgetShare = 0.75
	// Lateness alone is congestion once requests queue at the origin for standingDelay seconds.
	standingDelay = 0.5
	// failingHarm is the harm of a try that makes requests fail.
	failingHarm = 5
	strainTime  = 8
	// Congestion is over after calmTime seconds in which nothing was late and nobody waited.
	calmTime = 20
	// A ceiling is kept to for at least leastHold seconds, and for mostHold at most.
	leastHold, mostHold = 2, 3600
)

// A sample is what the limit is told at each tick.
type sample struct {
	verdict verdict
	// delay is the seconds for which requests queue at the origin.
	delay float64
	loads
	// age is the seconds since the origin's first request.
	age float64
	// waiting means that the limit holds requests back. bulk counts those in flight under it.
	waiting bool
	bulk    int
	// proven is how many requests were in flight beside the last that was on time.
	proven int
	// blind means that no reports come, so that nothing can show congestion.
	blind bool
	// keepsUp means that the origin ends about as many requests as it is given.
	keepsUp bool
	// saturated means that bulk requests are long, and that more of them would only share the same cores.
	saturated bool
}

// A limit is the control law. As TCP does with a window, it doubles the number of
// bulk requests in flight until the origin is late, cuts it, and then raises it slowly.
type limit struct {
	// value bounds the bulk requests in flight, and budget the load of the sparse flows.
	value, budget float64
	// load is what the origin usually delivers.
	load float64
	// congested lasts from a cut until calmTime has passed. overloaded means that requests are being refused.
	congested, overloaded bool
	// strain is about the seconds for which requests have queued at the origin. Past strainTime, not even usual traffic is spared.
	strain   float64
	strained bool
	// tolerance multiplies how many requests may be in flight beside one that is taken not to have queued.
	tolerance float64
	ceiling   ceiling
	round     round
	// cost is the mean cost of a bulk request, and square the mean of its square.
	cost, square float64
	// settling lasts from a cut until the requests in flight are within the new limit, at settledAt.
	settling  bool
	settledAt int64
	// slowerFrom is the earliest that lateness may be put down to a slower origin.
	at, cutAt, troubleAt, refusedAt, slowerFrom int64
}

// A ceiling is what last proved too much. Each try to pass it delays users, and by
// more the longer requests take. So long requests stay further below it, and for longer.
type ceiling struct {
	value float64
	// harm is about the seconds of delay that a try causes.
	harm float64
	// failing means that the origin fails, rather than queues, past it.
	failing bool
	hold    float64
	until   int64
	// took is the mean time of long requests well below it, or 0.
	took float64
}

// A round is the bulk requests that were admitted since the limit last changed.
type round struct {
	began int64
	// bound means that the limit has held a request back.
	bound           bool
	ended           int
	cost, endedCost float64
	// stretch is positive if the long ones took over mostStretch times as long as they did below the ceiling.
	stretch float64
}

func newLimit() limit {
	return limit{value: headroom * priorLoad, budget: headroom * priorLoad, tolerance: 1}
}

// admitted and ended take in a bulk request. ended is for one that was on time.
func (l *limit) admitted(cost float64) {
	l.round.cost += cost
	l.cost, l.square = l.cost+(cost-l.cost)/4, l.square+(cost*cost-l.square)/4
}

func (l *limit) ended(began int64, cost, took float64) {
	r, c := &l.round, &l.ceiling
	if began < r.began {
		return
	}
	switch r.ended, r.endedCost = r.ended+1, r.endedCost+cost; {
	case took < standingDelay:
	case l.value <= max(cutFactor*c.value, 1):
		c.took = cmp.Or(c.took, took)
		c.took += (took - c.took) / 4
	case c.took > 0:
		r.stretch += took/c.took - mostStretch
	}
}

// least returns the lowest limit that is of use: one short request in flight delays nobody much.
func (l *limit) least() float64 { return min(max(2*lateSlack/l.cost, leastLimit), 1) }

// refused takes in a request that was turned away.
func (l *limit) refused(now int64) { l.overloaded, l.refusedAt = true, now }

func (l *limit) update(now int64, s sample) {
	seconds := secondsBetween(cmp.Or(l.at, now), now) // none at first, or a resumed load would be forgotten
	if l.at = now; s.waiting || s.verdict >= late {
		l.troubleAt = now
	}
	l.learnLoad(seconds, s)
	if l.settling {
		l.settledAt, l.settling = now, float64(s.bulk) > l.value+leastSpare && secondsBetween(l.cutAt, now) < patience
	}
	l.round.bound = l.round.bound || s.waiting
	// An origin that is first met under attack may never have been seen without a queue, so that nothing looks late.
	unseen := l.overloaded && s.age < leastHistory && !s.blind
	switch {
	case s.verdict == failing, s.verdict == late && (l.round.bound || l.overloaded || s.delay > standingDelay), (s.saturated && s.waiting || unseen) && !l.congested:
		l.cut(now, s)
	case s.verdict >= doubtful, s.saturated, !l.round.bound && s.verdict == onTime:
		l.round = round{began: now}
	case !s.blind:
		l.raise(now)
	}
	l.overloaded = l.overloaded && secondsBetween(l.refusedAt, now) < leastHold+10*l.cost
	if l.congested = l.congested && (l.overloaded || secondsBetween(l.troubleAt, now) < calmTime); l.congested {
		l.recover(now, seconds, s)
	} else {
		l.relax(now, seconds, s)
	}
}

// learnLoad leaves out what is only delivered because it is allowed: the load of a flood.
// With no reports it goes by what is asked for, but follows no sudden rise.
func (l *limit) learnLoad(seconds float64, s sample) {
	load, memory := s.delivered, float64(loadMemory)
	switch {
	case s.blind && l.overloaded:
		return
	case s.blind && s.age > 2*leastHistory:
		load, memory = min(s.asked, headroom*l.load+1), peakMemory
	case s.blind:
		load = s.asked
	case l.overloaded:
		load = min(load, s.sparse)
	}
	if seconds > 0 && s.age > 0 {
		l.load = load + (l.load-load)*fade(seconds, min(s.age/2, memory))
	}
}

// relax keeps an origin that is not congested to a multiple of its load.
func (l *limit) relax(now int64, seconds float64, s sample) {
	usual := headroom * max(l.load, priorLoad*fade(s.age, priorMemory))
	l.budget, l.tolerance, l.strain, l.strained = max(usual, 1), 1, 0, false
	if s.blind && s.age > 2*leastHistory { // nothing will say when it is too much, so only usual flows are sparse
		l.value, l.budget = max(l.load/2, 1), leastBudget
	} else if least := max(usual, headroom*s.delivered, 2); l.value < least {
		l.value = least
	} else if s.waiting && s.proven >= s.bulk && s.bulk >= 2*surgeFactor { // long requests would take long to show that there is room
		l.value = max(l.value, riseFactor*float64(s.bulk))
	} else if !s.waiting {
		l.value = least + (l.value-least)*fade(seconds, priorMemory)
	}
	if now > l.ceiling.until {
		l.ceiling = ceiling{}
	}
}

// cut lowers the limit to what the origin has been seen to deliver.
func (l *limit) cut(now int64, s sample) {
	c := &l.ceiling
	from, capacity := l.value, max(s.peak, s.delivered)
	if s.bulk > 0 {
		from = min(from, float64(s.bulk))
	}
	if l.value = max(from/2, l.least()); from > 1 {
		l.value = max(float64(int(cutFactor*min(from, capacity-min(s.sparse, capacity/2)))), float64(int(from/surgeFactor)), 1)
	}
	if now < c.until { // one overload may take several cuts
		from = max(from, cutFactor*c.value)
	}
	if c.value, c.harm, c.failing = from, l.square/max(l.cost, leastCost), s.verdict == failing; c.failing {
		c.harm = max(c.harm, failingHarm)
	}
	if relapse := l.overloaded && secondsBetween(l.cutAt, now) > c.hold; !relapse {
		c.hold = max(c.hold, leastHold+4*c.harm)
	} else {
		c.hold = min(4*c.hold, leastHold+100*c.harm*c.harm, mostHold)
	}
	l.settling, l.settledAt = true, now
	c.until, l.congested, l.cutAt, l.round = after(now, c.hold), true, now, round{began: now}
}

// raise ends a round in which the limit bound, and enough requests were answered on time.
func (l *limit) raise(now int64) {
	r, c := &l.round, &l.ceiling
	if !r.bound || float64(r.ended) < max(l.value/2, 1) || r.endedCost < r.cost/2 {
		return
	}
	// They share cores, so more would deliver no more. Short requests may not show it until every worker is taken.
	if r.stretch > 0 {
		c.value, c.until = l.value, after(now, c.hold)
		l.value, l.round = max(l.value-1, 1), round{began: now}
		return
	}
	next := 2 * l.value
	// Rounds of long requests are too slow for small steps, once the ceiling has proved wrong.
	if l.congested && (l.value < max(1.5*c.value, strangersBurst) || l.cost < standingDelay) || now < c.until {
		if secondsBetween(r.began, now) < 2*shortestWindow {
			return
		}
		if next = min(next, 1); l.value >= 1 {
			next = max(l.value+1, l.value*riseFactor, min(1.5*l.value, c.value/4))
		}
	}
	if now < c.until && (next > 1 || l.cost > standingDelay || c.failing) { // one short request at a time is worth a try
		next = min(next, max(c.value*min(max(1/(1+c.harm), 1.0/3), 0.9), l.value))
	}
	if next > 1 {
		next = float64(int(next))
	}
	l.value, l.round = max(next, l.value), round{began: now}
}

// recover keeps the sparse flows within what the origin has delivered. It also notices an origin
// that holding requests back does not relieve: that one has grown slower, and is learnt again.
func (l *limit) recover(now int64, seconds float64, s sample) {
	l.budget = max(min(budgetShare*s.peak, max(headroom*l.load, 1)), leastBudget)
	switch {
	case s.verdict != onTime || s.delay >= standingDelay/2:
	case l.tolerance < riseFactor && secondsBetween(l.cutAt, now) > leastHold:
		// It is as fast as ever, so load made it late. If its queues were learnt as its times, a growing attack would never show.
		l.slowerFrom = after(now, loadMemory)
	case l.round.bound:
		l.slowerFrom = max(l.slowerFrom, after(now, calmTime/2))
	}
	if l.strain = max(l.strain-seconds, 0); s.delay > standingDelay {
		l.strain = min(l.strain+2*seconds, 2*strainTime)
	}
	l.strained = l.strain > strainTime || l.strained && l.overloaded
	// A surge explains the lateness for as long as its requests go on past the limit.
	unchecked := s.asked > headroom*l.load && float64(s.bulk) > l.value+leastSpare
	if s.keepsUp && !unchecked && s.asked < surgeFactor*s.peak/2 && now > l.slowerFrom && (s.delay > standingDelay || secondsBetween(l.cutAt, now) < 1) {
		l.tolerance = min(l.tolerance*(1+min(seconds, 1)), surgeFactor)
	} else {
		l.tolerance = 1 + (l.tolerance-1)*fade(seconds, 2)
	}
}

// resume replaces the prior with the load that an earlier process has seen.
func (l *limit) resume(load float64) {
	l.load, l.budget, l.value = load, max(headroom*load, 1), max(headroom*load, 2)
}
