package protect

import (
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
	// Known has used the site in peace.
	Known
	// Following is an asset or a call of a page that was just admitted.
	Following
	// PassHolder has solved the challenge.
	PassHolder
	Stranger
	// Heavy asks for far more than an ordinary client does, or than it did in peace.
	Heavy
	// Ranks is their number.
	Ranks
)

var rankNames = [Ranks]string{"reserved", "known", "following", "pass", "stranger", "heavy"}

func (r Rank) String() string { return rankNames[r] }

const (
	// A client is heavy past ordinaryAsk or ordinaryRequests of the present kind,
	// whichever is more, plus peaceFactor times the most that it asked for in peace.
	ordinaryAsk, ordinaryRequests = 4, 10
	peaceFactor                   = 4
	// A network may ask for as much as networkClients addresses, and an address for
	// as much as addressClients known sessions, before that counts against each of them.
	networkClients, addressClients = 64, 8
	// An autonomous system may ask for as much as asnClients addresses before its clients
	// go last in their rank. It makes none of them heavy, since it may be a whole country's carrier.
	asnClients = 512
	// A known client is modest up to modestFactor times its most in peace, plus modestAsk.
	modestFactor, modestAsk = 1.5, 0.25
)

// Identities are the names of a request's client. Those that it lacks are 0.
type Identities struct{ Address, Pass, Session known.ID }

func (ids Identities) all() [3]known.ID { return [...]known.ID{ids.Address, ids.Pass, ids.Session} }

// visitor returns the name whose credit pays for what follows a page.
func (ids Identities) visitor() known.ID {
	if ids.Pass != 0 {
		return ids.Pass
	}
	return ids.Address
}

func isHeavy(c known.Client, cost float64) bool {
	return c.Asked > max(ordinaryAsk, ordinaryRequests*cost)+peaceFactor*c.Usual
}

// burden orders the requests of a rank: what a client asks for, beside what it
// asked for in peace. Longer standing lightens it.
func burden(c known.Client) float64 {
	return c.Asked / (modestAsk + c.Usual) / math.Log2(2+float64(c.Standing/time.Second)/4)
}

// rank charges a request to each name of its client, or at a positive price to a page's credit. One name that is known and
// not heavy is enough, since an attacker may share a visitor's address. Otherwise
// the busiest name counts, so that new passes and tokens buy nothing.
func (o *Origin) rank(l *Lease, a *Arrival, now int64, cost, price float64) {
	var address, busiest known.Client
	l.Rank, l.burden = Stranger, math.Inf(1)
	for _, id := range a.all() {
		if id == 0 {
			continue
		}
		var c known.Client
		if id == a.visitor() {
			c = o.clients.Ask(id, now, cost, price)
		} else {
			c = o.clients.Ask(id, now, cost, 0)
		}
		if l.credited = l.credited || c.Credited; id == a.Address {
			address = c
		}
		busiest.Asked, l.introduced = max(busiest.Asked, c.Asked), l.introduced || c.Standing > 0 || c.Granted
		if c.Standing > 0 && !isHeavy(c, cost) {
			l.Rank, l.burden = Known, min(l.burden, burden(c))
			l.modest = l.modest || c.Asked <= modestFactor*c.Usual+modestAsk
		}
	}
	if l.Rank == Known {
		l.group, l.burden = knownClients, max(l.burden, burden(address)/addressClients)
		if l.credited {
			l.burden, l.modest = 0, true
		}
		return
	}
	if a.Network != 0 && !l.credited {
		busiest.Asked = max(busiest.Asked, o.clients.Ask(a.Network, now, cost, 0).Asked/networkClients)
	}
	if l.burden = busiest.Asked; a.ASN != 0 && !l.credited {
		l.burden = max(l.burden, o.clients.Ask(a.ASN, now, cost, 0).Asked/asnClients)
	}
	switch {
	case l.credited:
		l.Rank = Following
	case isHeavy(busiest, cost):
		l.Rank = Heavy
	case a.Pass != 0:
		l.Rank = PassHolder
	}
}
