package metrics

import (
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/stats/health"
)

var (
	protectLimit      = define(gauge, "protect_limit", "The learnt limit on requests in flight, or 0 if none has been needed.", "policy")
	protectInForce    = define(gauge, "protect_limit_in_force", "1 while requests past the learnt limit wait.", "policy")
	protectOverloaded = define(gauge, "protect_overloaded", "1 while requests are being turned away.", "policy")
	protectInFlight   = define(gauge, "protect_requests_under_way", "Requests that hold a place at the origin.", "policy")
	protectWaiting    = define(gauge, "protect_requests_waiting", "Requests that wait for a place.", "policy")
	originTime        = define(gauge, "protect_origin_seconds", "The origin's mean time to an answer, in the last second that had any.", "policy")
	originUsualTime   = define(gauge, "protect_origin_usual_seconds", "What the same requests take without a queue.", "policy")
	reportsMissing    = define(gauge, "protect_reports_missing", "1 while the proxy reports no responses, so that protect limits only traffic far above its baseline.", "policy")
	rankRequests      = define(counter, "protect_requests_total", "Requests that protect decided, by rank and outcome.", "policy", "rank", "outcome")
	outcomes          = define(counter, "outcomes_total", "Requests under protect, by how they ended. Only those that were answered count as served.", "policy", "clients", "outcome")
	healthState       = define(gauge, "health", "1 for the state that the site is in. All are 0 while it is fine.", "policy", "state")
	rankHeld          = define(counter, "protect_held_total", "Requests that had to wait for a place, by rank.", "policy", "rank")
)

// Protection is a policy's `protect` at one moment.
type Protection struct {
	protect.Status
	// Shadow covers a shadow policy too.
	Shadow         bool
	MaxConcurrency int
}

// InForce reports whether requests past the learnt limit really wait.
func (p *Protection) InForce() bool { return p.Limiting && !p.Shadow && !p.ReportsMissing }

func (out scrape) protection(policy string, p *Protection) {
	out.put(protectLimit, p.Limit, policy)
	out.put(protectInForce, truth(p.InForce()), policy)
	out.put(protectOverloaded, truth(p.Overloaded), policy)
	out.put(protectInFlight, float64(p.InFlight), policy)
	out.put(protectWaiting, float64(p.Waiting), policy)
	out.put(originTime, p.Time.Seconds(), policy)
	out.put(originUsualTime, p.UsualTime.Seconds(), policy)
	out.put(reportsMissing, truth(p.ReportsMissing), policy)
	shed, challenged := "shed", "challenged"
	if p.Shadow { // so that no alert takes them for real refusals
		shed, challenged = "would_shed", "would_challenge"
	}
	for i, counts := range p.Ranks {
		rank := protect.Rank(i).String()
		out.put(rankRequests, float64(counts.Served), policy, rank, "served")
		out.put(rankRequests, float64(counts.Shed), policy, rank, shed)
		out.put(rankRequests, float64(counts.Challenged), policy, rank, challenged)
		out.put(rankHeld, float64(counts.Held), policy, rank)
	}
}

func (out scrape) account(policy string, a *protect.Account) {
	for clients, c := range map[string]health.Counts{"known": a.Total.Known, "others": a.Total.Others} {
		for outcome, n := range map[string]uint64{"answered": c.Answered, "slow": c.Slow, "failed": c.Failed, "abandoned": c.Abandoned, "refused": c.Refused} {
			out.put(outcomes, float64(n), policy, clients, outcome)
		}
	}
	for _, state := range health.States() {
		if state != health.Fine { // so that a healthy site has no series among many
			out.put(healthState, truth(state == a.Health.State), policy, string(state))
		}
	}
}
