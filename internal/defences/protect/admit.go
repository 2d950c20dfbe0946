package protect

import (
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

	group         group
	page, hasBody bool
	// unusual says that the request's class is asked for more than in peace, and modest that its known client asks for no more.
	unusual, modest bool
	// introduced means that the client is known, or has just had a page, and credited that
	// the request follows that page.
	introduced, credited bool
	cost, burden         float64
	outcome              Outcome
	decided              chan struct{}
}

// shedCost is charged for being shed. People stop and wait where bots go on, so
// it sorts the two within seconds even where they ask for the same.
const shedCost = 0.1

// strangersCost is the least that a stranger's unusual request counts towards a
// surge, since it may only look cheap.
const strangersCost = 0.1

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
	o.assess(l, a, c, now)
	if !l.unusual && c.waitsForEvents() {
		return o.serve(l, now, false)
	}
	if l.unusual && !l.introduced && !o.surge.limiting {
		o.addDemand(now, max(l.cost, strangersCost))
	} else {
		o.addDemand(now, l.cost)
	}

	if !refusable || o.reports.missing || !o.full() && (!o.surge.limiting || o.passesLimit(l, now)) {
		return o.serve(l, now, false)
	}
	if o.takeReserve(a.Reserves, l, now) {
		if l.Rank = Reserved; !o.full() {
			return o.serve(l, now, false)
		}
	}
	return o.compete(l, now)
}

// assess fills in a lease: what the request will cost, whose it is, and whether it is usual.
func (o *Origin) assess(l *Lease, a *Arrival, c *class, now int64) {
	p := &o.profile
	*l = Lease{Receipt: Receipt{instance: o.instance, kind: a.Kind, ids: a.Identities}, page: a.Page, hasBody: a.HasBody, cost: p.cost(c)}
	charge, price := p.charge(c), l.cost
	if a.Page || c.servesPages() {
		price = 0
	} else if p.young() || c.waitsForEvents() {
		price = charge
	}
	o.rank(l, a, now, charge, price)

	// A heavy client must not make a class look unusual for all the others.
	if l.unusual = true; l.Rank != Heavy {
		usual, rise := c.ask(l.group, now, l.cost, l.introduced)
		l.unusual, l.burden = !usual && !o.vouchedFor(l), l.burden*rise
	}
	if suspect := l.unusual && !l.credited || o.surge.limiting && l.Rank > Following; suspect && c == &p.unfamiliar && !p.young() {
		l.cost = max(l.cost, suspectCost)
	}
}

// vouchedFor goes by a client's own history while the site has none.
func (o *Origin) vouchedFor(l *Lease) bool {
	return o.profile.young() && (l.modest || l.Rank == Following && !o.surge.overloaded)
}

func (o *Origin) full() bool {
	return o.settings.MaxConcurrency > 0 && o.places.held >= o.settings.MaxConcurrency
}

func (l *Lease) challengeable() bool { return l.page && l.Rank == Stranger }

func (o *Origin) serve(l *Lease, now int64, limited bool) Outcome {
	c := o.profile.classOf(l.kind)
	if o.profile.count(c, l.group, l.page); l.unusual || !c.waitsForEvents() {
		o.takePlace(l, now, limited)
	}
	if l.page {
		// What follows may be on a host that is not sent the pass.
		for _, id := range [...]known.ID{l.ids.Address, l.ids.Pass} {
			if id != 0 {
				o.clients.Grant(id, now, o.profile.credit(o.surge.limiting))
			}
		}
	}
	if l.page && l.Rank != Known {
		o.period.pages++
	} else if l.Rank == Following {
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
		o.clients.Ask(l.ids.Address, o.now(), shedCost, 0)
	}
	o.counts[l.Rank].Shed++
	o.burst.shed, o.surge.overloaded = true, o.surge.limiting
	return l.decide(Shed)
}

func (l *Lease) decide(outcome Outcome) Outcome {
	if l.outcome = outcome; l.decided != nil {
		close(l.decided)
		l.decided = nil
	}
	return outcome
}
