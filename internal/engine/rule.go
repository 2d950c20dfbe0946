package engine

import (
	"cmp"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/reload"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// A rule is one generation's settings over a Counter, which may be older.
type rule struct {
	policy  *Policy
	counter *Counter // nil for a rule without an algorithm
	// limiter is set if the rule only counts requests and rejects them. A request
	// that no other rule applies to then needs no evaluation.
	limiter *counter.Limiter
	// limits has the full limit or, with `adaptive`, one for each percentage from its floor up.
	limits   []algo.Limit
	costs    []cost
	statuses []statusRange
	stats    *traffic.Rule

	// preflightsApart gives a key's preflights a count of their own.
	preflightsApart bool

	challenges, denies, whenAttacked bool
	keyer                            request.Keyer
	valuer                           *request.Keyer // reads the rule's Part, if it has one
	match                            *match.Set     // nil matches all
	perPass                          *rule          // counts instead of a challenge rule, for the bearer of a pass
	config                           config.Rule    // with defaults
}

type statusRange struct{ from, to int }

// compileRule builds all that a rule needs in order to count.
func (p *Policy) compileRule(g *Generation, cfg config.Rule) (r *rule, err error) {
	cfg = cfg.WithDefaults()
	r = &rule{policy: p, config: cfg, challenges: cfg.Action == config.ActionChallenge, whenAttacked: cfg.When == config.WhenUnderAttack}
	r.denies = cfg.Action == config.ActionDeny
	if r.keyer, err = request.NewKeyer(cfg.Key, cfg.Prefix.V4, cfg.Prefix.V6); err != nil || cfg.Algorithm == "" {
		return r, err
	}
	r.preflightsApart = len(p.config.CORS) > 0 && keyedByURL(&cfg)
	if cfg.Part != "" {
		r.valuer = new(request.Keyer)
		if *r.valuer, err = request.NewKeyer([]string{cfg.Part}, cfg.Prefix.V4, cfg.Prefix.V6); err != nil {
			return nil, err
		}
	}
	if r.costs, err = p.compileCosts(cfg.Costs); err != nil {
		return nil, err
	}
	for _, s := range cfg.CountStatus {
		from, to, err := config.ParseStatus(s)
		if err != nil {
			return nil, err
		}
		r.statuses = append(r.statuses, statusRange{from, to})
	}
	for percent := cmp.Or(cfg.Adaptive, 100); percent <= 100; percent++ {
		r.limits = append(r.limits, algo.LimitOf(&cfg, percent))
	}
	id := r.counterID()
	if r.counter, err = reload.Share(g, &p.engine.counters, id, func() (*Counter, error) { return r.newCounter(id) }); err != nil {
		return nil, err
	}
	p.counted = append(p.counted, r)
	if cfg.Action == config.ActionReject && !r.whenAttacked && r.statuses == nil && r.costs == nil && cfg.Ban == nil && cfg.Adaptive == 0 && !cfg.Shadow && p.config.QuotaHeaders == "" {
		r.limiter = r.counter.Limiter(r.limit())
	}
	return r, nil
}

// limit returns the limit as `adaptive` has it at the moment.
func (r *rule) limit() *algo.Limit {
	if len(r.limits) == 1 {
		return &r.limits[0]
	}
	return &r.limits[max(r.policy.adaptivePercent()-r.config.Adaptive, 0)]
}

func (r *rule) role(underAttack bool) Role {
	switch {
	case r.whenAttacked && !underAttack:
		return Count
	case r.config.Shadow:
		return Shadow
	}
	return Enforce
}

// locate returns the key of a rule with a counter for a request, and its hash.
func (r *rule) locate(q *query) (key.Key, uint64) {
	k := r.keyer.Key(q.request, *q.addr)
	if r.preflightsApart && q.request.Preflight() {
		k = preflightKey(k)
	}
	return k, r.counter.Hash(k)
}

func (r *rule) counts(status int) bool {
	return slices.ContainsFunc(r.statuses, func(s statusRange) bool { return s.from <= status && status <= s.to })
}
