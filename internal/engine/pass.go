package engine

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// passRule returns the rule that holds passes to per_pass. Shadow rules have one
// of their own, so that they use none of the real quota.
func (p *Policy) passRule(g *Generation, shadow bool) (*rule, error) {
	name := "(per_pass)" // which no rule can have
	if shadow {
		name = "(shadow per_pass)"
	}
	if i := slices.IndexFunc(p.counted, func(r *rule) bool { return r.config.Name == name }); i >= 0 {
		return p.counted[i], nil
	}
	return p.compileRule(g, config.Rule{Name: name, Algorithm: config.SlidingWindow, Rate: p.config.ChallengeSettings().PerPass})
}

// A pass is what a request shows to challenge rules.
type pass struct {
	verified, valid bool
	id              [16]byte
	// lifted is the rules that would refuse the request, for which per_pass counts instead.
	lifted ruleSet
}

func (p *Policy) hasPass(q *query) bool {
	if !q.pass.verified {
		q.pass.verified = true
		q.pass.id, q.pass.valid = p.engine.Signer().ForDomain(p.challenge.Domain).Pass(q.request, time.Unix(0, q.now+int64(p.engine.WallOffset())), p.challenge.Difficulty)
	}
	return q.pass.valid
}

// lift reports whether a challenge rule would refuse the bearer of a pass. If
// so, the evaluation must start again, with per_pass in that rule's place. While
// a rule has room the pass is not used, so it leaves nobody worse off.
func (p *Policy) lift(ev *evaluation, q *query) (again bool) {
	if !q.pass.valid {
		return false
	}
	for i := range ev.checks {
		if c := &ev.checks[i]; c.sticky && c.wait > 0 {
			q.pass.lifted, again = q.pass.lifted|1<<slices.Index(p.rules, c.rule), true
		}
	}
	return again
}

// addPass checks a pass against per_pass instead of a challenge rule. That is
// done once for all such rules, in the name of the one that has the most say.
func (ev *evaluation) addPass(r *rule, role Role, pass key.Key) {
	for i := range ev.checks {
		if c := &ev.checks[i]; c.counter == r.perPass.counter {
			if role > c.role {
				c.rule, c.role = r, role
			}
			return
		}
	}
	c := ev.add(r, role)
	c.counter, c.limit, c.key, c.hash = r.perPass.counter, r.perPass.limit(), pass, r.perPass.counter.Hash(pass)
	ev.shards.Add(c.hash)
}
