package protect

import (
	"cmp"
	"net/http"
	"time"
)

// Phase is how far an admitted request has come.
type Phase uint8

// The phases. A request ends with one of the last three.
const (
	// Sending waits for the client's body, or for anything else but the origin.
	Sending Phase = iota
	// Working is with the origin, whose response may have begun.
	Working
	// Answered has all of its response, or the header of a stream.
	Answered
	// Abandoned lost its client, or failed by its client's fault.
	Abandoned
	// Withdrawn never went to the origin.
	Withdrawn
)

// Report is news of an admitted request.
type Report struct {
	Phase Phase
	// Status is 0 if no header has come.
	Status int
	// Took is how long the origin has had the whole request, at the least. It is 0 or less if that is unknown.
	Took time.Duration
	// Endless marks a stream, which a proxy reports as Answered again and again.
	Endless bool
}

const (
	// abandonedCost is the least that a request is taken to cost whose client left early.
	// Most origins work on, and nobody will tell for how long.
	abandonedCost = 1
	// mostCharge bounds what one request counts against its client, and leastCharge is what a long one does.
	mostCharge, leastCharge = 1.5, 0.02
)

// Follow has the origin keep an eye on the client of an admitted request.
func (o *Origin) Follow(r *Request, p Pace) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.inflight.find(r.slot, r.serial); f != nil {
		f.pace = p
	}
}

// Report takes in news of a request that goes on in this process.
func (o *Origin) Report(r *Request, news Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.outcome == Queued {
		o.leaveQueue(r)
		return
	}
	now := o.now()
	if f := o.inflight.find(r.slot, r.serial); f != nil {
		if f.pace != nil {
			waited, _, _ := f.pace.Waited()
			f.waited = waited.Seconds()
		}
		if news.Phase == Working { // its time starts over
			f.began = after(now, -f.waited)
		}
		o.report(f, news, max(f.age(now), news.Took.Seconds()), now)
	}
	o.advance(now)
	o.dispatch(now)
}

func (o *Origin) report(f *flight, news Report, took float64, now int64) {
	o.conclude(f, news, took, now)
	switch news.Phase {
	case Sending:
		o.stall(f, sending, now)
	case Working:
		if f.stall == sending {
			o.inflight.change(f, working, false)
		}
	case Answered:
		o.answer(f, news.Status, took, now)
		o.end(f)
	case Abandoned:
		o.abandon(f, took, now)
	case Withdrawn:
		if !f.free {
			f.flow.withdraw(f.cost)
		}
		o.end(f)
	}
}

// abandon keeps a request in flight for as long as the origin is likely to work on. If it ended now, such clients would meet no limit.
func (o *Origin) abandon(f *flight, took float64, now int64) {
	if f.free || f.stall != working || f.waited > stallTime {
		o.end(f)
		return
	}
	if f.lateAfter > 0 && took > f.lateAfter {
		o.judge(f, now, true, false)
	} else if !o.signal.late(now) && f.cost < abandonedCost && !f.rank.introduced() {
		f.flow.measure(abandonedCost)
	}
	f.pace, f.judged, f.expires = nil, true, after(now, max(f.flow.cost, f.cost)-took)
	f.lateAfter = 0
}

// abandoned reports whether a flight outlasts its client.
func (f *flight) abandoned() bool { return f.judged && f.lateAfter == 0 }

// failure reports whether a status is one that an overloaded origin gives.
func failure(status int) bool {
	switch status {
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		http.StatusLoopDetected, // shared hosts' "Resource Limit Is Reached"
		http.StatusTooManyRequests:
		return true
	}
	return false
}

// answer takes in the end of a response.
func (o *Origin) answer(f *flight, status int, took float64, now int64) {
	b, failed, classed := f.flow.baseline(), failure(status), f.lateAfter > 0
	if c := o.profile.classOf(f.kind); !classed && c != &o.profile.other { // it has got one meanwhile
		b, classed = &c.baseline, true
	}
	late, overtaken := b.mean > 0 && took > b.lateAfter(), f.overtaken
	if !f.unqueued && took < b.lateAfter()+2*lateSlack { // it may have queued for that long
		overtaken = false
	}
	changed := late && f.flow.troubled() && o.flows.room && !o.backlog.growing(now)
	if f.unqueued = changed || f.unqueued && (took < b.high || o.unqueued(o.inflight.working/2)); f.unqueued {
		if b.outcome(failed); late && f.flow.troubled() && o.limit.tolerance < riseFactor {
			f.flow.own = baseline{} // it has changed, and is learnt again
			f.flow.own.learn(took)
		}
	}
	if !f.free && f.stall != idle {
		if classed && (!late || f.lateAfter == 0) {
			f.flow.fare(now, f.began, b.mean, !failed && took < lateFactor*b.high)
		}
		if b.samples > 0 && classed && !failed && !b.long() {
			f.flow.stretch.add(took, b.mean)
		}
		o.judge(f, now, late, failed && !f.unqueued)
		o.backlog.answered(now, f, took, late || failed)
		o.stats.answered(now, took, f.cost)
	}
	if failed {
		return
	}
	if !f.free {
		if f.flow.deliver(min(cmp.Or(f.flow.baseline().mean, took), f.cost, max(took, leastCost))); f.bulk && !late {
			o.limit.ended(f.began, f.cost, took)
		}
	}
	// Anybody can pick a path that looks cheap, but nobody pays for a queue.
	if took < f.charged || !b.long() && (f.unqueued || overtaken) {
		o.charge(f, now, took)
		if f.reserve > 0 && int(f.reserve) <= len(o.reserves) {
			o.reserves[f.reserve-1].settle(took - f.cost)
		}
	}
	switch {
	case f.free:
	case late && f.flow.costly == f.ids.Address: // one client does not make a flow expensive
	case f.unqueued || overtaken:
		if f.flow.measure(took); late {
			f.flow.costly = f.ids.Address
		}
	case !late && b.samples > 0: // a guess may be the time of a queue, and a cost would outlast it
		f.flow.measure(min(took, b.high))
	}
	success := status < http.StatusBadRequest
	o.learn(&f.Receipt, f.flow, now, took, success, f.unqueued)
	if flood := (f.bulk || f.flow.bulk) && o.crowded(f.rank); success && !flood && (!late || took > longRequest && !o.limit.congested) { // a long poll has no usual time
		o.succeed(f, now)
	}
}

// succeed adds to a client's reputation. In overload a flood's cheap requests must not
// make its addresses known, so an address needs a page for that.
func (o *Origin) succeed(f *flight, now int64) {
	for _, id := range f.ids.all() {
		switch {
		case id == 0 || o.limit.overloaded && !f.page && f.rank != Known && id != f.ids.Session:
		case id == f.ids.Address:
			o.clients.Succeed(id, now)
		default:
			o.clients.SucceedFrom(id, f.ids.Address, now)
		}
	}
}

// charge corrects what a request's client has paid.
func (o *Origin) charge(f *flight, now int64, took float64) {
	extra := min(took, mostCharge) - f.charged
	if extra > -leastCharge && extra < leastCharge {
		return
	}
	f.charged += extra
	for _, id := range f.ids.all() {
		if id != 0 {
			o.clients.Ask(id, now, extra, 0)
		}
	}
}

// learn takes in the time of an answer. Only a success makes a class, or changes the
// baseline of one: errors are quick, and anybody can earn them.
func (o *Origin) learn(rc *Receipt, f *flow, now int64, took float64, success, unqueued bool) {
	p, c := &o.profile, f.class
	calm := !o.signal.late(now) && o.inflight.delay < standingDelay && o.queue.length == 0
	// A rare kind would wait for long for a request that meets so few others.
	sample := unqueued || calm && c.samples < baselineSamples
	if o.limit.tolerance > 1.1 && c.samples > 0 && took > surgeFactor*c.lateAfter() && took < longRequest {
		sample = false // a slower origin is not that much slower, but a queue is
	}
	if sample {
		f.learn(took)
		p.lessons++
	}
	switch {
	case !success && c != &p.other, c.samples > 0 && (rc.rank == Heavy || f.bulk && o.limit.overloaded && o.crowded(rc.rank)):
	case sample:
		c.learn(took)
	default:
		c.guess(took)
	}
	if success && p.classes[rc.kind.Fine] == nil {
		p.introduce(rc.kind, rc.ids.Address, took, sample)
	}
}
