package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// firstReportWithin is the term of a lease that a proxy has yet to report on, unless
	// the proxy is known to report only at the end. It is over twice Envoy's default flush interval.
	firstReportWithin = 3 * time.Second
)

// leaseReports is what a policy knows of the proxy that it hands requests over to. If
// that ends no leases, each would count for its whole term, and ordinary clients would be refused.
type leaseReports struct {
	mu sync.Mutex
	// heard means that a report has come, and progress that one was on a request in flight.
	heard, progress bool
	// untold means that a report has come of which the fleet does not know.
	untold bool
	// silentSince is the first hand-over since the last report, or 0.
	silentSince int64
	// strayUntil is a term after the last report that belonged to another node.
	strayUntil int64
	missing    bool
}

// handOver returns the term of a lease that is left to the proxy, which is 0
// while reports are missing, and whether that finding has changed. A shared
// lease gets a whole term, since this node may never hear of its progress.
func (r *leaseReports) handOver(now int64, shared bool) (term time.Duration, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if term = firstReportWithin; shared || r.heard && !r.progress {
		term = algo.LeaseTerm
	}
	r.silentSince = cmp.Or(r.silentSince, now)
	missing := now-r.silentSince >= int64(term) || now < r.strayUntil
	if changed, r.missing = missing != r.missing, missing; missing {
		term = 0
	}
	return term, changed
}

func (r *leaseReports) hear(progress bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard, r.untold, r.progress, r.silentSince = true, true, r.progress || progress, 0
}

// LeaseReports tells a strict fleet whether this node has had a report since the
// last call, and whether it has had none since it last left a lease to the proxy.
func (p *Policy) LeaseReports() (heard, awaited bool) {
	r := &p.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	heard, r.untold = r.untold, false
	return heard, r.silentSince != 0
}

// LeasesReportedElsewhere says that another node of a strict fleet gets the proxy's reports.
func (p *Policy) LeasesReportedElsewhere() {
	r := &p.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silentSince = 0
}

// stray notes that the proxy spreads its reports over nodes, so that this one loses some too.
func (r *leaseReports) stray(now int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strayUntil = now + int64(algo.LeaseTerm)
}

// A lease is written as ";@counter-id-cost-second,key", with its numbers in hex. The
// second is that of the hand-over. The shipped Envoy config looks for ";@".
const concurrencyTag = "@"

// appendLeases leaves the end of the request's leases to a report, or else to their term.
func (pl *Place) appendLeases(dst []byte) []byte {
	p := pl.policy
	now := p.engine.now()
	for _, l := range pl.leases {
		dst = append(append(dst, ";"+concurrencyTag...), l.Counter.id...)
		for _, n := range [...]uint64{l.ID, uint64(l.Cost), uint64(p.engine.wallSecond(now))} {
			dst = strconv.AppendUint(append(dst, '-'), n, 16)
		}
		dst = l.Key.Append(append(dst, ','))
	}
	term, changed := p.reports.handOver(now, slices.ContainsFunc(pl.leases, func(l Lease) bool { return l.shared }))
	if term == 0 {
		pl.releaseLeases(0)
	} else {
		pl.releaseLeases(now + int64(term))
	}
	if changed {
		p.engine.emit(Event{Kind: EventLeasesUnreported, Policy: p.Name(), On: term == 0})
	}
	return dst
}

func (e *Engine) wallSecond(now int64) int64 {
	return (now + int64(e.WallOffset())) / int64(time.Second)
}

// parseLease reads what follows concurrencyTag, up to the key.
func parseLease(text string, k key.Key) (debit, error) {
	counter, rest, _ := strings.Cut(text, "-")
	idText, rest, _ := strings.Cut(rest, "-")
	costText, secondText, _ := strings.Cut(rest, "-")
	id, idErr := strconv.ParseUint(idText, 16, algo.LeaseIDBits)
	cost, costErr := strconv.ParseUint(costText, 16, 14)
	second, secondErr := strconv.ParseUint(secondText, 16, 32)
	if cmp.Or(idErr, costErr, secondErr) != nil || id == 0 || cost == 0 || second == 0 {
		return debit{}, errReceipt
	}
	return debit{counter: counter, key: k, value: id, cost: uint32(cost), leasedAt: uint32(second)}, nil
}

// observeLeases ends the leases of a receipt or, if the request is pending, renews them.
func (p *Policy) observeLeases(rc *Receipt, pending bool) {
	e := p.engine
	for i := range rc.n {
		d := rc.at(i)
		if d.leasedAt == 0 {
			continue
		}
		now, until := e.now(), int64(0)
		if pending {
			until = now + int64(algo.LeaseTerm)
		}
		// A lease that is older than the engine may be that of the process before it.
		if fleet := e.Fleet(); e.leaseIDs.gave(d.value) || fleet != nil && fleet.Strict() {
			p.reports.hear(pending)
		} else if int64(d.leasedAt) > e.wallSecond(e.leaseIDs.since) {
			p.reports.stray(now)
			until = 0
		}
		for _, r := range p.counted {
			if r.counter.id == d.counter && r.counter.Leasing != nil {
				e.renew(Lease{Counter: r.counter, Key: d.key, ID: d.value, Cost: int(d.cost)}, until)
			}
		}
	}
}
