package engine

import (
	"context"
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// shedWait is the Retry-After of a request that `protect` turns away. It is long
// enough for a burst to pass.
const shedWait = 2 * time.Second

// StatusClientGone stands for the response to a client that left before it, as in Caddy's and nginx's logs.
const StatusClientGone = 499

// Place is a request's claim on the origin under `protect`, which ends with the
// response's header, and its leases under `concurrency`, which outlast the response.
// Whoever gives one to a Decision must end it, by Append or Leave.
type Place struct {
	lease protect.Lease
	// origin is nil unless the request waits for a place or holds one.
	origin *protect.Origin
	// queued means that the decision is open: it waits, and the rules have yet to count it.
	queued bool
	leases []Lease
	policy *Policy // nil without leases
}

// protect applies the rules and `protect`. A refusal by either must cost nothing
// at the other. So in a surge the rules are only looked at first, and count the
// request once it has a place.
func (p *Policy) protect(q *query, d *Decision) *rule {
	x, place := p.protection, d.Place
	mayRefuse := x.MayRefuse()
	a := p.arrival(q, mayRefuse)
	if mayRefuse && !x.settings.Shadow && !p.rulesRefuse(q) {
		return p.follow(q, d, x.Admit(&a, &place.lease))
	}
	named := p.applyRules(q, d)
	if d.Verdict.Refuses() && !p.config.Shadow {
		return named
	}
	if place.origin = x.Origin; !mayRefuse || !x.settings.Shadow {
		x.Pass(&a, &place.lease)
	} else if verdict := refusalFor(x.Admit(&a, &place.lease)); verdict != Allow && named == nil {
		d.Shadow, d.Rule = verdict, config.ProtectRule
		return x.rule
	}
	return named
}

// rulesRefuse reports whether a rule would refuse the request, and changes nothing.
func (p *Policy) rulesRefuse(q *query) bool {
	matched := p.matching(q)
	if matched == 0 {
		return false
	}
	return !p.wouldAdmit(q, matched)
}

func refusalFor(outcome protect.Outcome) Verdict {
	switch outcome {
	case protect.Shed:
		return Shed
	case protect.Challenged:
		return Challenge
	}
	return Allow
}

// follow carries out what `protect` has said of a request that the rules have not counted yet.
func (p *Policy) follow(q *query, d *Decision, outcome protect.Outcome) *rule {
	x, place := p.protection, d.Place
	switch outcome {
	case protect.Queued:
		place.origin, place.queued = x.Origin, true
		d.Verdict, d.Rule, d.Wait = Delay, config.ProtectRule, x.settings.Queue
		return x.rule
	case protect.Admitted:
		place.origin = x.Origin
		named := p.applyRules(q, d)
		if d.Verdict.Refuses() {
			place.Withdraw()
		}
		return named
	}
	place.origin = nil
	d.Verdict, d.Rule, d.Wait = refusalFor(outcome), config.ProtectRule, shedWait
	if p.monitor.Overload(q.now) {
		p.announceAttack()
	}
	return x.rule
}

// Hold waits out a Delay, which may end in a refusal. If ctx ends first, the
// request's turn goes to those behind it, and Hold returns ctx's error.
func (p *Policy) Hold(ctx context.Context, r *request.Request, d *Decision) error {
	place := d.Place
	if place != nil && place.queued {
		if p.awaitPlace(ctx, r, d); d.Verdict.Refuses() {
			return ctx.Err()
		}
	}
	if d.hold == nil {
		return nil
	}
	// A leaky bucket's queue is not the origin's time.
	place.Sending()
	err := p.engine.queue.Wait(ctx, d.hold, p.engine.now)
	if err != nil {
		place.Withdraw()
	}
	place.Sent()
	return err
}

// awaitPlace ends a decision that `protect` has left open.
func (p *Policy) awaitPlace(ctx context.Context, r *request.Request, d *Decision) {
	began := time.Now()
	outcome := d.Place.origin.Wait(ctx, &d.Place.lease, r.MaxWait)
	waited := time.Since(began)
	if r.MaxWait > 0 {
		r.MaxWait = max(r.MaxWait-waited, 1)
	}
	q := query{request: r, addr: &d.Client, now: p.engine.now(), monitored: true}
	p.identify(&q)
	d.Verdict, d.Rule, d.Wait, d.Place.queued = Allow, "", 0, false
	named := p.follow(&q, d, outcome)
	if named == nil {
		d.Verdict, d.Rule, d.Wait, named = Delay, config.ProtectRule, waited, p.protection.rule
	}
	p.close(&q, d, named)
}

// Held reports whether the request waits for a place or holds one. pl may be nil, here and below.
func (pl *Place) Held() bool { return pl != nil && pl.origin != nil }

// Sending says that the origin waits for the client.
func (pl *Place) Sending() { pl.report(protect.Report{Phase: protect.Sending}) }

// Sent ends Sending.
func (pl *Place) Sent() { pl.report(protect.Report{Phase: protect.Waiting}) }

// Withdraw ends the place of a request that never went to the origin.
func (pl *Place) Withdraw() { pl.end(protect.Report{Phase: protect.Withdrawn}) }

// Leave ends the request's leases, and its place if nothing is known of its response.
func (pl *Place) Leave() {
	pl.end(protect.Report{Phase: protect.Abandoned})
	if pl.Leased() {
		pl.releaseLeases(0)
	}
}

func (pl *Place) report(r protect.Report) {
	if pl.Held() {
		pl.origin.Report(&pl.lease, r)
	}
}

func (pl *Place) end(r protect.Report) {
	if pl.Held() {
		pl.origin.Report(&pl.lease, r)
		pl.origin, pl.queued = nil, false
	}
}

// Response is what is known of the origin's response to an admitted request.
type Response struct {
	// Status is 0 if there is none yet.
	Status int
	// Latency is how long the origin has had the whole request without an answer. It is negative if it never had it.
	Latency time.Duration
	// Pending means that a later Response will follow.
	Pending bool
	// Stream and Duration are as in core.Response.
	Stream   bool
	Duration time.Duration
}

func (r Response) forProtect() protect.Report {
	report := protect.Report{Phase: protect.Answered, Status: r.Status, Took: r.Latency}
	switch clientsFault := r.Status >= http.StatusBadRequest && r.Status < http.StatusInternalServerError; {
	case r.Pending && r.Status != 0:
		report.Phase = protect.Responding
	case r.Pending && r.Latency >= 0:
		report.Phase = protect.Waiting
	case r.Pending:
		report.Phase = protect.Sending
	case r.Status == StatusClientGone, clientsFault && r.Latency < 0:
		report.Phase = protect.Abandoned
	}
	return report
}
