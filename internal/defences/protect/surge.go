package protect

import "time"

const (
	// An origin is trusted with twice its load in peace, and with one request at a
	// time at the least. If it is late after traffic has grown, it is trusted with no
	// more than that load.
	trustedFactor = 2
	// A surge begins when requests have come so much faster than that as to make a
	// backlog of surgeSeconds, and of leastSurge in origin time. That much reaches
	// the origin unchecked when an attack begins.
	surgeSeconds, leastSurge = 1, 3
	// A surge also begins when the origin is late, and unusual requests are
	// unusualShare of those under way, and leastUnusual at least.
	unusualShare, leastUnusual = 0.25, 4
	// With no history, any traffic is a surge. It starts with a limit that ordinary traffic seldom meets.
	youngLimit    = 24
	standingQueue = 500 * time.Millisecond
	// settleTime without a request held or refused ends an overload.
	settleTime = 2 * time.Second
)

// surge is how far traffic is from peace.
type surge struct {
	// backlog is the origin time that would be waiting at an origin that could do only what it is trusted with.
	backlog float64
	at      int64
	// limiting means that the limit is in force. overloaded means that the origin has
	// also been late, or that waits have run out, so that requests may be refused.
	limiting, overloaded bool
	lateAt, heldAt       int64
	// stretch multiplies the times past which requests are late.
	stretch float64
	stuck   int
	// lateness is the mean logarithm of an answer's time over the late time, in the first stuck period.
	lateness float64
}

func (s *surge) late(now int64) bool { return time.Duration(now-s.lateAt) < settleTime }

// trusted returns the origin time that the origin is trusted to give in a second.
func (o *Origin) trusted(now int64) float64 {
	factor := float64(trustedFactor)
	if o.surge.late(now) && o.profile.grown() {
		factor = 1
	}
	return max(factor*o.profile.totalLoad(), 1)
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
	o.burst = burst{}
	first := max(float64(o.places.unusual), 2)
	if o.profile.young() {
		first = max(first, youngLimit)
	}
	o.limit.start(now, first)
	// The requests that made the surge are the first that it is judged by.
	o.limit.round.inForce = true
	for i := range o.places.all {
		p := &o.places.all[i]
		p.round, p.underLimit, p.limited = o.limit.round.number, true, p.unusual
		if p.limited {
			o.limit.round.cost += p.cost
		}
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
	if l.lenient = o.profile.young(); l.tooLate(now) {
		s.lateAt = now
		o.answerLateness(now)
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

// answerLateness cuts the limit, unless usual traffic has met a slow origin.
func (o *Origin) answerLateness(now int64) {
	s, l := &o.surge, &o.limit
	blamed := o.places.unusual >= leastUnusual && o.places.unusualShare() >= unusualShare
	if blamed && !s.limiting {
		o.beginLimiting(now)
	}
	safe := max(trustedFactor*o.profile.totalLoad(), 2)
	if o.profile.young() {
		// All traffic is unusual and all times are guesses. An overload shows in a queue that does not clear.
		blamed, safe = false, l.value
		l.round.binds = o.queue.length > 0 && time.Duration(now-o.queue.since) >= standingQueue
	}
	if !s.limiting || !blamed && !l.round.binds && !s.overloaded {
		l.newRound(now)
		return
	}
	s.overloaded, s.heldAt = true, now
	if l.cutFrom == 0 { // from now on the limit counts usual requests too
		l.value += float64(o.places.held - o.places.unusual)
	}
	l.cut(now, o.places.held, safe)
	o.profile.unreported.distrustNew(now)
}

// noteHeld notes that a request could not go on at once.
func (o *Origin) noteHeld(now int64) {
	o.surge.heldAt, o.limit.round.binds = now, o.surge.limiting
	o.period.troubled = o.period.troubled || o.surge.limiting
}

// peaceful reports whether what happens now may be learnt from.
func (o *Origin) peaceful() bool { return !o.surge.overloaded && !o.period.troubled }
