package protect

const (
	// leastLoad is added to a group's load in peace, which may have been none.
	leastLoad = 0.05
	// The unusual requests of modest clients pass the limit up to modestShare of that load.
	modestShare = 0.5
)

// A group's usual requests pass the limit up to so many times its load in peace.
// That of unknown clients is halved if nothing else is left to cut.
var allowanceFactors = [groups]float64{unknownClients: 2, knownClients: 4}

// An allowance is a token bucket of origin time. It may go into debt, so that a
// request which costs more than it holds can pass at all.
type allowance struct {
	spent float64
	at    int64
}

func (a *allowance) take(now int64, cost, rate, depth float64) bool {
	a.spent, a.at = max(a.spent-rate*secondsBetween(a.at, now), 0), now
	if a.spent >= depth {
		return false
	}
	a.spent += cost
	return true
}

// passesLimit reports whether a request goes on as part of the traffic of peace.
func (o *Origin) passesLimit(l *Lease, now int64) bool {
	if !l.unusual {
		return o.vouchedFor(l) || o.takeAllowance(l.group, l.cost, now)
	}
	load := o.profile.load[knownClients] + leastLoad
	return l.modest && o.modest.take(now, l.cost, modestShare*load, max(load, 1))
}

func (o *Origin) takeAllowance(g group, cost float64, now int64) bool {
	load := o.profile.load[g] + leastLoad
	rate := load * allowanceFactors[g]
	depth := max(rate, 1) * allowanceFactors[g] / 2
	switch p := &o.profile; {
	case g == knownClients:
	case o.surge.overloaded && p.grown(): // what has become usual lately may be the attack
		rate = load * p.longLoad / p.totalLoad() / 2
	case o.limit.value < 1:
		rate /= 2
	}
	return o.allowances[g].take(now, cost, rate, depth)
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
