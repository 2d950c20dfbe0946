package protect

import (
	"context"
	"time"
)

const (
	// In overload the queue holds a few rounds of requests: the rest would only wait
	// to be refused, and a proxy that fails open sends them all on if ccguard is killed.
	// Before that it must hold any burst.
	leastQueue, queueWaits, mostQueue = 16, 1.5, 4096
	// standingQueue is the seconds after which a queue is no passing burst.
	standingQueue = 0.25
	// patience is the longest delay, in seconds, after which an answer is still in time.
	// A page is several requests in a row, so a delay that keeps growing gets pagePatience.
	patience, pagePatience = 4, 1.5
	// With no sign of congestion, a growing load is let up to surgeFactor times the usual one, or at first priorLoad.
	surgeFactor = 8
)

// compete gives a request a free place, or one in the queue.
func (o *Origin) compete(r *Request, now int64) Outcome {
	r.outcome = Queued
	o.queue.add(r, now)
	if o.dispatch(now); r.outcome == Admitted {
		return Admitted
	}
	if o.settings.Shadow {
		return o.pretend(r, now)
	}
	// Waiting would only delay the challenge, which is a browser's way ahead of the bots.
	if o.limit.overloaded && r.challengeable() && r.lane == walkIn && r.flow.bulk && o.crowded(Stranger) && secondsBetween(o.queue.since, now) >= standingQueue {
		o.queue.remove(r)
		return o.refuse(r, now)
	}
	if o.trimQueue(now); r.outcome == Queued {
		r.decided = make(chan struct{})
		o.stats.ranks[r.rank].Held++
		o.keepTicking()
	}
	return r.outcome
}

// pretend sends on a request that would have waited, and returns what would have become of it.
func (o *Origin) pretend(r *Request, now int64) Outcome {
	o.queue.remove(r)
	if !o.full() && (r.rank.introduced() && !r.flow.bulk || !o.mustRefuse(r, now)) {
		return o.serve(r, now, true)
	}
	o.start(r, now, true)
	return o.refuse(r, now)
}

// dispatch gives the free places to those who wait.
func (o *Origin) dispatch(now int64) {
	for rank := Rank(0); rank < Ranks && o.queue.length > 0; rank++ {
		for r := o.queue.first(rank); r != nil && !o.full() && o.sparse(r); r = o.queue.first(rank) {
			o.queue.remove(r)
			o.serve(r, now, false)
		}
	}
	for o.queue.length > 0 && !o.full() {
		r := o.queue.next(now, &o.inflight.bulk, o.limit.value, o.crowded)
		if r == nil {
			return
		}
		o.serve(r, now, true)
	}
}

func (o *Origin) trimQueue(now int64) {
	q := &o.queue
	for q.length > 0 {
		r, room := q.last(), queueWaits*o.settings.Queue.Seconds()*max(o.limit.value, 1)
		if !o.drained && q.length <= mostQueue && (!o.limit.overloaded || q.cost <= room || len(q.ranks[r.rank].lanes[r.lane].waiting) <= leastQueue) {
			return
		}
		o.giveUp(r, now)
	}
}

// giveUp ends the wait of a request that got no place.
func (o *Origin) giveUp(r *Request, now int64) {
	refuse := o.full() || o.mustRefuse(r, now) && !o.sparesVisit(r, now)
	if o.queue.remove(r); refuse {
		o.refuse(r, now)
	} else {
		o.serve(r, now, true)
	}
}

// mustRefuse reports whether there is evidence that the origin cannot serve all that
// it is asked for in time. Without it, a request that has waited goes on.
func (o *Origin) mustRefuse(r *Request, now int64) bool {
	in, l, loads := &o.inflight, &o.limit, &o.flows.loads
	growing, refusing := o.backlog.growing(now), l.overloaded && (l.congested || o.reports.missing)
	switch {
	case o.wouldFill(r):
		return true
	case !o.crowded(r.rank):
		return false
	case r.flow.usual && in.delay < patience && (r.cost < mostWeight || !refusing): // users who ask for what they always did lose more by being refused
		return false
	case refusing:
		return true
	case o.reports.missing:
		return growing && !r.rank.introduced()
	case !l.overloaded && o.hasRoom(now) && in.bulk.all < 2*o.backlog.proven+strangersBurst:
		return false
	case !l.congested:
		// It takes two rounds of requests to see how many are usual. Until then, refusals start with those whom a challenge lets in.
		// The first of them trims the queue, and what is trimmed must not go on.
		enough := o.flows.age > max(leastHistory, 2*r.cost) || (r.challengeable() || l.overloaded) && in.bulk.all >= surgeFactor*priorLoad
		return growing && float64(in.bulk.all) >= o.bearable(r) && enough && len(o.profile.classes) > 0
	}
	// The time to work off all that has come, less what a request takes by itself.
	delay := (in.cost+o.queue.cost)/max(loads.delivered, leastCost) - in.squares/max(in.cost, leastCost)
	// An origin that has stopped under its usual load is not helped by refusing anybody.
	surge, flowing := loads.asked > 1.25*loads.peak, secondsBetween(o.backlog.answeredAt, now) < standingDelay
	if growing {
		return l.ceiling.failing || delay > pagePatience && (surge || flowing)
	}
	if r.introduced || r.visiting { // visitors' galleries, or a client's batch
		return delay > 3*patience && surge || delay > pagePatience && l.strained
	}
	return delay > patience && surge || delay > pagePatience && l.strained
}

// wouldFill reports whether a request may be long, and others like it already slow the origin down.
// A few of them take all of a small one's workers, however seldom they come.
func (o *Origin) wouldFill(r *Request) bool {
	slowed := o.cores.saturated || o.limit.congested && o.inflight.delay > standingDelay && r.cost > riskyCost
	return slowed && o.risky(r) && !r.rank.introduced() && float64(o.inflight.bulk.of[r.rank]) >= max(leastSpare, headroom*r.flow.inflight.usual)
}

// bearable returns how many bulk requests an origin that shows no congestion is trusted with.
func (o *Origin) bearable(r *Request) float64 {
	usual := 0.0
	if r.flow.baseline().long() {
		usual = r.flow.inflight.usual
	}
	if o.risky(r) && r.cost > riskyCost && o.flows.age > loadMemory {
		return surgeFactor*usual + headroom*o.limit.value
	}
	return max(surgeFactor*(usual+o.limit.load), headroom*max(o.limit.value, float64(o.backlog.proven))) + strangersBurst
}

// Wait holds a Queued request until it is decided, for at most the queue's time,
// and for at most longest if that is positive. If ctx ends first it has Left.
func (o *Origin) Wait(ctx context.Context, r *Request, longest time.Duration) Outcome {
	decided, wait := o.waitsOn(r)
	if decided != nil {
		if longest > 0 {
			wait = min(wait, longest)
		}
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-decided:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case r.outcome != Queued:
	case ctx.Err() != nil:
		o.leaveQueue(r)
	default:
		o.giveUp(r, o.now())
	}
	return r.outcome
}

func (o *Origin) waitsOn(r *Request) (decided chan struct{}, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return r.decided, o.settings.Queue
}

// leaveQueue is for a client that has gone, which shows no overload.
func (o *Origin) leaveQueue(r *Request) {
	o.queue.remove(r)
	o.stats.ranks[r.rank].Shed++
	r.turn = Turn{Retry: leastRetry * time.Second}
	r.decide(Left)
}
