package protect

import "time"

const (
	// longestLease ends the place of a request that the origin never answers.
	longestLease = 30 * time.Second
	// reportGap is how long a remote request keeps its place without news. It is
	// over twice the interval of the shipped Envoy config's reports.
	reportGap = 600 * time.Millisecond
)

// A place is one request under way at the origin.
type place struct {
	serial uint32 // 0 if the place is free
	round  uint32
	// underLimit means that the round's limit was in force at the admission, and
	// limited that the limit itself admitted the request.
	underLimit, limited bool
	unusual, remote     bool
	introduced          bool
	// judged means that the request has counted as late or on time, or never will.
	judged bool
	// sending means that the origin waits for the client's body. After the request's
	// usual time such a place is parked, and counts only against others with a body.
	// So is that of a remote request whose report is overdue, and may be lost.
	sending, parked bool
	group           group
	// guessed means that the request had no class, and was given a high cost to be safe.
	guessed bool
	// ends is as its class had it at the admission.
	ends ends
	kind Kind
	// heard means that a remote request has been reported on.
	heard           bool
	cost, lateAfter float64
	began, expires  int64
	// sentAt is since when the origin is known to have the whole of a remote request, or 0.
	sentAt int64
}

// places are found by index, and told from earlier ones there by serial.
type places struct {
	all    []place
	free   []uint32
	serial uint32
	// held counts the places that are not parked, and unusual a part of them.
	held, unusual int
	// parked counts unusual requests only. Their bodies could all end at once.
	parked [groups]int
}

// count adds a place to the counts, or with -1 takes it out.
func (ps *places) count(p *place, n int) {
	switch {
	case p.parked && p.unusual:
		ps.parked[p.group] += n
	case p.parked:
	case p.unusual:
		ps.held, ps.unusual = ps.held+n, ps.unusual+n
	default:
		ps.held += n
	}
}

// unusualShare returns the part of unusual requests, by number or by cost.
func (ps *places) unusualShare() float64 {
	var cost, unusualCost float64
	for i := range ps.all {
		if p := &ps.all[i]; p.serial != 0 && !p.parked {
			if cost += p.cost; p.unusual {
				unusualCost += p.cost
			}
		}
	}
	return max(float64(ps.unusual)/float64(ps.held), unusualCost/cost)
}

func (ps *places) park(p *place, parked bool) {
	ps.count(p, -1)
	p.parked = parked
	ps.count(p, 1)
}

// before returns how many places count against a request. Until the origin has been
// late, the limit only keeps the surge itself from growing faster than it is tried.
func (o *Origin) before(hasBody bool, g group) float64 {
	n := o.places.held
	if o.limit.cutFrom == 0 {
		n = o.places.unusual
	}
	if hasBody {
		n += o.places.parked[g]
	}
	return float64(n)
}

func (ps *places) add(p place) (index, serial uint32) {
	ps.serial = max(ps.serial+1, 1)
	p.serial = ps.serial
	if last := len(ps.free) - 1; last >= 0 {
		index, ps.free = ps.free[last], ps.free[:last]
		ps.all[index] = p
	} else {
		index, ps.all = uint32(len(ps.all)), append(ps.all, p)
	}
	ps.count(&p, 1)
	return index, p.serial
}

// find returns nil if the place has ended.
func (ps *places) find(index, serial uint32) *place {
	if serial == 0 || int(index) >= len(ps.all) || ps.all[index].serial != serial {
		return nil
	}
	return &ps.all[index]
}

func (o *Origin) takePlace(l *Lease, now int64, limited bool) {
	c, round := o.profile.classOf(l.kind), &o.limit.round
	if limited {
		o.period.limited++
		round.cost += l.cost
		round.inForce, o.limit.longest = true, max(o.limit.longest, l.cost)
	}
	p := place{
		round: round.number, underLimit: round.inForce || !o.surge.limiting, limited: limited, unusual: l.unusual, group: l.group,
		kind: l.kind, ends: c.ends, introduced: l.introduced,
		cost: l.cost, lateAfter: o.profile.lateAfter(c) * o.surge.stretch, began: now, expires: now + int64(longestLease),
	}
	switch {
	case c.waitsForEvents():
		p.expires = after(now, longWait)
	case c == &o.profile.unfamiliar: // it may yet turn out to wait for an event
		p.expires, p.guessed = after(now, 2*longWait), true
	}
	l.place, l.serial = o.places.add(p)
}

func (o *Origin) endPlace(index uint32) {
	ps := &o.places
	p := &ps.all[index]
	if p.limited && p.round == o.limit.round.number {
		o.limit.round.ended++
		o.limit.round.endedCost += p.cost
	}
	ps.count(p, -1)
	*p = place{}
	if ps.free = append(ps.free, index); len(ps.free) == len(ps.all) {
		ps.all, ps.free = ps.all[:0], ps.free[:0]
	}
}

// judge counts a request in the round that admitted it.
func (o *Origin) judge(p *place, late bool) {
	if p.judged {
		return
	}
	// A usual request of no class may be a long poll that has not been seen to end yet.
	if p.judged = true; late && p.guessed && !p.unusual {
		return
	}
	if o.period.judged++; late {
		o.period.judgedLate++
	}
	switch round := &o.limit.round; {
	case late && !p.underLimit:
		round.binds = false // an earlier backlog is no reason to cut, but one not to rise
	case p.round == round.number || !o.surge.limiting || late && p.began >= o.limit.cutAt:
		round.count(late, p.cost)
	}
}

// watchPlaces counts requests as soon as they are late, and ends the places that
// have expired. A remote request is late if a report says so, or if presumedAtOrigin.
func (o *Origin) watchPlaces(now int64) {
	for i := 0; i < len(o.places.all); i++ {
		p := &o.places.all[i]
		if p.serial == 0 {
			continue
		}
		overdue, watched := now > after(p.began, p.lateAfter), !p.remote || !p.heard && o.presumedAtOrigin(p)
		if !p.parked && (p.sending && now > after(p.began, p.cost) || overdue && !watched && !p.heard) {
			o.places.park(p, true)
		}
		if overdue && watched && !p.sending {
			o.judge(p, true)
		}
		if now >= p.expires && (overdue || !watched || !p.remote) { // a presumed one lasts until it is judged
			if p.remote && !p.heard {
				o.miss(p, now)
			}
			o.endPlace(uint32(i))
		}
	}
}
