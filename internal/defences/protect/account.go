package protect

import (
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/stats/health"
)

// impatience is the seconds past its usual time after which a client that leaves has given up waiting.
const impatience = 1

// Demand estimates what has been asked of origins, whatever came of it.
type Demand struct {
	Requests [Ranks]float64
	// Cost leaves out the requests that only wait for an event.
	Cost [Ranks]float64
	// Answered counts the requests that were served.
	Answered [Ranks]float64
}

// Add adds a multiple of another Demand.
func (d *Demand) Add(other *Demand, factor float64) {
	for rank := range Ranks {
		d.Requests[rank] += factor * other.Requests[rank]
		d.Cost[rank] += factor * other.Cost[rank]
		d.Answered[rank] += factor * other.Answered[rank]
	}
}

// CountAsked enters n requests like r in the Demand.
func (o *Origin) CountAsked(r *Request, n uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rank := o.accountedRank(r)
	o.stats.demand.Requests[rank] += float64(n)
	o.stats.demand.Cost[rank] += float64(n) * r.Cost().Seconds()
}

// accountedRank tells bots that have become known from users. It takes both signs: known clients ask
// for more of this kind than the whole site used to get, and this one for more than it ever has.
func (o *Origin) accountedRank(r *Request) Rank {
	if r.rank == Known && r.flow.bulk && r.flow.asked > o.flows.peak && !r.accustomed {
		return Heavy
	}
	return r.rank
}

// Cost returns the origin's time that such requests from such clients have been measured to take, without any queue.
func (r *Request) Cost() time.Duration {
	if r.free {
		return time.Duration(after(0, leastCharge))
	}
	return time.Duration(after(0, r.cost))
}

// conclude enters a flight in the account, if the news is its last.
func (o *Origin) conclude(f *flight, news Report, took float64, now int64) {
	if f.abandoned() || news.Phase != Answered && news.Phase != Abandoned {
		return
	}
	b := f.flow.baseline()
	e, delay := health.End{Known: f.rank == Known, Cost: max(b.mean, leastCost)}, took-b.high
	if b.long() {
		e.Cost = leastCharge
	}
	// A kind without a baseline may be a long poll.
	mayWait := f.free || f.lateAfter == 0 && !o.signal.late(now)
	switch {
	case news.Phase == Abandoned && f.free && delay < 0: // leaving is how a long poll ends
		return
	case news.Phase == Abandoned, news.Status == 0:
		e.Outcome, e.Early = health.Abandoned, delay < impatience || f.stall == sending || f.stall == reading
	case failure(news.Status), news.Status >= http.StatusInternalServerError:
		e.Outcome = health.Failed
	case delay > patience && !mayWait:
		e.Outcome = health.Slow
	default:
		o.stats.demand.Answered[f.rank]++
		o.stats.servedAt = now
	}
	o.stats.account.Count(now, e, 1)
}

// CountShed enters a request that got no place, and does not go on.
func (o *Origin) CountShed(r *Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.countShed(o.accountedRank(r), o.now())
}

func (o *Origin) countShed(rank Rank, now int64) {
	o.stats.account.Count(now, health.End{Outcome: health.Refused, Known: rank == Known, Shed: true}, 1)
}

// CountRefused enters n requests that a rule, a list or a ban has refused.
func (o *Origin) CountRefused(known bool, n uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stats.account.Count(o.now(), health.End{Outcome: health.Refused, Known: known}, n)
}

// IsKnown reports whether a request with these names would be ranked as Known. It changes nothing.
func (all *Origins) IsKnown(ids Identities) bool {
	for _, id := range ids.all() {
		if id == 0 {
			continue
		}
		if _, rank := all.Explain(id); rank == Known {
			return true
		}
	}
	return false
}

// Account is how a policy's requests have ended.
type Account struct {
	// Health is that of the origin which fares worst.
	Health            health.Verdict
	Total, LastMinute health.Outcomes
	Demand            Demand
}

// Account walks over the requests in flight.
func (all *Origins) Account() (a Account) {
	for _, o := range all.each() {
		o.addAccount(&a)
	}
	return a
}

func (o *Origin) addAccount(a *Account) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	o.advance(now)
	total, lastMinute := o.stats.account.Read(now)
	verdict := o.stats.account.Judge(now, health.Conditions{Overdue: o.overdue(now), Shadow: o.settings.Shadow, ReportsMissing: o.reports.overdue})
	busiest := verdict.State == a.Health.State && lastMinute.Known.Total()+lastMinute.Others.Total() > a.LastMinute.Known.Total()+a.LastMinute.Others.Total()
	if busiest || verdict.State.Worse(a.Health.State) {
		a.Health = verdict
	}
	a.Total, a.LastMinute = a.Total.Plus(total), a.LastMinute.Plus(lastMinute)
	a.Demand.Add(&o.stats.demand, 1)
}

func (o *Origin) overdue(now int64) (all health.Overdue) {
	for _, slot := range o.inflight.live {
		f := &o.inflight.slots[slot]
		b, age := f.flow.baseline(), f.age(now)
		if f.abandoned() || f.free || f.stall == sending || f.stall == reading || age < b.high+patience && f.stall != idle {
			continue
		}
		// What may be a long poll or a stream counts only if nothing has been served since it began.
		if f.lateAfter > 0 && f.stall == working || f.began > o.stats.servedAt {
			all.Add(f.rank == Known, max(b.mean, leastCost), time.Duration(after(0, age)))
		}
	}
	return all
}
