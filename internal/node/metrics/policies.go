package metrics

import (
	"slices"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// Policy is what operators know by one name: a policy, or several inline ones.
type Policy struct {
	Name    string
	Members []*engine.Policy
}

// Policies returns the policies in force, in the order written, one for each name.
func Policies(e *engine.Engine) (policies []Policy) {
	g := e.Current()
	if g == nil {
		return nil
	}
	index := map[string]int{}
	for _, p := range g.Policies() {
		if _, known := index[p.Name()]; !known {
			index[p.Name()] = len(policies)
			policies = append(policies, Policy{Name: p.Name()})
		}
		named := &policies[index[p.Name()]]
		named.Members = append(named.Members, p)
	}
	return policies
}

// Reading is a Policy at one moment.
type Reading struct {
	// Rules starts with the decisions that name no rule, and has those that name `protect`.
	Rules []Rule
	// All counts every decision, also those of rules that are no longer loaded.
	All Rule
	// Protect is nil without `protect`.
	Protect     *Protection
	Account     protect.Account
	Clients     int
	UnderAttack bool
	Mode        engine.Mode
	Signal      string
	traffic.Totals
}

// Rule is a rule's counts with its settings. Config.Shadow covers a shadow policy too.
type Rule struct {
	engine.RuleStats
	Config config.Rule
	// IsProtect marks the counts of `protect`, which has no rule's settings.
	IsProtect bool
}

// Read merges the members' statistics. They already share the counts of rules
// of one name, so those are taken once and not added.
func (p Policy) Read() (r Reading) {
	r.Account = p.Account()
	var protect Rule
	for _, member := range p.Members {
		stats, settings := member.Stats(), member.Config()
		r.Clients, r.Mode, r.Totals = stats.Clients, stats.Mode, stats.Totals
		r.All.RuleStats = stats.All
		if stats.UnderAttack && r.Signal == "" {
			r.UnderAttack, r.Signal = true, stats.Signal
		}
		if x := settings.Protect; x != nil && r.Protect == nil {
			r.Protect = &Protection{Status: member.Origin().Status(), Shadow: x.Shadow || settings.Shadow, MaxConcurrency: x.MaxConcurrency}
			protect = Rule{RuleStats: *stats.Protect, Config: config.Rule{Shadow: r.Protect.Shadow}, IsProtect: true}
		}
		for _, counts := range stats.Rules {
			if i := slices.IndexFunc(r.Rules, func(known Rule) bool { return known.Name == counts.Name }); i >= 0 {
				r.Rules[i].Saturated = r.Rules[i].Saturated || counts.Saturated
				continue
			}
			rule := Rule{RuleStats: counts}
			if i := slices.IndexFunc(settings.Rules, func(c config.Rule) bool { return c.Name == counts.Name }); i >= 0 {
				rule.Config = settings.Rules[i].WithDefaults()
			}
			rule.Config.Shadow = rule.Config.Shadow || settings.Shadow
			r.Rules = append(r.Rules, rule)
		}
	}
	if protect.IsProtect && !slices.ContainsFunc(r.Rules, func(known Rule) bool { return known.Name == protect.Name }) {
		r.Rules = append(r.Rules, protect)
	}
	return r
}

// Account is that of the member with `protect`, if there is one.
func (p Policy) Account() protect.Account {
	return p.Members[max(slices.IndexFunc(p.Members, func(m *engine.Policy) bool { return m.Origin() != nil }), 0)].Account()
}

// Outcomes returns what really happened to the requests that named the rule:
// those that a shadow would have stopped were allowed.
func (r *Rule) Outcomes() engine.Verdicts {
	outcomes := r.Verdicts
	for _, n := range r.Shadow {
		outcomes[engine.Allow] += n
	}
	return outcomes
}

// gives reports whether the rule's settings can lead to a verdict other than Allow.
func (r *Rule) gives(v engine.Verdict) bool {
	if r.Name == "" {
		return v == engine.Banned || v == engine.Denied
	}
	if r.IsProtect {
		return v == engine.Shed || v == engine.Challenge || v == engine.Delay && !r.Config.Shadow
	}
	return v == engine.Delay && algo.Is[algo.Queueing](&r.Config) ||
		v == engine.Reject && r.Config.Action == config.ActionReject ||
		v == engine.Challenge && r.Config.Action == config.ActionChallenge ||
		v == engine.Denied && r.Config.Action == config.ActionDeny ||
		v == engine.Banned && r.Config.Ban != nil
}
