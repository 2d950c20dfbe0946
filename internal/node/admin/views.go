package admin

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// The usual and the greatest length of the lists of top clients.
const (
	usualTalkers = 10
	maxTalkers   = 100
)

func (b Backend) status(query url.Values) (Status, error) {
	policies, err := b.policies(query.Get("policy"))
	if err != nil {
		return Status{}, err
	}
	usage, health := b.Engine.Usage(), b.Health()
	s := Status{
		Policies: []PolicyStatus{}, Bans: usage.Bans, HeldRequests: usage.Held,
		Memory: Memory{Bytes: usage.Bytes, Ceiling: usage.Ceiling, Keys: usage.Keys, Evictions: usage.Evictions},
	}
	if health.State != nil {
		s.StateError = health.State.Error()
	}
	if r := health.Redis; r != nil {
		s.Redis = &Redis{Up: r.Up, Since: r.Since.UTC(), Sync: r.Sync, Error: r.Error}
	}
	for _, p := range policies {
		s.Policies = append(s.Policies, policyStatus(p))
	}
	return s, nil
}

func policyStatus(p metrics.Policy) PolicyStatus {
	reading := p.Read()
	s := PolicyStatus{
		Name: p.Name, Verdicts: map[string]uint64{}, DistinctClients: reading.Clients, Rules: []RuleStatus{},
		UnderAttack: reading.UnderAttack, AttackMode: reading.Mode.String(), AttackSignal: reading.Signal,
		Protect: protectStatus(reading.Protect),
	}
	for _, r := range reading.Rules {
		c := &r.Config
		rule := RuleStatus{Name: r.Name, Algorithm: c.Algorithm, Rate: c.Rate, Action: c.Action, When: c.When, Shadow: c.Shadow, Saturated: r.Saturated}
		if r.Limit < c.Rate.Count {
			rule.AdaptedRate = config.Rate{Count: r.Limit, Window: c.Rate.Window}
		}
		for i, n := range r.Outcomes() {
			v := engine.Verdict(i)
			s.Verdicts[v.String()] += n
			if v.Refuses() {
				rule.Refused += n
				rule.WouldRefuse += r.Shadow[v]
			} else {
				s.Admitted += n
			}
		}
		s.Refused += rule.Refused
		s.WouldRefuse += rule.WouldRefuse
		if r.Name != "" && !r.IsProtect {
			s.Rules = append(s.Rules, rule)
		}
	}
	return s
}

func (b Backend) top(query url.Values) (Top, error) {
	policies, noPolicy := b.policies(query.Get("policy"))
	n, badLimit := limit(query, usualTalkers, maxTalkers)
	if err := cmp.Or(noPolicy, badLimit); err != nil {
		return Top{}, err
	}
	top := Top{ByRequests: []Talker{}, ByRefusals: []Talker{}}
	for _, p := range policies {
		byRequests, byRefusals := p.Members[0].Top(n) // the members share it
		top.ByRequests = busiest(top.ByRequests, byRequests, p.Name, n)
		top.ByRefusals = busiest(top.ByRefusals, byRefusals, p.Name, n)
	}
	return top, nil
}

// busiest adds a policy's clients to talkers, and keeps the first n.
func busiest(talkers []Talker, clients []engine.Client, policy string, n int) []Talker {
	for _, c := range clients {
		talkers = append(talkers, Talker{
			Key: c.Key, Policy: policy, Count: c.Count,
			Path: accesslog.Printable(c.Path), UserAgent: accesslog.Printable(c.UserAgent),
		})
	}
	slices.SortStableFunc(talkers, func(a, b Talker) int { return cmp.Compare(b.Count, a.Count) })
	return talkers[:min(len(talkers), n)]
}
