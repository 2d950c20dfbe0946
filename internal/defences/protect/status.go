package protect

import (
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/stats/health"
)

// RankCounts are the requests of one rank since the start. Those that were Held
// are in one of the other counts too, once their wait has ended.
type RankCounts struct{ Served, Held, Shed, Challenged uint64 }

// Status is a policy's origins at one moment. Counts are sums, and times are those of the slowest origin.
type Status struct {
	// Limiting means that an origin has been congested lately, or that requests wait.
	// Overloaded means that requests are being refused.
	Limiting, Overloaded bool
	// Limit is about how many requests the origins that are Limiting may have in flight, or 0.
	Limit             float64
	InFlight, Waiting int
	// Time is the mean time of an answer in the last second that had any, and
	// UsualTime what the same requests take without a queue.
	Time, UsualTime time.Duration
	// ReportsMissing means that the proxy tells of no responses.
	ReportsMissing bool
	// CutOff counts the requests that were ended for keeping a congested origin waiting.
	CutOff uint64
	Ranks  [Ranks]RankCounts
}

type stats struct {
	ranks   [Ranks]RankCounts
	cutOff  uint64
	account health.Account
	demand  Demand
	// servedAt is when a request was last answered well and in time.
	servedAt int64
	// second sums the answers since began, and last those of the second before.
	began        int64
	second, last struct{ answers, took, cost float64 }
}

func (s *stats) answered(now int64, took, cost float64) {
	if secondsBetween(s.began, now) >= 1 {
		s.began, s.last = now, s.second
		s.second.answers, s.second.took, s.second.cost = 0, 0, 0
	}
	s.second.answers, s.second.took, s.second.cost = s.second.answers+1, s.second.took+took, s.second.cost+cost
}

// Status lets time pass, and returns the result.
func (all *Origins) Status() (s Status) {
	for _, o := range all.each() {
		o.addStatus(&s)
	}
	return s
}

func (o *Origin) addStatus(s *Status) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.advance(o.now())
	if o.limit.congested || o.limit.overloaded || o.queue.length > 0 {
		s.Limiting, s.Limit = true, s.Limit+o.limit.value+o.flows.sparse
	}
	s.Overloaded, s.ReportsMissing = s.Overloaded || o.limit.overloaded, s.ReportsMissing || o.reports.overdue
	s.InFlight, s.Waiting, s.CutOff = s.InFlight+o.inflight.total, s.Waiting+o.queue.length, s.CutOff+o.stats.cutOff
	answers := o.stats.last
	if answers.answers == 0 {
		answers = o.stats.second
	}
	if took := time.Duration(after(0, answers.took/max(answers.answers, 1))); took > s.Time {
		s.Time, s.UsualTime = took, time.Duration(after(0, answers.cost/answers.answers))
	}
	for rank, c := range o.stats.ranks {
		sum := &s.Ranks[rank]
		*sum = RankCounts{sum.Served + c.Served, sum.Held + c.Held, sum.Shed + c.Shed, sum.Challenged + c.Challenged}
	}
}

// Explain returns what is known of an address, and the rank of a request from it
// that has no pass and no session. It changes nothing.
func (all *Origins) Explain(address known.ID) (known.Client, Rank) {
	switch c := all.clients.Look(address, all.now()); {
	case isHeavy(c, 0):
		return c, Heavy
	case c.KnownFor > 0:
		return c, Known
	default:
		return c, Stranger
	}
}
