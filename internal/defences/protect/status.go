package protect

import (
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// RankCounts are the requests of one rank since the start. Those that were Held
// are in one of the other counts too, once their wait has ended.
type RankCounts struct{ Served, Held, Shed, Challenged uint64 }

// Status is an Origin at one moment.
type Status struct {
	// Limiting means that traffic is above the usual, so that Limit is in force.
	// Overloaded means that the origin has been late too, or that waits have run out, so that requests may be refused.
	Limiting, Overloaded bool
	// Limit is the last one learnt, or 0 if none has been needed yet.
	Limit             float64
	UnderWay, Waiting int
	// Time is the mean time to an answer in the last second that had any, and
	// UsualTime what the same requests take in peace.
	Time, UsualTime time.Duration
	// ReportsMissing means that the proxy tells of no responses, so that nothing is limited.
	ReportsMissing bool
	Ranks          [Ranks]RankCounts
}

// Status lets time pass, and returns the result.
func (o *Origin) Status() Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.advance(o.now())
	return Status{
		Limiting: o.surge.limiting, Overloaded: o.surge.overloaded, Limit: o.limit.value, UnderWay: o.places.held, Waiting: o.queue.length,
		Time: time.Duration(after(0, o.period.meanTook)), UsualTime: time.Duration(after(0, o.period.meanUsual)),
		ReportsMissing: o.reports.overdue, Ranks: o.counts,
	}
}

// Explain returns what is known of an address, and the rank of a request from it
// that has no pass and no session. It changes nothing.
func (o *Origin) Explain(address known.ID) (known.Client, Rank) {
	switch c := o.clients.Look(address, o.now()); {
	case isHeavy(c, 0):
		return c, Heavy
	case c.Standing > 0:
		return c, Known
	default:
		return c, Stranger
	}
}
