package protect

import (
	"context"
	"time"
)

// compete gives a request a free place, or one in the queue.
func (o *Origin) compete(l *Lease, now int64) Outcome {
	if o.queue.length == 0 {
		o.queue.since = now
	}
	o.queue.add(l)
	if o.dispatch(now); l.outcome == Admitted {
		return Admitted
	}
	o.noteHeld(now)
	o.burst.note(l, o.queue.length, now)
	if o.settings.Shadow {
		o.queue.remove(l)
		outcome := Admitted
		if o.surge.overloaded || o.full() {
			outcome = o.refuse(l)
		} else {
			o.counts[l.Rank].Served++
			l.decide(Admitted)
		}
		o.takePlace(l, now, false)
		return outcome
	}
	// Waiting would only delay the challenge, which is a browser's way ahead of the bots.
	if o.surge.overloaded && l.challengeable() && time.Duration(now-o.queue.since) >= standingQueue/2 {
		o.queue.remove(l)
		return o.refuse(l)
	}
	o.trimQueue(now)
	if l.outcome == Queued {
		l.decided = make(chan struct{})
		o.counts[l.Rank].Held++
		o.keepTicking()
	}
	return l.outcome
}

// giveUp ends the wait of a request that got no place. It goes on all the same,
// within reason, if the origin has shown no trouble, if it is one of few known
// clients that wait, or if the surge is a burst.
func (o *Origin) giveUp(l *Lease, now int64) {
	reason := float64(leastUnusual)
	if o.profile.young() && !l.hasBody {
		reason = youngLimit
	}
	o.queue.remove(l)
	untroubled := !o.surge.overloaded && (o.burst.ended(now) || o.before(l.hasBody, l.group) < 2*o.limit.value+reason)
	loneKnown := l.Rank == Known && !o.queue.ranks[Known].crowded()
	if !o.full() && (untroubled || loneKnown && o.takeAllowance(knownClients, l.cost, now) || o.takeGrace(l, now)) {
		o.serve(l, now, true)
	} else {
		o.refuse(l)
	}
}

// leaveQueue is for a client that has gone, which shows no overload.
func (o *Origin) leaveQueue(l *Lease) {
	o.queue.remove(l)
	o.counts[l.Rank].Shed++
	l.decide(Shed)
}

// Wait holds a Queued request until it is decided, for at most the queue's time,
// and for at most longest if that is positive. If ctx ends first it is Shed.
func (o *Origin) Wait(ctx context.Context, l *Lease, longest time.Duration) Outcome {
	decided, wait := o.waitsOn(l)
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
	case l.outcome != Queued:
	case ctx.Err() != nil:
		o.leaveQueue(l)
	default:
		o.giveUp(l, o.now())
	}
	return l.outcome
}

func (o *Origin) waitsOn(l *Lease) (decided chan struct{}, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return l.decided, o.settings.Queue
}
