package engine

import (
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/hll"
	"github.com/ccguard/ccguard/internal/stats/tally"
	"github.com/ccguard/ccguard/internal/stats/top"
)

const (
	// clientSpan is how far back distinct clients are counted.
	clientSpan = time.Minute
	// reportGap is the least time between two reported refusals of one rule.
	reportGap = int64(time.Second)
)

// A ledger is what is known under a policy's name, across reloads.
type ledger struct {
	mode    atomic.Uint32
	clients *hll.Window
	// unruled takes the decisions that name no rule.
	unruled           *account
	accounts          map[string]*account // guarded by the engine's lock
	requests, refused top.Tracker
}

// An account counts the decisions that name one rule.
type account struct {
	tally      tally.Tally // by verdict, then by shadow verdict
	nextReport atomic.Int64
}

func newLedger(mode Mode, now int64) *ledger {
	l := &ledger{clients: hll.New(clientSpan, now), accounts: map[string]*account{}}
	l.mode.Store(uint32(mode))
	l.unruled = l.account("")
	return l
}

func (l *ledger) account(rule string) *account {
	if l.accounts[rule] == nil {
		l.accounts[rule] = new(account)
	}
	return l.accounts[rule]
}

var userAgent = request.HeaderName("User-Agent")

// record enters a decision in an account, which is nil if it names no rule.
func (p *Policy) record(q *query, d *Decision, a *account) {
	l := p.ledger
	if a == nil {
		a = l.unruled
	}
	verdict, kind := d.Verdict, int(d.Verdict)
	if d.Shadow != Allow {
		verdict, kind = d.Shadow, int(verdictCount+d.Shadow)
	}
	serial := a.tally.Add(kind)
	l.clients.Add(q.hash)
	if l.requests.Wants(serial) {
		q.sample(&l.requests)
	}
	if !verdict.Refuses() {
		return
	}
	if l.refused.Wants(serial) {
		q.sample(&l.refused)
	}
	if due := a.nextReport.Load(); q.now >= due && a.nextReport.CompareAndSwap(due, q.now+reportGap) {
		p.engine.emit(Event{Kind: EventRefused, Policy: p.Name(), Rule: d.Rule, Client: q.client.WithZone(""), Verdict: verdict, Shadow: d.Shadow != Allow})
	}
}

func (q *query) sample(into *top.Tracker) {
	into.Add(q.now, q.key, q.request.DecodedPath(), q.request.Header(userAgent))
}

func (p *Policy) maintain(now int64) {
	p.ledger.clients.Advance(now)
	p.ledger.requests.Advance(now)
	p.ledger.refused.Advance(now)
	if p.monitor != nil {
		p.advanceAttack(now)
	}
	for _, r := range p.rules {
		if r.counter == nil || r.counter.sketch == nil {
			continue
		}
		if on := r.counter.sketch.Saturated(now, r.limitNow().count); r.counter.saturated.Swap(on) != on {
			p.engine.emit(Event{Kind: EventSaturated, Policy: p.Name(), Rule: r.config.Name, On: on})
		}
	}
}
