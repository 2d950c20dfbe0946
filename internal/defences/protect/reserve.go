package protect

// A reserve is a share of the origin's time, as a token bucket. It may go into debt,
// so that a request which costs more than it holds can pass at all.
type reserve struct {
	spent    float64
	at       int64
	inflight int
}

// take charges a request's expected cost to a reserve of rate workers. It leaves heavy
// clients half of the burst, so that they cannot keep the reserve from the others.
func (r *reserve) take(now int64, cost, rate float64, heavy bool) bool {
	r.spent, r.at = max(r.spent-rate*secondsBetween(r.at, now), 0), now
	depth := max(rate, 2*priorCost)
	if heavy {
		depth /= 2
	}
	// The count holds requests that only look cheap, until they have been measured.
	if r.spent >= depth || float64(r.inflight) >= 2+2*rate {
		return false
	}
	r.spent += cost
	return true
}

func (r *reserve) start() { r.inflight++ }
func (r *reserve) end()   { r.inflight = max(r.inflight-1, 0) }

// settle charges what a request took beyond what was expected.
func (r *reserve) settle(extra float64) { r.spent = max(r.spent+extra, 0) }

// takeReserve returns 1 + the index of a reserve that matches and has room, or 0.
func (o *Origin) takeReserve(matched uint64, cost float64, heavy bool, now int64) uint8 {
	capacity := max(o.flows.peak, o.limit.budget, 1)
	for i, share := range o.settings.Reserves {
		if matched>>i&1 != 0 && o.reserves[i].take(now, cost, share*capacity, heavy) {
			return uint8(i + 1)
		}
	}
	return 0
}
