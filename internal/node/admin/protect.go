package admin

import (
	"fmt"
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/stats/health"
)

// ProtectStatus is a policy's `protect`. In shadow, its counts are what would have happened.
type ProtectStatus struct {
	// Summary says its state in words, which may change.
	Summary string `json:"summary"`
	Shadow  bool   `json:"shadow,omitempty"`
	// Limit is 0 unless the origin is being limited.
	Limit          float64 `json:"limit"`
	InForce        bool    `json:"in_force"`
	MaxConcurrency int     `json:"max_concurrency,omitempty"`
	Overloaded     bool    `json:"overloaded"`
	ReportsMissing bool    `json:"reports_missing"`
	InFlight       int     `json:"under_way"`
	Waiting        int     `json:"waiting"`
	// OriginSeconds is the mean time to an answer in the last second that had any,
	// and UsualSeconds what the same requests take without a queue.
	OriginSeconds float64      `json:"origin_seconds"`
	UsualSeconds  float64      `json:"usual_seconds"`
	Ranks         []RankStatus `json:"ranks"`
	Refusals
}

// RankStatus counts decisions from the start, so Served means admitted. A request that was held is in one of the other counts too.
type RankStatus struct {
	Rank       string `json:"rank"`
	Served     uint64 `json:"served"`
	Held       uint64 `json:"held"`
	Shed       uint64 `json:"shed"`
	Challenged uint64 `json:"challenged"`
}

// ProtectWhy is what `protect` makes of an address whose request has no pass and no session.
type ProtectWhy struct {
	Rank string `json:"rank"`
	// StandingSeconds is 0 unless the address is known.
	StandingSeconds int `json:"standing_seconds"`
	// Summary says the rest in words, which may change.
	Summary string         `json:"summary"`
	Origin  *ProtectStatus `json:"origin"`
	Health  health.Verdict `json:"health"`
}

func protectStatus(reading *metrics.Reading) *ProtectStatus {
	p := reading.Protect
	if p == nil {
		return nil
	}
	s := &ProtectStatus{
		Summary: protectSummary(p), Shadow: p.Shadow, Limit: math.Round(10*p.Limit) / 10, InForce: p.InForce(), MaxConcurrency: p.MaxConcurrency,
		Overloaded: p.Overloaded, ReportsMissing: p.ReportsMissing, InFlight: p.InFlight, Waiting: p.Waiting,
		OriginSeconds: p.Time.Seconds(), UsualSeconds: p.UsualTime.Seconds(),
	}
	for i, c := range p.Ranks {
		s.Ranks = append(s.Ranks, RankStatus{protect.Rank(i).String(), c.Served, c.Held, c.Shed, c.Challenged})
	}
	return s
}

// protectSummary says what `protect` does. How the site fares is the health's to say.
func protectSummary(p *metrics.Protection) string {
	var state string
	switch {
	case p.ReportsMissing:
		return "the proxy reports no responses to this node, so only what is far above the usual is limited"
	case p.Overloaded:
		state = "the origin is overloaded, so requests are admitted by rank"
	case p.Limiting:
		state = "the origin has been congested, so the heaviest traffic is limited"
	default:
		state = "it limits nothing at present"
	}
	if p.Shadow {
		state += "; a shadow, so it holds and refuses nothing"
	}
	return state
}

func protectWhy(reading *metrics.Reading, x engine.Explanation) *ProtectWhy {
	summary := "a stranger, unless its pass or session is known; admitted after known clients"
	switch {
	case x.Rank == protect.Heavy:
		summary = "heavy: it asks for far more than an ordinary client, or than it used to; admitted last"
	case x.Known.KnownFor > 0:
		summary = fmt.Sprintf("known, from %v of use; admitted first", x.Known.KnownFor.Round(time.Second))
	}
	return &ProtectWhy{Rank: x.Rank.String(), StandingSeconds: seconds(x.Known.KnownFor), Summary: summary, Origin: protectStatus(reading), Health: reading.Account.Health}
}
