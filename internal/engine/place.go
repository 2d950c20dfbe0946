package engine

import (
	"context"
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// StatusClientGone stands for the response to a client that left before it, as in Caddy's and nginx's logs.
const StatusClientGone = 499

// Place is a request's claim on the origin under `protect`, and its leases under
// `concurrency`. Whoever gives one to a Decision must end it, by Append or Leave.
type Place struct {
	request protect.Request
	// origin is nil unless the request waits for a place or holds one.
	origin *protect.Origin
	// open means that the decision is: the request waits, and the rules have yet to count it.
	open bool
	// answer is the report on a response that is still being sent. Its Status is 0 without one.
	answer protect.Report
	leases []Lease
	policy *Policy // nil without leases
}

// protect applies `protect` and the rules. A refusal by either must cost nothing at the
// other. So a request that has to wait is only looked at by the rules, and counted
// by them once it has a place.
func (p *Policy) protect(q *query, d *Decision) *rule {
	x, place := p.protection, d.Place
	origin, hasBody := x.Named(q.request.Origin), q.request.BodyPending()
	switch mayWait := hasBody || origin.MayRefuse(); {
	case x.settings.Shadow:
		return p.protectInShadow(q, d, origin)
	case !mayWait || p.rulesRefuse(q):
		named := p.applyRules(q, d)
		if !d.Verdict.Refuses() {
			a := p.arrival(q, false)
			place.origin = origin
			origin.Pass(&a, &place.request)
		}
		return named
	case hasBody:
		place.open, d.Verdict, d.Rule = true, Delay, config.ProtectRule
		return x.rule
	}
	return p.follow(q, d, origin, p.askOrigin(q, place, origin))
}

func (p *Policy) askOrigin(q *query, place *Place, origin *protect.Origin) protect.Outcome {
	a := p.arrival(q, origin.MayRefuse())
	return origin.Admit(&a, &place.request)
}

func (p *Policy) protectInShadow(q *query, d *Decision, origin *protect.Origin) *rule {
	named := p.applyRules(q, d)
	if d.Verdict.Refuses() && !p.config.Shadow {
		return named
	}
	d.Place.origin = origin
	if verdict := refusalFor(p.askOrigin(q, d.Place, origin)); verdict != Allow && named == nil {
		d.Shadow, d.Rule = verdict, config.ProtectRule
		return p.protection.rule
	}
	return named
}

// rulesRefuse reports whether a rule would refuse the request, and changes nothing.
func (p *Policy) rulesRefuse(q *query) bool {
	matched := p.matching(q)
	return matched != 0 && !p.wouldAdmit(q, matched)
}

func refusalFor(outcome protect.Outcome) Verdict {
	switch outcome {
	case protect.Shed, protect.Left:
		return Shed
	case protect.Challenged:
		return Challenge
	}
	return Allow
}

// follow carries out what `protect` has said of a request that the rules have not counted yet.
func (p *Policy) follow(q *query, d *Decision, origin *protect.Origin, outcome protect.Outcome) *rule {
	x, place := p.protection, d.Place
	switch place.origin = origin; outcome {
	case protect.Queued:
		place.open = true
		d.Verdict, d.Rule, d.Wait = Delay, config.ProtectRule, x.settings.Queue
		return x.rule
	case protect.Admitted:
		named := p.applyRules(q, d)
		if d.Verdict.Refuses() {
			place.Withdraw()
		}
		return named
	}
	place.Withdraw() // after a reload into shadow, it is in flight
	d.Verdict, d.Rule = refusalFor(outcome), config.ProtectRule
	p.sendAway(q, d, place.request.Turn())
	if outcome != protect.Left && p.monitor.Overload(q.now) {
		p.announceAttack()
	}
	return x.rule
}

// Hold waits out a Delay, which may end in a refusal. If ctx ends first, the
// request's turn goes to those behind it, and Hold returns ctx's error.
func (p *Policy) Hold(ctx context.Context, r *request.Request, d *Decision) error {
	place := d.Place
	if place != nil && place.open {
		if p.awaitPlace(ctx, r, d); d.Verdict.Refuses() {
			return ctx.Err()
		}
	}
	if d.hold == nil {
		return nil
	}
	// A leaky bucket's queue is not the origin's time.
	place.report(protect.Report{Phase: protect.Sending})
	err := p.engine.queue.Wait(ctx, d.hold, p.engine.now)
	if err != nil {
		place.Withdraw()
	}
	place.Restart()
	return err
}

// awaitPlace ends a decision that `protect` has left open.
func (p *Policy) awaitPlace(ctx context.Context, r *request.Request, d *Decision) {
	place, origin, outcome := d.Place, d.Place.origin, protect.Queued
	q := query{request: r, addr: &d.Client, monitored: true}
	p.identify(&q)
	if origin == nil {
		r.ReceiveBody()
		origin, q.now = p.protection.Named(r.Origin), p.engine.now()
		outcome = p.askOrigin(&q, place, origin)
	}
	var waited time.Duration
	if outcome == protect.Queued {
		began := time.Now()
		place.origin = origin
		outcome = origin.Wait(ctx, &place.request, r.MaxWait)
		if waited = max(time.Since(began), 1); r.MaxWait > 0 {
			r.MaxWait = max(r.MaxWait-waited, 1)
		}
	}
	q.now = p.engine.now()
	d.Verdict, d.Rule, d.Wait, place.open = Allow, "", 0, false
	named := p.follow(&q, d, origin, outcome)
	if named == nil && waited > 0 {
		d.Verdict, d.Rule, d.Wait, named = Delay, config.ProtectRule, waited, p.protection.rule
	}
	p.close(&q, d, named)
}

// Held reports whether the request waits for a place or holds one. pl may be nil, here and below.
func (pl *Place) Held() bool { return pl != nil && pl.origin != nil }

// Follow tells `protect` how the client keeps up.
func (pl *Place) Follow(pace protect.Pace) {
	if pl.Held() {
		pl.origin.Follow(&pl.request, pace)
	}
}

// Restart says that the origin has only now been given the request.
func (pl *Place) Restart() { pl.report(protect.Report{Phase: protect.Working}) }

// Withdraw ends the place of a request that never went to the origin.
func (pl *Place) Withdraw() { pl.end(protect.Report{Phase: protect.Withdrawn}) }

// Abandon ends the place of a request whose response will not be whole.
func (pl *Place) Abandon() { pl.end(protect.Report{Phase: protect.Abandoned}) }

// Leave ends the request's place and its leases. Without a response, it was abandoned.
func (pl *Place) Leave() {
	if pl.answer.Status != 0 {
		pl.end(pl.answer)
	}
	pl.Abandon()
	if pl.open = false; pl.Leased() {
		pl.releaseLeases(0)
	}
}

// respond takes in the header of a response. The origin's work goes on until the response ends, unless that is a stream.
func (pl *Place) respond(r Response) {
	if report := r.forProtect(); report.Phase != protect.Answered || r.endless() {
		pl.end(report)
	} else if pl.Held() {
		pl.answer = report
	}
}

func (pl *Place) report(r protect.Report) {
	if pl.Held() {
		pl.origin.Report(&pl.request, r)
	}
}

func (pl *Place) end(r protect.Report) {
	if pl.Held() {
		pl.origin.Report(&pl.request, r)
		pl.origin, pl.open, pl.answer = nil, false, protect.Report{}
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

func (r Response) endless() bool { return r.Stream || r.Status == http.StatusSwitchingProtocols }

func (r Response) forProtect() protect.Report {
	report := protect.Report{Phase: protect.Answered, Status: r.Status, Took: max(r.Latency, r.Duration)}
	switch clientsFault := r.Status >= http.StatusBadRequest && r.Status < http.StatusInternalServerError; {
	case r.endless():
		report.Took = r.Latency
	case r.Pending && (r.Status != 0 || r.Latency >= 0):
		report.Phase = protect.Working
	case r.Pending:
		report.Phase = protect.Sending
	case r.Status == StatusClientGone, clientsFault && r.Latency < 0:
		report.Phase = protect.Abandoned
	}
	return report
}
