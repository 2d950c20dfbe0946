package protect

import (
	"slices"
	"sort"
)

// shares are the ranks' parts of the origin's time when all of them wait. No rank
// takes it all, since any can be entered by an attacker.
var shares = [Ranks]float64{Reserved: 64, Known: 16, Following: 32, PassHolder: 8, Stranger: 1, Heavy: 0.25}

const (
	// A rank that is not crowded may have so many in flight whatever the others have, so that
	// a limit which is too low hurts only those who ask for much.
	spareShare, leastSpare = 0.25, 2
	// leastPlace is the least fraction of the limit that counts as a place.
	leastPlace = 0.125
)

// A queue is the waiting requests. It serves ranks, and the lanes of each, by weighted
// fair queueing, and within a lane the least penalty first.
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
	lanes  [lanes]laneQueue
	length int
	// virtual is where the rank's last request ended, and laneVirtual where it started among the lanes.
	virtual, laneVirtual float64
	// pausedUntil paces a crowded rank while the limit is under 1.
	pausedUntil int64
}

type laneQueue struct {
	waiting []*Request // the greatest penalty first
	virtual float64
}

func (q *queue) add(r *Request, now int64) {
	line := &q.ranks[r.rank]
	lane := &line.lanes[r.lane]
	if q.length == 0 {
		q.since, q.cost = now, 0
	}
	if line.length == 0 {
		line.virtual = max(line.virtual, q.virtual)
	}
	if len(lane.waiting) == 0 {
		lane.virtual = max(lane.virtual, line.laneVirtual)
	}
	lane.waiting = slices.Insert(lane.waiting, lane.search(r), r)
	line.length, q.length, q.cost = line.length+1, q.length+1, q.cost+r.cost
}

func (lane *laneQueue) search(r *Request) int {
	return sort.Search(len(lane.waiting), func(i int) bool { return lane.waiting[i].penalty <= r.penalty })
}

func (q *queue) remove(r *Request) {
	line := &q.ranks[r.rank]
	lane := &line.lanes[r.lane]
	at := lane.search(r)
	at += slices.Index(lane.waiting[at:], r)
	lane.waiting = slices.Delete(lane.waiting, at, at+1)
	line.length, q.length, q.cost = line.length-1, q.length-1, q.cost-r.cost
}

// first returns the next request of a rank, or nil.
func (q *queue) first(rank Rank) (first *Request) {
	earliest := 0.0
	for i := range lanes {
		if lane := &q.ranks[rank].lanes[i]; len(lane.waiting) > 0 && (first == nil || lane.virtual < earliest) {
			first, earliest = lane.waiting[len(lane.waiting)-1], lane.virtual
		}
	}
	return first
}

// last returns the request with the least hope, in the lane that has the most waiting for its share.
func (q *queue) last() (r *Request) {
	most := 0.0
	for rank := range q.ranks {
		for i := range lanes {
			waiting := q.ranks[rank].lanes[i].waiting
			if crowding := float64(len(waiting)) / shares[rank] / laneShares[i]; crowding > most {
				r, most = waiting[0], crowding
			}
		}
	}
	return r
}

// next removes and returns the request whose turn it is, or nil if none fits under the limit.
func (q *queue) next(now int64, inflight *byRank, limit float64, crowded func(Rank) bool) (next *Request) {
	var earliest float64
	for rank := range Ranks {
		r, line, fits := q.first(rank), &q.ranks[rank], inflight.all == 0 || float64(inflight.all) < limit-leastPlace
		switch {
		case r == nil:
			continue
		case !crowded(rank):
			fits = fits || float64(inflight.of[rank]) < max(spareShare*limit, leastSpare)
		case limit < 1 && now < line.pausedUntil:
			continue
		}
		if end := line.virtual + r.cost/shares[rank]; fits && (next == nil || end < earliest) {
			next, earliest = r, end
		}
	}
	if next == nil {
		return nil
	}
	line := &q.ranks[next.rank]
	q.remove(next)
	q.virtual, line.virtual = max(q.virtual, line.virtual), earliest
	lane := &line.lanes[next.lane]
	line.laneVirtual, lane.virtual = max(line.laneVirtual, lane.virtual), lane.virtual+next.cost/laneShares[next.lane]
	line.lanes[walkIn].virtual -= excessWeight * next.excess / laneShares[next.lane]
	line.pausedUntil = after(now, next.cost/limit)
	return next
}
