// Package health keeps the one account of how requests end, and judges a site by it.
// It has no lock or clock of its own. Times are Unix nanoseconds, and a cost is
// seconds of the origin's time.
package health

import (
	"slices"
	"time"
)

// Outcome is how a request ended.
type Outcome uint8

// The outcomes. Only Answered counts as served.
const (
	// Answered got a whole response in time, with a status that is no failure.
	Answered Outcome = iota
	Slow
	Failed
	// Abandoned lost its client before the response's end.
	Abandoned
	// Refused was turned away by `protect`, a rule, a list or a ban.
	Refused
)

// Counts has a number for each Outcome.
type Counts struct {
	Answered  uint64 `json:"answered"`
	Slow      uint64 `json:"slow"`
	Failed    uint64 `json:"failed"`
	Abandoned uint64 `json:"abandoned"`
	Refused   uint64 `json:"refused"`
}

// Total returns the number of requests.
func (c Counts) Total() uint64 { return c.Answered + c.Slow + c.Failed + c.Abandoned + c.Refused }

// Served returns the share that was Answered, or 0 if there were no requests.
func (c Counts) Served() float64 { return float64(c.Answered) / float64(max(c.Total(), 1)) }

func (c *Counts) of(o Outcome) *uint64 {
	return [...]*uint64{&c.Answered, &c.Slow, &c.Failed, &c.Abandoned, &c.Refused}[o]
}

func (c Counts) combine(d Counts, f func(a, b uint64) uint64) Counts {
	return Counts{f(c.Answered, d.Answered), f(c.Slow, d.Slow), f(c.Failed, d.Failed), f(c.Abandoned, d.Abandoned), f(c.Refused, d.Refused)}
}

func plus(a, b uint64) uint64  { return a + b }
func minus(a, b uint64) uint64 { return a - min(a, b) }

// Outcomes counts known users' requests apart from all others.
type Outcomes struct {
	Known  Counts `json:"known"`
	Others Counts `json:"others"`
}

// Plus returns the sum of two accounts.
func (o Outcomes) Plus(p Outcomes) Outcomes {
	return Outcomes{o.Known.combine(p.Known, plus), o.Others.combine(p.Others, plus)}
}

// Since returns what has been added to an earlier reading.
func (o Outcomes) Since(earlier Outcomes) Outcomes {
	return Outcomes{o.Known.combine(earlier.Known, minus), o.Others.combine(earlier.Others, minus)}
}

// End is a request that is over.
type End struct {
	Outcome Outcome
	Known   bool
	// Cost is what such a request usually takes. It is 0 for one that never went to the origin.
	Cost float64
	// Early marks a request that was Abandoned before its answer was due, which is no harm.
	Early bool
	// Shed marks one that was kept from the origin for want of room.
	Shed bool
}

// A group is some requests of known users, or of the others.
type group struct {
	Counts
	early, shed uint64
	// done is the cost of those that were answered, and lost of those that the origin let down.
	done, lost float64
}

func (g *group) count(e End, n uint64) {
	if *g.of(e.Outcome) += n; e.Shed {
		g.shed += n
	}
	switch {
	case e.Early:
		g.early += n
	case e.Outcome == Answered:
		g.done += e.Cost
	default:
		g.lost += e.Cost
	}
}

func (g *group) add(h *group) {
	*g = group{g.combine(h.Counts, plus), g.early + h.early, g.shed + h.shed, g.done + h.done, g.lost + h.lost}
}

type second struct {
	at            int64 // Unix seconds
	known, others group
}

// keptSeconds is how far back an Account remembers single seconds.
const keptSeconds = 60

// Account counts one origin's requests. The zero value is ready. It holds only the
// seconds that had requests, so a quiet site's is small.
type Account struct {
	// earlier is the sum of the seconds that are no longer kept.
	earlier Outcomes
	seconds []second // oldest first
}

// Count enters n requests that ended alike.
func (a *Account) Count(now int64, e End, n uint64) {
	if at := now / int64(time.Second); len(a.seconds) == 0 || at > a.seconds[len(a.seconds)-1].at {
		a.forget(at)
		a.seconds = append(a.seconds, second{at: at})
	}
	if s := &a.seconds[len(a.seconds)-1]; e.Known {
		s.known.count(e, n)
	} else {
		s.others.count(e, n)
	}
}

func (a *Account) forget(at int64) {
	old := 0
	for ; old < len(a.seconds) && a.seconds[old].at <= at-keptSeconds; old++ {
		a.earlier = a.earlier.Plus(a.seconds[old].outcomes())
	}
	a.seconds = slices.Delete(a.seconds, 0, old)
}

func (s *second) outcomes() Outcomes { return Outcomes{s.known.Counts, s.others.Counts} }

// Read returns the counts since the start, and those of the last minute.
func (a *Account) Read(now int64) (total, lastMinute Outcomes) {
	if a.forget(now / int64(time.Second)); len(a.seconds) == 0 {
		a.seconds = nil
	}
	for i := range a.seconds {
		lastMinute = lastMinute.Plus(a.seconds[i].outcomes())
	}
	return a.earlier.Plus(lastMinute), lastMinute
}
