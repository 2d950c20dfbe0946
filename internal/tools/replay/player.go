package replay

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/sandbox"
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

// player runs one policy in a sandbox, whose clock is the log's.
type player struct {
	*sandbox.Sandbox
	view accesslog.View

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
func (d Decision) RetrySeconds() int { return sandbox.RetrySeconds(d.Decision) }

// newPlayer returns a player whose clock stands at start.
func newPlayer(rules Rules, policyName string, start time.Time, o sandbox.Options) (*player, error) {
	p := &player{now: start}
	o.Now = func() time.Time { return p.now }
	rules.Config = withoutProtect(rules.Config)
	chosen, err := choosePolicy(rules, policyName)
	if err != nil {
		return nil, err
	}
	if p.Sandbox, err = sandbox.New(rules.Config, chosen, o); err != nil {
		return nil, err
	}
	if rules.Download != nil {
		if err := rules.Download(p.Lists()); err != nil {
			return nil, err
		}
	}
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
		p.Maintain()
	}

	r := core.Request(p.view.Request(e))
	t := p.Guard.Admit(&r)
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
