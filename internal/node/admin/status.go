package admin

import (
	"net/url"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/stats/health"
)

func (b Backend) status(query url.Values) (Status, error) {
	policies, err := b.policies(query.Get("policy"))
	if err != nil {
		return Status{}, err
	}
	usage, health := b.Engine.Usage(), b.Health()
	s := Status{
		Policies: []PolicyStatus{}, Bans: usage.Bans, HeldRequests: usage.Held, Warnings: wiringWarnings(policies),
		Memory: Memory{Bytes: usage.Bytes, Ceiling: usage.Ceiling, Keys: usage.Keys, Evictions: usage.Evictions},
	}
	if health.State != nil {
		s.StateError = health.State.Error()
	}
	if r := health.Redis; r != nil {
		s.Redis = &Redis{Up: r.Up, Since: r.Since.UTC(), Sync: r.Sync, Error: r.Error}
	}
	var repeats uint64
	for _, p := range policies {
		reading := p.Read()
		policy := policyStatus(p.Name, &reading)
		s.Policies = append(s.Policies, policy)
		s.Admitted, s.Refused, repeats = s.Admitted+policy.Admitted, s.Refused+policy.Refused, repeats+reading.AfterOther
	}
	s.Health, s.Outcomes = overall(s.Policies)
	if len(policies) > 1 {
		s.Admitted -= min(repeats, s.Admitted)
	}
	s.LastMinute = b.lastMinute(query.Get("policy"))
	return s, nil
}

// overall lets a policy without `protect` speak only if none has it, since it may just add rules to another.
func overall(policies []PolicyStatus) (worst Health, sum Outcomes) {
	worst.Verdict = health.WithoutProtect()
	protected := false
	for _, p := range policies {
		if p.Outcomes == nil {
			continue
		}
		if !protected || p.Health.State.Worse(worst.State) {
			worst = Health{p.Health, p.Name}
		}
		protected, sum = true, Outcomes{sum.SinceStart.Plus(p.Outcomes.SinceStart), sum.LastMinute.Plus(p.Outcomes.LastMinute)}
	}
	return worst, sum
}

func policyStatus(name string, reading *metrics.Reading) PolicyStatus {
	counts := reading.Counts()
	s := PolicyStatus{
		Name: name, Admitted: counts.Admitted, Refused: counts.Refused, Verdicts: map[string]uint64{}, DistinctClients: reading.Clients, Rules: []RuleStatus{},
		UnderAttack: reading.UnderAttack, AttackMode: reading.Mode.String(), AttackSignal: reading.Signal,
		Protect: protectStatus(reading), Health: reading.Account.Health,
	}
	if s.Protect != nil {
		s.Outcomes = &Outcomes{reading.Account.Total, reading.Account.LastMinute}
	}
	for _, r := range reading.Rules {
		c := &r.Config
		rule := RuleStatus{Name: r.Name, Algorithm: c.Algorithm, Rate: c.Rate, Key: c.Key, Action: c.Action, When: c.When, Shadow: c.Shadow, Saturated: r.Saturated}
		if r.Limit < c.Rate.Count {
			rule.AdaptedRate = c.Rate
			rule.AdaptedRate.Count = r.Limit
		}
		for i, n := range r.Outcomes() {
			v := engine.Verdict(i)
			s.Verdicts[v.String()] += n
			if v.Refuses() {
				rule.Refused += n
				rule.WouldRefuse += r.Shadow[v]
			}
		}
		s.WouldRefuse += rule.WouldRefuse
		switch {
		case r.IsProtect:
			s.Protect.Refusals = Refusals{rule.Refused, rule.WouldRefuse}
		case r.Name == "":
			s.DenyLists = Refusals{r.Verdicts[engine.Denied], r.Shadow[engine.Denied]}
			s.ManualBans = Refusals{r.Verdicts[engine.Banned], r.Shadow[engine.Banned]}
		default:
			s.Rules = append(s.Rules, rule)
		}
	}
	return s
}
