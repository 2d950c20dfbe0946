package protect

import (
	"cmp"
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Rank is a request's claim to a place. Lower ones have more.
type Rank uint8

// The ranks.
const (
	// Reserved is within the share of a reserve.
	Reserved Rank = iota
	// Known has had successful answers over some time.
	Known
	// Following is an asset or a call of a page that was just admitted.
	Following
	// PassHolder has solved the challenge.
	PassHolder
	Stranger
	// Heavy asks for far more than an ordinary client does, or than it used to.
	Heavy
	// Ranks is their number.
	Ranks
)

var rankNames = [Ranks]string{"reserved", "known", "following", "pass", "stranger", "heavy"}

func (r Rank) String() string { return rankNames[r] }

// introduced reports whether the client is known, or has just had a page.
func (r Rank) introduced() bool { return r == Known || r == Following }

const (
	// A client is heavy past ordinaryAsk or ordinaryRequests of the present kind,
	// whichever is more, plus usualFactor times the most that it used to ask for.
	ordinaryAsk, ordinaryRequests = 4, 10
	usualFactor                   = 4
	// What a client used to ask for counts up to entitledAsk for each of the origin's
	// workers, so that one which takes half of them is heavy however slowly it got there.
	entitledAsk = 3
	// A network may ask for as much as networkClients addresses, and an address for
	// as much as addressClients known sessions, before that counts against each of them.
	networkClients, addressClients = 64, 8
	// An autonomous system may ask for as much as asnClients addresses before its clients
	// go last in their rank. It makes none of them heavy, since it may be a whole country's carrier.
	asnClients = 512
	// A browser starts with a page, so a pass holder's request that follows none goes later, by strayFactor.
	strayFactor = 8
)

// Identities are the names of a request's client. Those that it lacks are 0.
type Identities struct{ Address, Pass, Session known.ID }

func (ids Identities) all() [3]known.ID { return [...]known.ID{ids.Address, ids.Pass, ids.Session} }

// visitor returns the name whose credit pays for what follows a page.
func (ids Identities) visitor() known.ID { return cmp.Or(ids.Pass, ids.Address) }

func isHeavy(c known.Client, cost float64) bool {
	return c.Asked > max(ordinaryAsk, ordinaryRequests*cost)+usualFactor*c.Usual
}

// penalty orders the requests of a rank: what a client asks for, beside what it
// used to. Having been known for longer lowers it.
func penalty(c known.Client) float64 {
	return (max(c.Asked-c.Usual, 0) + c.Asked/8) / (priorCost + c.Usual) / math.Log2(2+float64(c.KnownFor/time.Second)/4)
}

// price returns what a request of a class counts against its client until it has been
// measured. A long one may only wait for an event, unless its flow shows otherwise.
func (o *Origin) price(c *class) float64 {
	switch strangers := c.flows[Stranger]; {
	case c.long() && (strangers == nil || !strangers.bulk || !o.limit.overloaded):
		return leastCharge
	case c.samples == 0: // its time may be that of a queue
		return min(max(c.mean, leastCharge), shedCost)
	case c == &o.profile.other:
		return min(max(c.mean, leastCharge), priorCost)
	}
	cost := c.mean
	for _, f := range [...]*flow{c.flows[Known], c.flows[Following]} {
		if f != nil {
			cost = max(cost, f.cost)
		}
	}
	return min(cost, mostCharge)
}

// creditPrice returns what a request takes of its page's credit. Other clients must not be
// able to raise that, and a long one is cheap only where users have long polls.
func (c *class) creditPrice(cost float64) float64 {
	if !c.long() {
		return min(cost, 4*c.mean+leastCharge)
	}
	for _, f := range [...]*flow{c.flows[Known], c.flows[Following]} {
		if f != nil && f.inflight.usual > 0.5 {
			return leastCharge
		}
	}
	return c.mean
}

// rank charges a request to each name of its client, or to the credit of the page that it
// follows. One name that is known and not heavy is enough, since an attacker may share a
// visitor's address. Otherwise the busiest name counts, so that new passes and tokens buy nothing.
func (o *Origin) rank(r *Request, a *Arrival, class *class, now int64) {
	var address, busiest, best known.Client
	var credited bool
	cost, entitled := o.price(class), ordinaryAsk+entitledAsk*o.flows.peak
	r.rank, r.charged = Stranger, cost
	for _, id := range a.all() {
		if id == 0 {
			continue
		}
		price := 0.0
		if id == a.visitor() && !a.Page && class.pages < 0.5 {
			price = class.creditPrice(cost)
		}
		c := o.clients.Ask(id, now, cost, price)
		if c.Usual, credited = min(c.Usual, entitled), credited || c.Credited; id == a.Address {
			address = c
		}
		busiest.Asked, r.introduced = max(busiest.Asked, c.Asked), r.introduced || c.KnownFor > 0 || c.Credited
		r.visiting, r.accustomed = r.visiting || c.Granted, r.accustomed || c.KnownFor > 0 && c.Asked <= c.Usual
		if c.KnownFor > 0 && !isHeavy(c, cost) && (r.rank != Known || penalty(c) < penalty(best)) {
			r.rank, best = Known, c
		}
	}
	switch {
	case credited && r.rank == Known:
		return
	case credited:
		r.rank, r.penalty = Following, busiest.Asked
		return
	case r.rank == Known:
		r.penalty = max(penalty(best), penalty(address)/addressClients)
		return
	}
	if a.Network != 0 {
		busiest.Asked = max(busiest.Asked, o.clients.Ask(a.Network, now, cost, 0).Asked/networkClients)
	}
	if r.penalty = busiest.Asked; a.ASN != 0 {
		r.penalty = max(r.penalty, o.clients.Ask(a.ASN, now, cost, 0).Asked/asnClients)
	}
	if isHeavy(busiest, cost) {
		r.rank = Heavy
	} else if a.Pass != 0 {
		if r.rank = PassHolder; !a.Page {
			r.penalty *= strayFactor
		}
	}
}
