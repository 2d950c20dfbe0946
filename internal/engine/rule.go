package engine

import (
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A rule is one generation's settings over a Counter, which may be older.
type rule struct {
	policy  *Policy
	match   *match.Set // nil matches all
	keyer   keyer
	counter *Counter // nil for a challenge rule without an algorithm
	perPass *rule    // counts in place of a challenge rule, for the bearer of a pass
	account *account
	limit   limit
	salt    uint64

	challenges, whenAttacked bool
	part                     request.Part // of a distinct rule
	statuses                 []statusRange
	config                   config.Rule // with defaults
}

// A limit is a rate's count, and the most that a key may have outstanding.
// They differ only for buckets.
type limit struct{ count, capacity int }

type statusRange struct{ from, to int }

func (p *Policy) compileRule(cfg config.Rule) (*rule, error) {
	cfg = cfg.WithDefaults()
	r := &rule{
		policy: p, config: cfg, salt: key.NewSeed()[0], limit: limit{cfg.Rate.Count, capacity(&cfg)},
		challenges: cfg.Action == config.ActionChallenge, whenAttacked: cfg.When == config.WhenUnderAttack,
	}
	var err error
	if r.match, err = p.compileMatch(cfg.Match); err != nil {
		return nil, err
	}
	if r.keyer, err = newKeyer(cfg.Key, *cfg.Prefix); err != nil {
		return nil, err
	}
	if cfg.Algorithm == config.Distinct {
		if r.part, err = request.ParsePart(cfg.Part); err != nil {
			return nil, err
		}
	}
	for _, s := range cfg.CountStatus {
		from, to, err := config.ParseStatus(s)
		if err != nil {
			return nil, err
		}
		r.statuses = append(r.statuses, statusRange{from, to})
	}
	return r, nil
}

// plain reports whether the rule only counts requests in the table and rejects them.
func (r *rule) plain() bool {
	c := &r.config
	return shareable(c.Algorithm) && !r.challenges && !r.whenAttacked && r.statuses == nil && c.Ban == nil && c.Adaptive == 0 && !c.Shadow
}

// limitNow returns the limit as `adaptive` has it at the moment.
func (r *rule) limitNow() limit {
	if r.config.Adaptive == 0 {
		return r.limit
	}
	percent := int64(max(r.policy.adaptivePercent(), r.config.Adaptive))
	scale := func(n int) int { return int(max(int64(n)*percent/100, 1)) }
	count := scale(r.limit.count)
	if r.config.Algorithm == config.LeakyBucket {
		return limit{count, queueLength(&r.config, count)}
	}
	return limit{count, scale(r.limit.capacity)}
}

func (r *rule) counts(status int) bool {
	for _, s := range r.statuses {
		if s.from <= status && status <= s.to {
			return true
		}
	}
	return false
}
