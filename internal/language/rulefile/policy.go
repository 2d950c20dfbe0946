package rulefile

import (
	"errors"
	"fmt"
	"math"

	"github.com/ccguard/ccguard/internal/language/config"
)

func (p parser) policy(policy *config.Policy, lines []line) error {
	return p.each(policyScope, lines, func(l line) error { return p.policyLine(policy, l) })
}

func (p parser) policyLine(policy *config.Policy, l line) (err error) {
	switch l.word {
	case "allow":
		err = appendPrefixes(&policy.Allow, l.args)
	case "deny":
		err = appendPrefixes(&policy.Deny, l.args)
	case "allow_file":
		policy.AllowFiles = append(policy.AllowFiles, l.list(0))
	case "deny_file":
		policy.DenyFiles = append(policy.DenyFiles, l.list(0))
	case "skip":
		err = p.appendMatch(&policy.Skip, l.word, l.block)
	case "rule":
		rule := config.Rule{Name: l.args[0], Pos: l.pos}
		err = p.enter(l).rule(&rule, l.block)
		policy.Rules = append(policy.Rules, rule)
	case "shadow":
		policy.Shadow = true
	case "quota_headers":
		policy.QuotaHeaders = l.args[0]
	case "refusal_page":
		policy.RefusalPage = l.path(0)
	case "cors":
		policy.CORS = append(policy.CORS, l.args...)
	case "challenge":
		policy.Challenge, err = p.challenge(l.block)
	case "protect":
		err = p.addProtect(policy, l)
	case "under_attack":
		policy.UnderAttack, err = p.underAttack(l.block)
	}
	return err
}

func (p parser) challenge(lines []line) (*config.Challenge, error) {
	c := new(config.Challenge)
	return c, p.each(challengeScope, lines, func(l line) (err error) {
		switch l.word {
		case "difficulty":
			c.Difficulty, err = parseCount(l.args[0])
		case "pass_ttl":
			c.PassTTL, err = config.ParseDuration(l.args[0])
		case "domain":
			c.Domain = l.args[0]
		case "per_pass":
			c.PerPass, err = config.ParseRate(l.args[0])
		}
		return err
	})
}

func (p parser) underAttack(lines []line) (*config.UnderAttack, error) {
	u := new(config.UnderAttack)
	return u, p.each(attackScope, lines, func(l line) (err error) {
		switch l.word {
		case "requests":
			u.Requests, err = config.ParseRate(l.args[0])
		case "clients":
			u.Clients, err = config.ParseRate(l.args[0])
		case "latency":
			u.Latency, err = config.ParseDuration(l.args[0])
		case "errors":
			u.Errors, err = parsePercent(l.args[0])
		case "cpu":
			u.CPU, err = parsePercent(l.args[0])
		case "calm":
			u.Calm, err = config.ParseDuration(l.args[0])
		}
		return err
	})
}

func (p parser) rule(r *config.Rule, lines []line) error {
	return p.each(ruleScope, lines, func(l line) (err error) {
		switch l.word {
		case "match":
			err = p.appendMatch(&r.Match, l.word, l.block)
		case "key":
			r.Key = l.args
		case "prefix":
			r.Prefix = new(config.PrefixBits)
			if r.Prefix.V4, err = parseCount(l.args[0]); err == nil {
				r.Prefix.V6, err = parseCount(l.args[1])
			}
		case "cost":
			err = p.enter(l).appendCost(r, l)
		case "count_status":
			r.CountStatus = l.args
		case "action":
			r.Action = l.args[0]
		case "ban":
			r.Ban, err = p.ban(l)
		case "when":
			r.When = l.args[0]
		case "adaptive":
			r.Adaptive, err = parseFloor(l.args[0])
		case "shadow":
			r.Shadow = true
		default:
			err = p.algorithm(r, l)
		}
		return err
	})
}

func (p parser) appendCost(r *config.Rule, head line) (err error) {
	if head.args[0] == "0" {
		return errors.New("a cost is at least 1; to make requests free, leave them out of the rule with `not` in its `match`")
	}
	c := config.Cost{Pos: head.pos}
	if c.Units, err = parseCount(head.args[0]); err == nil && head.opens {
		err = p.appendMatch(&c.Match, head.word, head.block)
	}
	r.Costs = append(r.Costs, c)
	return err
}

func parseFloor(s string) (int, error) {
	percent, err := parsePercent(s)
	if err == nil && percent != math.Trunc(percent) {
		err = fmt.Errorf("the floor %.60q has a fraction; write a whole percentage, such as 20%%", s)
	}
	return int(percent), err
}

var optionScopes = map[config.Algorithm]scope{
	config.SlidingWindow: windowScope,
	config.TokenBucket:   tokenScope,
	config.LeakyBucket:   leakyScope,
	config.Sketch:        sketchScope,
	config.Quota:         quotaScope,
}

func (p parser) algorithm(r *config.Rule, head line) (err error) {
	r.Algorithm = config.Algorithm(head.word)
	switch r.Algorithm {
	case config.Concurrency:
		r.Rate.Count, err = parseCount(head.args[0])
	case config.Quota:
		r.Rate, err = config.ParseQuota(head.args[0])
	default:
		r.Rate, err = config.ParseRate(head.args[0])
	}
	if err != nil {
		return err
	}
	if r.Algorithm == config.Distinct {
		r.Part = head.args[1]
	}
	return p.each(optionScopes[r.Algorithm], head.block, func(l line) (err error) {
		switch l.word {
		case "buckets":
			r.Buckets, err = parseCount(l.args[0])
		case "burst":
			r.Burst, err = parseCount(l.args[0])
		case "queue":
			r.Queue, err = config.ParseDuration(l.args[0])
		case "timezone":
			r.Timezone = l.args[0]
		case "size":
			r.Size, err = config.ParseSize(l.args[0])
		}
		return err
	})
}

func (p parser) ban(head line) (b *config.Ban, err error) {
	b = new(config.Ban)
	if b.Duration, err = config.ParseDuration(head.args[0]); err != nil {
		return nil, err
	}
	return b, p.each(banScope, head.block, func(l line) (err error) {
		switch l.word {
		case "after":
			b.After, err = parseCount(l.args[0])
		case "max":
			b.Max, err = config.ParseDuration(l.args[0])
		}
		return err
	})
}
