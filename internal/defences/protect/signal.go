package protect

import (
	"math"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/known"
)

const (
	// The origin is late when lateShare of a window's requests are, of lateClients at least.
	lateShare, lateClients = 0.25, 2
	// A window ends once it has windowVotes and has lasted shortestWindow, or at longestWindow.
	windowVotes                   = 16
	shortestWindow, longestWindow = 0.1, 3
	// A request's vote weighs as its cost, since an origin may serve its many cheap
	// requests apart. mostWeight keeps a long one from outvoting all others.
	mostWeight = 0.25
	// lateMemory is the seconds for which a late window casts doubt on other requests' times.
	lateMemory = 1
)

// A verdict is what a window of requests says of the origin.
type verdict uint8

const (
	undecided verdict = iota
	onTime
	// doubtful has late requests, but too few or of too few clients.
	doubtful
	late
	failing
)

// A vote is how one request fared.
type vote struct {
	client       known.ID
	class        *class
	cost         float64
	bulk         bool
	late, failed bool
	// unsure means that the request has no class, so that being late or failing may be its nature.
	unsure bool
	// failures is the chance of its failing without congestion.
	failures float64
}

type tally struct{ late, all float64 }

func (t *tally) add(weight float64, late bool) {
	if t.all += weight; late {
		t.late += weight
	}
}

func (t *tally) share() float64 { return t.late / max(t.all, leastCost) }

// clients remembers the last few that it was given, and counts them.
type clients struct {
	last  [8]known.ID
	count int
}

// add reports whether the client is new.
func (c *clients) add(id known.ID) bool {
	if slices.Contains(c.last[:], id) {
		return false
	}
	c.last[c.count%len(c.last)] = id
	c.count++
	return true
}

// A signal turns votes into verdicts. A client's bad votes count once: its own
// slow or failing requests are no evidence about the origin.
type signal struct {
	window
	lateAt, at int64
	// failed is about how many clients' requests have failed lately, and expected how many would have anyway.
	failed, expected float64
	failures         clients
	// failedClass is that of the last of them, and spread means that they were of several.
	failedClass *class
	spread      bool
}

type window struct {
	began int64
	votes int
	slow  clients
	// Bulk requests are tallied apart, since they may go to a backend of their own.
	// raw has all of their bad votes, whoever's they are.
	sparse, bulk, raw tally
}

func (s *signal) late(now int64) bool { return secondsBetween(s.lateAt, now) < lateMemory }

func (s *signal) add(now int64, v vote) {
	if s.votes++; s.votes == 1 {
		s.began = now
	}
	t, weight := &s.sparse, min(v.cost, mostWeight)
	if v.bulk {
		t = &s.bulk
		s.raw.add(weight, v.late || v.failed)
	}
	switch s.expected += v.failures; {
	case v.unsure:
	case v.failed:
		if s.failures.add(v.client) {
			s.spread = s.failed > 0.5 && (s.spread || s.failedClass != v.class)
			s.failed, s.failedClass = s.failed+1, v.class
		}
	case !v.late || s.slow.add(v.client):
		t.add(weight, v.late)
	}
}

// verdict ends the window, unless it returns undecided. Of many requests in flight, a few are always late.
// While the origin has room, lateness and the failures of one kind are that kind's own.
func (s *signal) verdict(now int64, inflight int, room bool) (v verdict) {
	left := fade(secondsBetween(s.at, now), longestWindow)
	s.failed, s.expected, s.at = s.failed*left, s.expected*left, now
	age, share := secondsBetween(s.began, now), max(s.sparse.share(), s.bulk.share())
	switch {
	case s.votes == 0:
		return undecided
	case s.failed > s.expected+3*math.Sqrt(s.expected)+lateClients-0.5 && (s.spread || !room):
		v, s.failed = failing, 0
	case s.slow.count >= lateClients+min(inflight/windowVotes, windowVotes/4) && share >= lateShare && !room:
		v = late
	case age < longestWindow && (s.votes < windowVotes || age < shortestWindow):
		return undecided
	case max(share, s.raw.share()) >= lateShare/2:
		v = doubtful
	default:
		v = onTime
	}
	if s.window = (window{}); v >= late {
		s.lateAt = now
	}
	return v
}
