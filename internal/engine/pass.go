package engine

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// passMeter returns the rule that holds passes to per_pass in r's place. Shadow
// rules have one of their own, so that they use none of the real quota.
func (p *Policy) passMeter(r *rule) *rule {
	name := "(per_pass)" // which no rule can have
	if r.config.Shadow {
		name = "(shadow per_pass)"
	}
	if i := slices.IndexFunc(p.passMeters, func(m *rule) bool { return m.config.Name == name }); i >= 0 {
		return p.passMeters[i]
	}
	// There is nothing in it that could fail to compile.
	meter, _ := p.compileRule(config.Rule{Name: name, Algorithm: config.SlidingWindow, Rate: p.config.ChallengeSettings().PerPass})
	p.passMeters = append(p.passMeters, meter)
	return meter
}

// A pass is what a request shows to challenge rules. It is verified when the first of them matches.
type pass struct {
	verified, valid bool
	key             key.Key
}

// exempts reports whether the pass stands in for a challenge rule. Its own limit
// then acts in the name of the rule that has the most say.
func (ps *pass) exempts(t *trial, q *query, r *rule, role Role) bool {
	if p := t.policy; !ps.verified {
		id, valid := p.engine.Signer().Pass(q.request, time.Unix(0, q.now), p.difficulty)
		*ps, t.navigation = pass{true, valid, key.FromDigest(id)}, q.request.Navigation()
	}
	if !ps.valid {
		return false
	}
	for i := range t.checks {
		if c := &t.checks[i]; c.meter == r.perPass {
			if role > c.role {
				c.rule, c.role = r, role
			}
			return true
		}
	}
	t.add(r, r.perPass, role, ps.key, r.perPass.counter.hash(ps.key))
	return true
}
