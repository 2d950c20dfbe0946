package protect

import "time"

// Pace is how a client that this process serves keeps up with its request. Its methods are called from any goroutine.
type Pace interface {
	// Waited returns for how long in all the origin has waited for the client, and for what it waits now.
	Waited() (total time.Duration, sending, reading bool)
	// CutOff makes the request fail. It does not block.
	CutOff()
}

const (
	// A request is stalled once its client has kept it waiting for stallTime seconds.
	stallTime = 0.25
	// cutOffTime is how long a stranger may keep a congested origin waiting.
	cutOffTime = 0.5
	// longestWork is the seconds past which a request is a stream, or will never be answered.
	longestWork = 30
)

// watch counts a request as soon as it is late, notes what it waits for, and ends it if it has expired.
func (o *Origin) watch(f *flight, now int64) {
	if f.expires != 0 && now >= f.expires {
		o.expire(f, now)
		return
	}
	if f.pace != nil {
		if o.watchClient(f, now); f.serial == 0 {
			return
		}
	}
	if f.flow.bulk && !f.bulk && !f.rank.introduced() && !o.limit.congested { // so that a burst of long polls leaves other flows their room
		o.inflight.makeBulk(f)
	}
	age := f.age(now)
	f.overtaken = f.overtaken || o.backlog.overtaken(f)
	if f.remote { // silence may as well be a lost report
		age = f.age(f.heardAt)
	}
	switch {
	case f.stall != working:
	case age > longestWork && age > 2*f.cost:
		o.learn(&f.Receipt, f.flow, now, age, true, !o.signal.late(now))
		o.inflight.change(f, idle, f.free)
	case f.flow.class == &o.profile.other && f.rank != Known:
		f.flow.cost = max(f.flow.cost, min(age, longRequest)) // nothing else says what they cost
	case !f.free && f.lateAfter > 0:
		if !f.outlier() {
			o.inflight.noteExcess(age - f.lateAfter)
		}
		if age > f.lateAfter {
			o.judge(f, now, true, false)
		}
	}
}

// outlier reports whether a later request of its flow has fared well, so that it is slow by itself.
func (f *flight) outlier() bool { return f.began < f.flow.wellBegan }

// age returns the origin's time so far.
func (f *flight) age(now int64) float64 { return max(secondsBetween(f.began, now)-f.waited, 0) }

// watchClient keeps a slow client from holding a worker that others need.
func (o *Origin) watchClient(f *flight, now int64) {
	total, isSending, isReading := f.pace.Waited()
	s := working
	switch f.waited = total.Seconds(); {
	case f.stall == idle:
		s = idle
	case f.waited < stallTime:
	case isSending:
		s = sending
	case isReading:
		s = reading
	}
	if s == sending || s == reading {
		o.stall(f, s, now)
	} else if s != f.stall {
		o.inflight.change(f, s, f.free && s == idle)
	}
}

// stall notes that a request waits for its client. Most origins do not mind, so it
// gives up its place, unless more have stalled than the origin has proved to bear.
// Then one whose work is yet to come keeps it, and under congestion it is cut off.
func (o *Origin) stall(f *flight, s stall, now int64) {
	stalled, l := &o.inflight.stalled, &o.limit
	unusual := float64(stalled.count) > stalled.allowed()
	suspect := unusual && (f.bulk || !f.rank.introduced())
	if f.stall != s {
		o.inflight.change(f, s, !suspect || s == reading && !l.congested)
	}
	blocked := o.signal.late(now) && o.inflight.delay > standingDelay
	if suspect && blocked {
		f.flow.measure(min(secondsBetween(f.began, now), patience))
	}
	if f.pace == nil || !l.congested || f.waited < cutOffTime || o.settings.Shadow {
		return
	}
	if suspect && (blocked || l.overloaded && f.bulk) || unusual && blocked && o.inflight.delay > patience/2 {
		f.pace.CutOff()
		f.flow.measure(mostCharge)
		o.charge(f, now, mostCharge)
		o.stats.cutOff++
		o.countShed(f.rank, now)
		o.end(f)
	}
}

// hasRoom reports whether the origin shows that it is not full. One kind whose backlog grows on may have a backend of its own.
func (o *Origin) hasRoom(now int64) bool {
	return o.flows.room && !o.cores.saturated && (!o.backlog.growsOn(now) || o.inflight.delay < standingDelay && !o.limit.overloaded)
}

// judge counts a request's vote, once. One that began behind the backlog that caused the last cut says nothing new.
func (o *Origin) judge(f *flight, now int64, late, failed bool) {
	if f.judged {
		return
	}
	if late && f.lateAfter > 0 && !f.outlier() {
		f.flow.fare(now, f.began, f.flow.baseline().mean, false)
	}
	if f.judged = true; late && !f.flow.baseline().long() {
		o.charge(f, now, f.charged+shedCost) // whoever has most requests in a queue is likeliest its cause
	}
	if late && o.limit.congested && f.began < after(o.limit.settledAt, o.inflight.delay) {
		o.signal.lateAt = now
		return
	}
	o.signal.add(now, vote{client: f.ids.Address, class: f.flow.class, cost: f.cost, bulk: f.bulk, late: late, failed: failed, unsure: f.lateAfter == 0 || late && f.outlier(), failures: f.flow.baseline().failures})
}

// expire ends a flight of which nothing more will be heard. The origin is taken to have done the work.
func (o *Origin) expire(f *flight, now int64) {
	if f.remote && f.heardAt == 0 {
		o.reports.miss(f.began, now)
	}
	if !f.free {
		if f.flow.deliver(f.cost); f.bulk && !f.remote && o.flows.room {
			o.limit.ended(f.began, f.cost, 0)
		}
	}
	o.end(f)
}

func (o *Origin) end(f *flight) {
	f.flow.inflight.count--
	if f.reserve > 0 && int(f.reserve) <= len(o.reserves) {
		o.reserves[f.reserve-1].end()
	}
	o.inflight.end(f)
}
