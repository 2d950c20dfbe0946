package protect

import "time"

const (
	// A limit under 1 is the share of the time for which one request may be under way.
	leastLimit = 1.0 / 16
	// lateShare of a round's requests being late cuts the limit, and under
	// tolerableShare lets it rise.
	lateShare, tolerableShare = 0.25, 0.125
	cutFactor, riseFactor     = 0.75, 1.125
	// A round needs roundRequests judgements, or as many as the limit is high, unless
	// it has lasted longestRound. shortestRound gives late requests time to show.
	roundRequests               = 8
	shortestRound, longestRound = 100 * time.Millisecond, time.Second
	// The limit returns to where it was last cut after retryAfter seconds, or retryCosts
	// times the longest cost if that is more: each try delays known clients by that cost.
	retryAfter, retryCosts = 2, 6
	longestFade            = 0.9
	// mostWeight keeps one long request from outvoting all the short ones.
	mostWeight = 0.25
)

// A limit is how many requests may be under way, and the control law that finds
// it: as TCP finds a window, with lateness in place of loss.
type limit struct {
	value float64
	// cutFrom is the value that last proved too high. Until one has, the limit doubles.
	cutFrom float64
	cutAt   int64
	// longest is the greatest cost that the limit has admitted lately. Its effect takes that long to show.
	longest float64
	round   round
	// lenient doubles the shares of late requests that matter, while late times are guesses.
	lenient bool
}

// A round is the requests that were admitted since the limit last changed.
type round struct {
	number uint32
	began  int64
	// inForce means that the limit has admitted a request, so that what follows is
	// its doing and not that of an earlier backlog. binds means that it has held one back.
	inForce, binds bool
	// ended counts the requests that the limit admitted and that are over.
	ended int
	// cost is that of all that it admitted, and endedCost that of those.
	cost, endedCost float64
	// An origin may serve its many cheap requests apart from its few dear ones, so
	// lateness is judged both by number and by cost.
	onTime, late             int
	onTimeWeight, lateWeight float64
}

func (l *limit) start(now int64, value float64) {
	l.value, l.cutFrom, l.longest = value, 0, 0
	l.newRound(now)
}

func (l *limit) newRound(now int64) { l.round = round{number: l.round.number + 1, began: now} }

func (r *round) count(late bool, cost float64) {
	if late {
		r.late++
		r.lateWeight += min(cost, mostWeight)
	} else {
		r.onTime++
		r.onTimeWeight += min(cost, mostWeight)
	}
}

func (l *limit) lateShare() float64 {
	r := &l.round
	if r.late == 0 {
		return 0
	}
	share := max(float64(r.late)/float64(r.late+r.onTime), r.lateWeight/(r.lateWeight+r.onTimeWeight))
	if l.lenient && l.cutFrom == 0 {
		return share / 2
	}
	return share
}

// tooLate reports whether the round shows a queue at the origin.
func (l *limit) tooLate(now int64) bool {
	r := &l.round
	enough := float64(r.late+r.onTime) >= min(l.value, 4*roundRequests)/2 || time.Duration(now-r.began) >= shortestRound
	return r.late >= 2 && enough && l.lateShare() >= lateShare
}

// cut lowers the limit. The first cut goes to a value that is known to be safe,
// because the origin must work off what the first moments of an attack brought.
func (l *limit) cut(now int64, underWay int, safe float64) {
	from := min(l.value, max(float64(underWay), 1))
	l.value = from * cutFactor
	if l.round.onTime == 0 || from <= 1 {
		l.value = from / 2
	}
	if l.cutFrom == 0 {
		l.value = min(l.value, safe)
	}
	l.value = max(l.value, leastLimit)
	if l.value > 1 {
		l.value = float64(int(l.value))
	} else if from > 1 {
		l.value = 1
	}
	l.cutFrom, l.cutAt = from, now
	l.newRound(now)
}

// advance ends a round that is complete, and raises the limit if that went well.
func (l *limit) advance(now int64) {
	r := &l.round
	age, judged := time.Duration(now-r.began), float64(r.onTime+r.late)
	wentWell := r.binds && r.onTime > 0 && (r.ended > 0 || !r.inForce) && l.lateShare() < tolerableShare
	if l.cutFrom == 0 && wentWell && float64(min(r.ended, r.onTime)) >= l.value/2 && r.endedCost >= r.cost/2 {
		l.value *= 2
		l.newRound(now)
		return
	}
	complete := age >= shortestRound && age.Seconds() >= l.longest && judged >= max(roundRequests, l.value) && (r.ended > 0 || !r.inForce)
	if !complete && (age < longestRound || judged == 0) {
		return
	}
	next := min(2*l.value, 1)
	if l.value >= 1 {
		next = max(l.value+1, float64(int(l.value*riseFactor)))
	}
	if wentWell && (next < l.cutFrom || secondsBetween(l.cutAt, now) >= max(retryAfter, retryCosts*l.longest)) {
		l.value = next
	}
	l.longest *= longestFade
	l.newRound(now)
}
