package protect

import (
	"math"
	"slices"
	"sort"
)

// shares are the ranks' parts of the origin's time when all of them wait. No rank
// takes it all, since any can be entered by an attacker.
var shares = [Ranks]float64{Reserved: 64, Known: 16, Following: 32, PassHolder: 8, Stranger: 1, Heavy: 0.25}

const (
	// In overload the queue holds a few rounds of requests: the rest would only wait
	// to be refused. Before that it must hold any burst.
	leastQueue, queueRounds, mostQueue = 128, 4, 4096
	// Nor does it hold more work than the origin does in queueWaits times the longest
	// wait. If ccguard is killed, a proxy that fails open sends the origin all of it.
	queueWaits = 1.5
	// The upper ranks may pass the limit by headroomShare of it, or by leastHeadroom,
	// so that a limit which is too low hurts strangers only.
	headroomShare, leastHeadroom = 0.25, 2
)

// A queue is the waiting requests. It serves ranks by weighted fair queueing, and
// within a rank the least burden first.
type queue struct {
	ranks  [Ranks]rankQueue
	length int
	cost   float64
	// since is when the queue was last empty.
	since int64
	// virtual is the start of the last request served, in shares of origin time.
	virtual float64
}

type rankQueue struct {
	waiting []*Lease // the greatest burden first
	// virtual is where the rank's last request ended.
	virtual float64
	// pausedUntil paces a crowded rank while the limit is under 1.
	pausedUntil int64
}

// few requests wait in a rank that attackers have not entered.
const few = 4

func (r *rankQueue) crowded() bool { return len(r.waiting) > few }

func (q *queue) add(l *Lease) {
	r := &q.ranks[l.Rank]
	at := sort.Search(len(r.waiting), func(i int) bool { return r.waiting[i].burden <= l.burden })
	if len(r.waiting) == 0 {
		r.virtual = max(r.virtual, q.virtual)
	}
	r.waiting, l.outcome = slices.Insert(r.waiting, at, l), Queued
	q.length, q.cost = q.length+1, q.cost+l.cost
}

func (q *queue) remove(l *Lease) {
	r := &q.ranks[l.Rank]
	at := sort.Search(len(r.waiting), func(i int) bool { return r.waiting[i].burden <= l.burden })
	at += slices.Index(r.waiting[at:], l)
	r.waiting = slices.Delete(r.waiting, at, at+1)
	q.length, q.cost = q.length-1, q.cost-l.cost
}

// last returns the request with the least hope, in the rank that has the most waiting for its share.
func (q *queue) last() (l *Lease) {
	most := 0.0
	for rank := range q.ranks {
		waiting := q.ranks[rank].waiting
		if crowding := float64(len(waiting)) / shares[rank]; crowding > most {
			l, most = waiting[0], crowding
		}
	}
	return l
}

func (o *Origin) queueRoom() int {
	if o.drained {
		return 0
	}
	if !o.surge.overloaded {
		return mostQueue
	}
	return min(leastQueue+queueRounds*int(o.limit.value), mostQueue)
}

func (o *Origin) trimQueue(now int64) {
	for o.queue.length > o.queueRoom() {
		o.giveUp(o.queue.last(), now)
	}
	for o.surge.overloaded && o.queue.cost > queueWaits*o.settings.Queue.Seconds()*max(o.limit.value, o.trusted(now)) {
		l := o.queue.last()
		if l == nil || len(o.queue.ranks[l.Rank].waiting) <= 3*few { // it must still show as crowded
			return
		}
		o.giveUp(l, now)
	}
}

// dispatch gives the free places to those who wait.
func (o *Origin) dispatch(now int64) {
	q := &o.queue
	for q.length > 0 {
		l := o.next(now)
		if l == nil {
			return
		}
		q.remove(l)
		r := &q.ranks[l.Rank]
		q.virtual = max(q.virtual, r.virtual)
		r.virtual += l.cost / shares[l.Rank]
		if o.limit.value < 1 && o.surge.limiting && r.crowded() {
			r.pausedUntil = after(now, l.cost/o.limit.value/max(shares[l.Rank]/2, 1))
		}
		o.serve(l, now, true)
	}
}

// next returns the request whose turn it is, if there is room for it.
func (o *Origin) next(now int64) (next *Lease) {
	limit := o.limit.value
	switch {
	case o.full() && !o.reports.missing:
		return nil
	case !o.surge.limiting || o.reports.missing:
		limit = math.Inf(1)
	}
	upperLimit := limit + max(headroomShare*limit, leastHeadroom)
	var earliest float64
	for rank := range Ranks {
		r := &o.queue.ranks[rank]
		if limit < 1 && now < r.pausedUntil {
			continue
		}
		// Past the limit, a lower rank goes only in place of an upper one.
		room := limit
		if rank <= Following || rank == PassHolder && !r.crowded() || next != nil && next.Rank <= Following {
			room = upperLimit
		}
		if l := o.first(r, room); l != nil {
			if end := r.virtual + l.cost/shares[rank]; next == nil || end < earliest {
				next, earliest = l, end
			}
		}
	}
	return next
}

// first returns the least burden that fits under a limit, or nil.
func (o *Origin) first(r *rankQueue, limit float64) *Lease {
	for i := len(r.waiting) - 1; i >= 0 && o.before(false, 0) < limit; i-- {
		if l := r.waiting[i]; o.before(l.hasBody, l.group) < limit {
			return l
		}
	}
	return nil
}
