package protect

import (
	"context"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Arrival is a request that the rules would admit.
type Arrival struct {
	Kind Kind
	Identities
	// Network is the ID of the /24 or /48 around the address.
	Network known.ID
	// ASN is the ID of the address's autonomous system, or 0 if that is unknown.
	ASN known.ID
	// Page marks a browser's navigation, which can be challenged, and which assets follow.
	Page bool
	// HasBody means that the origin may not start on the request until its client has sent more.
	HasBody bool
	// Reserves has a bit for each of Settings.Reserves that the request matches.
	Reserves uint64
}

// Outcome is what becomes of an Arrival.
type Outcome uint8

// The outcomes.
const (
	Admitted Outcome = iota
	// Queued must be followed by Wait.
	Queued
	Shed
	// Challenged is Shed for a browser that a pass would help.
	Challenged
)

// Lease is one request's dealings with an Origin. It must not move while it is Queued.
type Lease struct {
	Receipt
	// Rank is set by Admit.
	Rank Rank

	hasBody bool
	// unusual says that the request's class is asked for more than in peace, and modest that its known client asks for no more.
	unusual, modest bool
	cost, burden    float64
	outcome         Outcome
	decided         chan struct{}
}

const (
	// leastLoad is added to a group's load in peace, which may have been none.
	leastLoad = 0.05
	// shedCost is charged for being shed. People stop and wait where bots go on, so
	// it sorts the two within seconds even where they ask for the same.
	shedCost = 0.1
	// eventCost is charged for a usual request that waits for an event.
	eventCost = 0.01
)

// A group's usual requests pass the limit up to so many times its load in peace,
// or half that if nothing else is left to cut.
var allowanceFactors = [groups]float64{unknownClients: 2, knownClients: 3}

// Admit decides a request. Unless it is refused, Report must hear how it ends. In
// shadow that holds for every outcome, and none is Queued.
func (o *Origin) Admit(a *Arrival, l *Lease) Outcome { return o.admit(a, l, true) }

// Pass is Admit for a request that must not be held or refused.
func (o *Origin) Pass(a *Arrival, l *Lease) { o.admit(a, l, false) }

// MayRefuse reports whether a request that came now could be held or refused.
func (o *Origin) MayRefuse() bool { return o.mayRefuse.Load() }

func (o *Origin) admit(a *Arrival, l *Lease, refusable bool) Outcome {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	o.advance(now)

	c := o.profile.classOf(a.Kind)
	*l = Lease{Receipt: Receipt{instance: o.instance, kind: a.Kind, ids: a.Identities, page: a.Page}, hasBody: a.HasBody, cost: o.profile.cost(c)}
	charge := l.cost
	if c.waitsForEvents() {
		charge = eventCost
	}
	o.rank(l, a, now, charge, !a.Page && !c.servesPages())
	// A heavy client must not make a class look unusual for all the others.
	if l.unusual = true; l.Rank != Heavy {
		usual, rise := c.ask(l.group, now, l.cost)
		l.unusual, l.burden = !usual, l.burden*rise
	}
	// With no history of the site, a client's own is all that there is to go by.
	trusted := o.profile.young() && (l.modest || l.Rank == Following && !o.surge.overloaded)
	l.unusual = l.unusual && !trusted
	if !l.unusual && c.waitsForEvents() {
		return o.serve(l, now, false)
	}
	if (l.unusual || o.surge.limiting) && c == &o.profile.unfamiliar && l.Rank > Following && !o.profile.young() {
		l.cost = max(l.cost, suspectCost)
	}
	o.addDemand(now, l.cost)

	switch {
	case !refusable || o.unlimited():
		return o.serve(l, now, false)
	case o.full():
	case !o.surge.limiting || trusted || (!l.unusual || l.modest) && o.takeAllowance(l, now):
		return o.serve(l, now, false)
	case o.takeReserve(a.Reserves, l, now):
		l.Rank = Reserved
		return o.serve(l, now, false)
	}
	if o.full() && o.takeReserve(a.Reserves, l, now) {
		l.Rank = Reserved
	}
	return o.compete(l, now)
}

// unlimited reports whether all requests go on, whatever the settings.
func (o *Origin) unlimited() bool { return o.drained || o.reports.missing }

func (o *Origin) full() bool {
	return o.settings.MaxConcurrency > 0 && o.places.held >= o.settings.MaxConcurrency
}

// takeAllowance keeps half of the burst for usual requests.
func (o *Origin) takeAllowance(l *Lease, now int64) bool {
	load := (o.profile.load[l.group] + leastLoad) * allowanceFactors[l.group]
	rate, depth := load, max(load, 1)*allowanceFactors[l.group]/2
	if o.limit.value < 1 {
		rate /= 2
	}
	if l.unusual {
		depth /= 2
	}
	return o.allowances[l.group].take(now, l.cost, rate, depth)
}

// takeReserve leaves heavy clients half of a reserve's burst, so that they cannot
// keep it from the others.
func (o *Origin) takeReserve(matched uint64, l *Lease, now int64) bool {
	for i, share := range o.settings.Reserves {
		if matched>>i&1 == 0 {
			continue
		}
		rate := share * max(o.limit.value, o.trusted(now))
		depth := max(rate, 2*unfamiliarCost)
		if l.Rank == Heavy {
			depth /= 2
		}
		if o.reserves[i].take(now, l.cost, rate, depth) {
			return true
		}
	}
	return false
}

// compete gives a request a free place, or one in the queue.
func (o *Origin) compete(l *Lease, now int64) Outcome {
	o.queue.add(l)
	if o.dispatch(now); l.outcome == Admitted {
		return Admitted
	}
	o.noteHeld(now)
	if o.settings.Shadow {
		o.queue.remove(l)
		outcome := Admitted
		if o.surge.overloaded || o.full() {
			outcome = o.refuse(l)
		} else {
			o.counts[l.Rank].Served++
		}
		o.takePlace(l, now, false)
		return outcome
	}
	// Waiting would only delay the challenge, which is a browser's way ahead of the bots.
	if o.surge.overloaded && l.challengeable() {
		o.queue.remove(l)
		return o.refuse(l)
	}
	for o.queue.length > o.queueRoom() {
		o.giveUp(o.queue.last(), now)
	}
	if l.outcome == Queued {
		l.decided = make(chan struct{})
		o.counts[l.Rank].Held++
		o.keepTicking()
	}
	return l.outcome
}

func (l *Lease) challengeable() bool { return l.page && l.Rank == Stranger }

func (o *Origin) serve(l *Lease, now int64, limited bool) Outcome {
	if l.unusual || !o.profile.classOf(l.kind).waitsForEvents() {
		o.takePlace(l, now, limited)
	}
	if l.page && l.Rank != Known {
		o.period.pages++
		o.clients.Grant(l.ids.visitor(), now, o.profile.credit(o.surge.limiting))
	}
	if l.Rank == Following {
		o.period.following += l.cost
	}
	o.counts[l.Rank].Served++
	return l.decide(Admitted)
}

func (o *Origin) refuse(l *Lease) Outcome {
	if l.challengeable() {
		o.counts[l.Rank].Challenged++
		return l.decide(Challenged)
	}
	if l.Rank >= PassHolder {
		o.clients.Ask(l.ids.Address, o.now(), shedCost, false)
	}
	o.counts[l.Rank].Shed++
	return l.decide(Shed)
}

func (l *Lease) decide(outcome Outcome) Outcome {
	if l.outcome = outcome; l.decided != nil {
		close(l.decided)
		l.decided = nil
	}
	return outcome
}

// giveUp ends the wait of a request that got no place. It goes on all the same,
// within reason, if the origin has shown no trouble.
func (o *Origin) giveUp(l *Lease, now int64) {
	reason := 32.0
	if l.hasBody { // the origin cannot show trouble before the bodies are in
		reason = 8
	}
	o.queue.remove(l)
	if !o.surge.overloaded && !o.full() && o.before(l.hasBody, l.group) < 2*o.limit.value+reason {
		o.serve(l, now, true)
	} else {
		o.refuse(l)
	}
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
		o.queue.remove(l)
		o.refuse(l)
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
