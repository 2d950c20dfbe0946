package protect

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Ticket is what a browser shows of an earlier refusal. The zero value is none.
type Ticket struct {
	// ID differs each time that it is renewed.
	ID known.ID
	// Waited is the time since its first refusal, and Early what is left of the time that it was told to stay away.
	Waited, Early time.Duration
}

// Turn is what a refused client is told.
type Turn struct {
	// Retry is when to come back, in whole seconds, and Estimate when it can expect to get in.
	Retry, Estimate time.Duration
}

// A lane is a part of a rank's queue. Each has a share, since an attacker can enter any.
type lane uint8

const (
	// walkIn has waited for nothing. The least penalty goes first.
	walkIn lane = iota
	// inLine has come back when it was told to. The oldest ticket goes first.
	inLine
	// inside was let in, and goes on with its visit. The least penalty goes first.
	inside
	lanes
)

var laneShares = [lanes]float64{walkIn: 1, inLine: 10, inside: 16}

const (
	// leastRetry is long enough, in seconds, for a burst to pass. Past longRetry, a
	// client is told to stay away only a little longer, so that it notices if the line clears.
	leastRetry, longRetry = 2, 30
	longestEstimate       = 3600
	// jitter is the most that is added to a retry, as a share of it.
	jitter = 0.4
	// A client that has lately asked for more than fairRequests, or been shed more than
	// fairSheds times, is not waiting. It keeps its ticket, but walks in until that is forgotten.
	fairRequests, fairSheds = 8, 2
	// All of that is fair only for one who has waited, or read the last page, for fairPause seconds.
	fairPause = 15
	// excessWeight is how much walkIn gains when another lane serves a client that asks for too
	// much. So newcomers pass bots that hold tickets, and do not pass a crowd.
	excessWeight = 4
	// rateMemory is the seconds over which admissions and refusals are averaged.
	rateMemory = 15
	// A line is known by about lineSample of its tickets, and never by more than mostSampled.
	lineSample, mostSampled = 256, 2048
	// A visit ends after a pause of visitPause seconds. visitSlots of them are remembered.
	visitPause, visitSlots = 300, 8192
	// visitShare of the limit may go on beyond it, so that a visit is not interrupted.
	visitShare = 0.1
)

// A room is what an origin knows of those whom it has told to come back. Their places are
// in their tickets, so losing it costs only the accuracy of estimates, and visitors one wait.
type room struct {
	lines [Ranks]line
	// visits has the addresses that were given a page while room was short. A new one takes the slot of any other.
	visits *[visitSlots]struct{ tag, at uint32 }
	// sparedUntil paces the visits' requests that go on beyond the limit.
	sparedUntil int64
}

func (m *room) noteVisit(address known.ID, now int64) {
	if m.visits == nil {
		m.visits = new([visitSlots]struct{ tag, at uint32 })
	}
	slot := &m.visits[address%visitSlots]
	slot.tag, slot.at = uint32(address>>32), uint32(now/int64(time.Second))
}

// sinceVisit returns the seconds since an address was last given a page, and whether its visit goes on.
func (m *room) sinceVisit(address known.ID, now int64) (seconds float64, ok bool) {
	if m.visits == nil {
		return 0, false
	}
	slot := m.visits[address%visitSlots]
	seconds = float64(uint32(now/int64(time.Second)) - slot.at)
	return seconds, slot.tag == uint32(address>>32) && seconds < visitPause
}

// A line estimates the waits of one rank. It counts only the tickets that have come
// back once, and only until they are due again, so those who leave drop out by themselves.
type line struct {
	away []sampled
	// length is the sum of the weights in away, and skipped the tickets since the last of them.
	length, skipped int
	// These fade. seconds is the time in which somebody was away, and moved how far the line advanced in it.
	served, refused [lanes]float64
	seconds, moved  float64
	at              int64
}

// sampled stands for weight tickets.
type sampled struct {
	since, due int64
	weight     int
}

func (l *line) advance(now int64) {
	seconds := secondsBetween(l.at, now)
	if seconds < 0.1 {
		return
	}
	left := fade(seconds, rateMemory)
	for i := range lanes {
		l.served[i], l.refused[i] = l.served[i]*left, l.refused[i]*left
	}
	if l.at, l.seconds, l.moved = now, l.seconds*left, l.moved*left; l.length > 0 {
		l.seconds += (1 - left) * rateMemory
	}
	l.away = slices.DeleteFunc(l.away, func(s sampled) bool { return s.due <= now })
	l.length = l.ahead(now)
}

func (l *line) join(since, due int64) {
	if l.skipped++; l.skipped > l.length/lineSample && len(l.away) < mostSampled {
		l.away = append(l.away, sampled{since, due, l.skipped})
		l.length, l.skipped = l.length+l.skipped, 0
	}
}

func (l *line) ahead(since int64) (n int) {
	for _, s := range l.away {
		if s.since <= since {
			n += s.weight
		}
	}
	return n
}

// serve takes in an admission. The line gets the places of walkIn too once arrivals ebb, which they may or may not.
func (l *line) serve(from lane) {
	if l.served[from]++; l.length > 0 {
		l.moved += [lanes]float64{inLine: 1, walkIn: 0.5}[from]
	}
}

// wait returns the seconds that it takes to serve so many from the line.
func (l *line) wait(ahead int) float64 {
	return min(leastRetry+float64(ahead)*max(l.seconds, 1)/(l.moved+1), longestEstimate)
}

// odds returns the seconds that it takes to get in by trying again and again.
func (l *line) odds(in lane) float64 {
	const benefitOfDoubt = 10 // admissions, so that the first refusals are not told the longest wait
	return min(leastRetry*(1+l.refused[in]/(l.served[in]+benefitOfDoubt)), longRetry)
}

// linesUp reports whether a rank has lanes. In the others a client's history says more than its wait.
func (r Rank) linesUp() bool { return r == PassHolder || r == Stranger }

// seat reads a request's ticket, once it has a rank. asked is what its client has asked for lately.
func (o *Origin) seat(r *Request, a *Arrival, asked float64, now int64) {
	t := a.Ticket
	r.ticket = t
	// The table counts the uses of a ticket, so that only the first is free.
	const use = 0.01
	r.expected = a.Page && t.ID != 0 && t.Early <= 0 && o.clients.Ask(t.ID, now, use, 0).Asked < 1.01*use
	if !r.rank.linesUp() || t.ID == 0 && a.Pass == 0 {
		return
	}
	fair := fairRequests*r.charged + fairSheds*shedCost
	pause, visits := o.room.sinceVisit(a.Address, now)
	r.modest = asked <= fair
	switch {
	case visits:
		r.lane = inside
	case r.expected && r.modest:
		r.lane, r.penalty, pause = inLine, secondsBetween(0, now-int64(t.Waited)), t.Waited.Seconds()
	default:
		return
	}
	if a.Page {
		r.excess = max(asked-fair*min(pause/fairPause, 1), 0)
	}
}

// sparesVisit reports whether a request that got no place may go on, since it is part of a visit.
// At a small origin one slow request holds up the whole queue.
func (o *Origin) sparesVisit(r *Request, now int64) bool {
	if c := r.flow.class; r.rank == Following { // its page has paid, and no more pages are let in meanwhile
		return !o.reports.missing && !c.long() && r.cost <= c.creditPrice(r.cost)
	}
	if r.lane != inside || !r.modest || r.cost > riskyCost || now < o.room.sparedUntil {
		return false
	}
	// An unused allowance adds up for a while, since visitors are held up together.
	o.room.sparedUntil = after(max(o.room.sparedUntil, after(now, -patience)), r.cost/(visitShare*o.limit.value))
	return true
}

// noteAdmission takes in a request that had to compete.
func (o *Origin) noteAdmission(r *Request, now int64) {
	l := &o.room.lines[r.rank]
	l.advance(now)
	if l.serve(r.lane); r.page && r.rank.linesUp() {
		o.room.noteVisit(r.ids.Address, now)
	}
}

// sendAway sets the Turn of a refused request.
func (o *Origin) sendAway(r *Request, now int64) {
	l, since := &o.room.lines[r.rank], r.since-int64(r.ticket.Waited)
	l.advance(now)
	l.refused[r.lane]++
	var retry, estimate float64
	switch {
	case !r.page || !r.rank.linesUp() || r.lane == inside:
		estimate = l.odds(r.lane)
		retry = estimate
	case r.ticket.ID == 0: // it is called back soon, to see whether it keeps the ticket
		estimate = l.wait(l.length)
	default:
		estimate = l.wait(l.ahead(since))
		retry = min(estimate/2, longRetry+estimate/20)
	}
	retry = math.Round(max(retry, leastRetry) * (1 + jitter*rand.Float64()))
	if r.page && r.ticket.Early > 0 {
		retry = math.Ceil(r.ticket.Early.Seconds())
	}
	if r.page && r.ticket.ID != 0 && r.modest && r.lane != inside {
		l.join(since, after(now, retry))
	}
	r.turn = Turn{time.Duration(retry) * time.Second, time.Duration(after(0, max(estimate, retry)))}
}

// Turn is set when a request is Shed or Challenged.
func (r *Request) Turn() Turn { return r.turn }

// chargeRefusal settles what a refused request costs its client.
func (o *Origin) chargeRefusal(r *Request, now int64) {
	switch {
	case r.expected:
		for _, id := range r.ids.all() {
			if id != 0 {
				o.clients.Ask(id, now, -r.charged, 0)
			}
		}
	case r.ticket.ID != 0 || !r.challengeable():
		o.clients.Ask(r.ids.Address, now, shedCost, 0)
	}
}
