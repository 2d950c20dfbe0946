package replay

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/timeheap"
)

const (
	// maintainEvery is in requests. Maintenance only frees memory here, and at a
	// live process's pace it would cost a quiet log more than its decisions do.
	maintainEvery = 1024
	// maxUnanswered bounds the responses that are still to come in log time. Past
	// it the earliest is observed early.
	maxUnanswered = 1 << 16
)

// player runs one policy on an engine of its own, whose clock is the log's.
type player struct {
	engine *engine.Engine
	policy *engine.Policy
	view   accesslog.View
	guard  *core.Guard

	now        time.Time
	played     int
	unanswered timeheap.Heap[response]
}

// response is one that the origin has yet to give, in log time.
type response struct {
	core.Response
	ticket *core.Ticket
}

// Decision is what became of a logged request.
type Decision struct {
	core.Decision
	Shadow core.Verdict
	Client netip.Addr
}

// RetrySeconds returns the Retry-After that the client would have been sent, or 0.
func (d Decision) RetrySeconds() int {
	return (&engine.Decision{Verdict: engine.Verdict(d.Verdict), Wait: d.RetryAfter}).RetryAfter()
}

// newPlayer returns a player whose clock stands at start.
func newPlayer(rules Rules, policyName string, start time.Time, onEvent func(engine.Event)) (*player, error) {
	p := &player{now: start}
	p.engine = engine.New(engine.Options{Now: func() time.Time { return p.now }, OnEvent: onEvent, Grace: -1})
	rules.Config = withoutProtect(rules.Config)
	named, _ := rules.Config.SplitInline()
	chosen, err := choosePolicy(rules, policyName)
	if err != nil {
		return nil, err
	}
	generation, err := p.engine.Stage(named)
	if err != nil {
		return nil, err
	}
	if p.policy = generation.Policy(chosen.Name); chosen.ID != "" {
		if p.policy, err = generation.Add(*chosen); err != nil {
			return nil, err
		}
	}
	if rules.Download != nil {
		if err := rules.Download(generation.Lists().All()); err != nil {
			return nil, err
		}
	}
	generation.Commit()
	p.guard = (*core.Guard)(selector.Fixed(p.engine, p.policy))
	return p, nil
}

// withoutProtect leaves out what a log cannot show: the origin's times would have been others.
func withoutProtect(cfg *config.Config) *config.Config {
	cfg = new(*cfg)
	cfg.Policies = slices.Clone(cfg.Policies)
	for i := range cfg.Policies {
		cfg.Policies[i].Protect = nil
	}
	return cfg
}

// choosePolicy returns the policy with the given name or, without one, the
// default or only policy.
func choosePolicy(rules Rules, name string) (*config.Policy, error) {
	policies := rules.Config.Policies
	if len(policies) == 0 {
		return nil, fmt.Errorf("%s has no policy to replay", rules.Name)
	}
	var names []string
	for i, p := range policies {
		if p.Name == name || name == "" && (p.Name == config.DefaultPolicy || len(policies) == 1) {
			return &policies[i], nil
		}
		names = append(names, fmt.Sprintf("%q", p.Name))
	}
	if name == "" {
		return nil, fmt.Errorf("%s has several policies and no default: choose with --policy from %s", rules.Name, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("%s has no policy %q: choose with --policy from %s", rules.Name, name, strings.Join(names, ", "))
}

// play takes a request through its life cycle. A wait only makes its response later.
func (p *player) play(e *accesslog.Entry) Decision {
	// A status counts from the moment of its response, as it does live.
	for p.unanswered.Due(e.Time.UnixNano()) || p.unanswered.Len() >= maxUnanswered {
		at, r := p.unanswered.Take()
		p.now = time.Unix(0, min(at, e.Time.UnixNano()))
		r.ticket.Report(r.Response)
		r.ticket.Finish()
	}
	p.now = e.Time
	if p.played++; p.played%maintainEvery == 0 {
		p.engine.Maintain()
	}

	r := core.Request(p.view.Request(e))
	t := p.guard.Admit(&r)
	d := Decision{t.Decision(), t.Shadow(), t.Client()}
	if t.WantsReport() {
		answered := e.Time.Add(max(e.Latency, 0))
		if d.Verdict == core.Delay {
			answered = answered.Add(d.RetryAfter)
		}
		p.unanswered.Add(answered.UnixNano(), response{core.Response{Status: e.Status, Latency: e.Latency}, t})
	} else {
		t.Finish()
	}
	return d
}
