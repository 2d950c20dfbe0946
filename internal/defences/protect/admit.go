package protect

import "github.com/ccguard/ccguard/internal/defences/known"

// Arrival describes a request.
type Arrival struct {
	Now  int64
	Kind Kind
	Identities
	// Network is the ID of the /24 or /48 around the address.
	Network known.ID
	// ASN is the ID of the address's autonomous system, or 0 if that is unknown.
	ASN known.ID
	// Page marks a browser's navigation, which can be challenged, and which assets follow.
	Page bool
	// Reserves has a bit for each of Settings.Reserves that the request matches.
	Reserves uint64
	Ticket   Ticket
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
	// Left is Shed for a client that did not wait.
	Left
)

// Request is one request's dealings with an Origin. It must not move while it is Queued.
type Request struct {
	Receipt
	flow *flow
	// cost is what it is expected to take, and charged what its client has paid.
	cost, charged float64
	// penalty orders the requests of a lane. The least goes first.
	penalty float64
	lane    lane
	ticket  Ticket
	// excess is what its client has asked for beyond what its lane allows.
	excess float64
	// expected means that it came back when it was told to, which costs it nothing.
	// modest means that its client has asked for no more than a visitor does.
	expected, modest bool
	turn             Turn
	reserve          uint8
	// free is as in flight.
	free bool
	// accustomed means that its client is known, and has asked for as much before.
	accustomed bool
	// introduced means that its client is known, or that a page's credit paid for it, whatever
	// its rank. visiting means that its client has just had a page.
	introduced, visiting bool
	outcome              Outcome
	since                int64
	decided              chan struct{}
}

// Rank is set by Admit.
func (r *Request) Rank() Rank { return r.rank }

const (
	// A rank may have so many sparse requests in flight, beyond headroom times the
	// budget. That bounds requests which only look cheap, until they have been measured.
	strangersBurst, usersBurst = 4, 12
	// A stranger's request of over riskyCost seconds always counts against the limit.
	riskyCost = 1.5
	// leastExcess is a load that a few users' expensive requests do not reach.
	leastExcess = 0.9
	// shedCost is charged for being shed. People stop and wait where bots go on, so
	// it sorts the two within seconds even where they ask for the same.
	shedCost = 0.1
)

// MayRefuse reports whether the origin is short of room. If not, an Arrival needs no Network, ASN, Reserves or Ticket.
func (o *Origin) MayRefuse() bool { return o.mayRefuse.Load() }

// Admit decides a request. Unless it is refused, Report must hear how it ends. In
// shadow that holds for every outcome, and none is Queued.
func (o *Origin) Admit(a *Arrival, r *Request) Outcome { return o.admit(a, r, true) }

// Pass is Admit for a request that came while MayRefuse was false. It always goes on.
func (o *Origin) Pass(a *Arrival, r *Request) { o.admit(a, r, false) }

func (o *Origin) admit(a *Arrival, r *Request, refusable bool) Outcome {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := a.Now
	o.advance(now)
	o.assess(r, a, now)
	if !r.free {
		o.backlog.note(now, o.inflight.working+o.queue.length+1)
	}
	if !o.full() && o.sparse(r) {
		return o.serve(r, now, false)
	}
	o.shortAt = now
	if o.mayRefuse.Store(true); !refusable {
		return o.serve(r, now, true)
	}
	return o.compete(r, now)
}

// assess fills in a request: whose it is, its flow, and what it will cost.
func (o *Origin) assess(r *Request, a *Arrival, now int64) {
	*r = Request{Receipt: Receipt{origin: o.name, instance: o.id, kind: a.Kind, ids: a.Identities, page: a.Page}, since: now}
	c := o.profile.classOf(a.Kind)
	o.rank(r, a, c, now)
	asked := r.penalty
	if a.Reserves != 0 {
		cost := o.profile.expect(o.flows.of(c, Reserved, now))
		if r.reserve = o.takeReserve(a.Reserves, cost, r.rank == Heavy, now); r.reserve > 0 {
			r.rank = Reserved
		}
	}
	f := o.flows.of(c, r.rank, now)
	r.flow, r.cost = f, o.profile.expect(f)
	if r.free = r.rank.introduced() && f.baseline().long() && float64(f.inflight.count) < f.inflight.allowed(); !r.free {
		f.ask(r.cost)
		r.penalty *= f.flooding(o.limit.budget)
	}
	o.seat(r, a, asked, now)
}

// sparse reports whether a request may go on whatever the limit is.
func (o *Origin) sparse(r *Request) bool {
	burst := strangersBurst
	if r.rank.introduced() {
		burst = usersBurst
	}
	// With neither reports nor a history, nothing says what is too much.
	clueless := o.reports.missing && o.flows.age < 2*leastHistory
	return r.free || r.rank == Reserved || clueless || !o.risky(r) && !r.flow.bulk && (r.flow.usual || float64(o.inflight.sparse.of[r.rank]-burst) < headroom*o.limit.budget)
}

// risky reports whether a few such requests could take all of a small origin's
// workers for seconds, before any of them is late.
func (o *Origin) risky(r *Request) bool {
	return !r.introduced && r.cost > riskyCost || r.rank != Known && r.flow.class == &o.profile.other && o.flows.age > 2*leastHistory
}

// crowded reports whether a rank asks for so much that it must make do with the limit.
// Otherwise it gets spare places, and is never refused.
func (o *Origin) crowded(rank Rank) bool {
	// A page can wait in line and its assets cannot, so no visit starts at the cost of those that have.
	if rank.linesUp() && o.limit.overloaded && o.crowded(Following) {
		return true
	}
	// Its queue shows a flood that looks cheap. Refusals cut that to leastQueue, and must not end the evidence.
	long := 2 * leastQueue
	if o.limit.overloaded && !rank.introduced() {
		long = leastQueue
	}
	return rank == Heavy || o.flows.excess[rank] > max(o.limit.budget/2, leastExcess) || o.queue.ranks[rank].length > long
}

func (o *Origin) full() bool {
	return o.settings.MaxConcurrency > 0 && o.inflight.total >= o.settings.MaxConcurrency && !o.reports.missing
}

func (r *Request) challengeable() bool { return r.page && r.rank == Stranger }

func (o *Origin) serve(r *Request, now int64, bulk bool) Outcome {
	o.start(r, now, bulk)
	o.profile.count(r.flow.class, r.page, bulk)
	if r.page {
		// What follows may be on a host that is not sent the pass.
		for _, id := range [...]known.ID{r.ids.Address, r.ids.Pass} {
			if id != 0 {
				o.clients.Grant(id, now, o.profile.credit(o.limit.overloaded))
			}
		}
	}
	switch {
	case o.limit.overloaded || bulk:
		o.noteAdmission(r, now)
	case r.page && r.rank != Known:
		o.profile.notePage()
	case r.rank == Following && r.flow.class != &o.profile.other:
		o.profile.noteFollowing(r.charged)
	}
	o.stats.ranks[r.rank].Served++
	return r.decide(Admitted)
}

// start puts a request in flight.
func (o *Origin) start(r *Request, now int64, bulk bool) {
	in, b := &o.inflight, r.flow.baseline()
	f := in.start()
	r.slot, r.serial, r.bulk, r.unqueued = f.slot, f.serial, bulk, o.unqueued(in.working)
	f.Receipt, f.flow, f.cost, f.charged, f.reserve = r.Receipt, r.flow, r.cost, r.charged, r.reserve
	f.met, f.began, f.free = in.working, now, r.free
	if r.flow.class != &o.profile.other { // which may hide a long poll
		f.lateAfter = b.lateAfter()
	}
	if in.count(f, 1); !f.free {
		o.backlog.starts += f.cost
	}
	if r.flow.inflight.count++; bulk {
		o.limit.admitted(r.cost)
	}
	if r.reserve > 0 && int(r.reserve) <= len(o.reserves) {
		o.reserves[r.reserve-1].start()
	}
}

// unqueued reports whether a request that meets so many others can be taken not to
// queue: they are clearly fewer than the origin has been working on at once.
func (o *Origin) unqueued(others int) bool {
	return float64(others+1) <= max(0.75*o.flows.delivered, 1)*o.limit.tolerance
}

func (o *Origin) refuse(r *Request, now int64) Outcome {
	if !o.full() {
		o.limit.refused(now)
		o.backlog.refused(now)
	}
	o.sendAway(r, now)
	o.chargeRefusal(r, now)
	if r.challengeable() {
		o.stats.ranks[r.rank].Challenged++
		return r.decide(Challenged)
	}
	o.stats.ranks[r.rank].Shed++
	return r.decide(Shed)
}

func (r *Request) decide(outcome Outcome) Outcome {
	if r.outcome = outcome; r.decided != nil {
		close(r.decided)
		r.decided = nil
	}
	return outcome
}
