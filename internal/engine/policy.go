package engine

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/attack"
	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/reload"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/page"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/sample"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// maxRefusalPage bounds what is sent to every refused browser.
const maxRefusalPage = 256 << 10

// Policy is a compiled policy. It is safe for concurrent use.
type Policy struct {
	engine *Engine
	config *config.Policy
	*policyState

	lists      *lists.Library
	proxies    request.Proxies  // nil if none is trusted
	access     *lists.Addresses // nil without lists
	sources    *request.Sources // nil if no country, ASN, JA4 or crawler can be known
	bans       *ban.Scope
	skip       *match.Set      // nil without skip
	inputs     *inputs         // nil if no request ends before the rules
	monitor    *attack.Monitor // nil without under_attack and protect
	protection *protection     // nil without protect
	watchesCPU bool

	rules []*rule
	// counted is the rules that have a counter, and those that count passes.
	counted []*rule
	// Each rule is in unconditional, or in one of conditions.
	unconditional ruleSet
	conditions    []condition
	// attackOnly is the `when under_attack` rules with no algorithm, which outside an attack do nothing.
	attackOnly ruleSet
	// leases means that a rule has `concurrency`.
	leases bool
	// bannable makes the keys, other than addresses, that may be banned.
	bannable    []request.Keyer
	challenge   config.Challenge // with defaults
	refusalPage *page.Template
	screens     atomic.Bool // a listener asks it about connections

	malformedHeaders atomic.Uint64
	toldUnreported   atomic.Bool
	untrusted        untrustedProxy
}

// policyState is what is known under a policy's name, across reloads.
type policyState struct {
	mode    atomic.Uint32
	traffic *traffic.Policy
	samples sample.Collector
	reports leaseReports
	// noRule counts the decisions that name none.
	noRule *traffic.Rule
	// closed counts the connections that a Screen has turned away.
	closed [verdictCount]atomic.Uint64
}

// A condition is a match, with all the rules that have it.
type condition struct {
	written []config.Match
	set     *match.Set
	rules   ruleSet
}

// Name returns the policy's name.
func (p *Policy) Name() string { return p.config.Name }

// Config returns what the policy was compiled from.
func (p *Policy) Config() *config.Policy { return p.config }

// RefusalPage returns the contents of refusal_page, or nil.
func (p *Policy) RefusalPage() *page.Template { return p.refusalPage }

// Challenge returns the challenge's settings, with their defaults.
func (p *Policy) Challenge() *config.Challenge { return &p.challenge }

// id tells the policy's counts from those of others.
func (p *Policy) id() string { return cmp.Or(p.config.ID, p.Name()) }

// compile reads a policy's files, and connects it to the state that outlives generations.
func (e *Engine) compile(g *Generation, cfg *config.Policy) (*Policy, error) {
	p := &Policy{
		engine: e, config: cfg, lists: g.Lists(), proxies: g.Proxies(),
		bans: e.bans.Scope(cfg.Name), challenge: cfg.ChallengeSettings(),
	}
	if err := p.readFiles(); err != nil {
		return nil, reload.Located(cfg, nil, err)
	}
	if err := p.findSources(g); err != nil {
		return nil, err
	}
	p.policyState, _ = reload.Share(g, &e.states, cfg.Name, func() (*policyState, error) {
		s := &policyState{traffic: traffic.New(e.now())}
		s.noRule = s.traffic.Rule("")
		s.mode.Store(e.mode.Load())
		return s, nil
	})
	// Before the counters, which other goroutines may ask for their limits.
	if cfg.UnderAttack != nil || cfg.Protect != nil {
		p.attachMonitor(g)
		p.watchesCPU = cfg.AttackSettings().CPU > 0
	}
	if cfg.Protect != nil {
		if err := p.compileProtection(g); err != nil {
			return nil, reload.Located(cfg, nil, err)
		}
	}
	for i := range cfg.Rules {
		if err := p.addRule(g, cfg.Rules[i]); err != nil {
			return nil, reload.Located(cfg, &cfg.Rules[i], err)
		}
	}
	p.inputs = p.findInputs()
	// A ban stays in force after a reload changes the key that it was earned under.
	if p.mayHaveBannedDigests(e.now()) {
		for _, old := range e.policies(cfg.Name) {
			for _, k := range old.bannable {
				p.lookForBansOn(k)
			}
		}
	}
	return p, nil
}

func (p *Policy) addRule(g *Generation, cfg config.Rule) error {
	r, err := p.compileRule(g, cfg)
	if err != nil {
		return err
	}
	r.stats = p.traffic.Rule(cfg.Name)
	if r.match, err = p.addCondition(cfg.Match, 1<<len(p.rules)); err != nil {
		return err
	}
	if r.whenAttacked && r.counter == nil {
		p.attackOnly |= 1 << len(p.rules)
	}
	p.rules, p.leases = append(p.rules, r), p.leases || r.counter != nil && r.counter.Leasing != nil
	p.lookForBansOn(r.keyer)
	if r.challenges {
		r.perPass, err = p.passRule(g, r.config.Shadow)
	}
	return err
}

// addCondition lets rules with the same match share it, so that a request is tried against it once.
func (p *Policy) addCondition(written []config.Match, rule ruleSet) (*match.Set, error) {
	if len(written) == 0 {
		p.unconditional |= rule
		return nil, nil
	}
	if i := slices.IndexFunc(p.conditions, func(c condition) bool { return reflect.DeepEqual(c.written, written) }); i >= 0 {
		p.conditions[i].rules |= rule
		return p.conditions[i].set, nil
	}
	set, err := match.Compile(written, p.lists)
	p.conditions = append(p.conditions, condition{written, set, rule})
	return set, err
}

func (p *Policy) lookForBansOn(k request.Keyer) {
	if k.Form == request.ByDigest && k.IdentifiesClient() && !slices.ContainsFunc(p.bannable, k.Equal) {
		p.bannable = append(p.bannable, k)
	}
}

func (p *Policy) readFiles() (err error) {
	cfg := p.config
	if len(cfg.Allow)+len(cfg.Deny)+len(cfg.AllowFiles)+len(cfg.DenyFiles) > 0 {
		if p.access, err = p.lists.Addresses(cfg.Allow, cfg.Deny, cfg.AllowFiles, cfg.DenyFiles); err != nil {
			return err
		}
	}
	if len(cfg.Skip) > 0 {
		if p.skip, err = match.CompileExemption(cfg.Skip, p.lists); err != nil {
			return err
		}
	}
	if cfg.RefusalPage != "" {
		if p.refusalPage, err = readPage(cfg.RefusalPage); err != nil {
			return fmt.Errorf("refusal_page: %w", err)
		}
	}
	return nil
}

func readPage(path string) (*page.Template, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxRefusalPage) {
		return nil, fmt.Errorf("%s must be a regular file of at most %s; a flood gets this page too", path, config.Size(maxRefusalPage))
	}
	html, err := os.ReadFile(path)
	if len(html) == 0 {
		return nil, err
	}
	return page.NewTemplate(html), err
}

// An Idle policy that is not under attack is maintained only every maintainIdleEvery, so that idle sites cost no CPU.
const idleAfter, maintainIdleEvery = 4 * time.Second, 10 * time.Second

// Idle reports whether no request has come under the policy's name for some seconds.
func (p *Policy) Idle(now time.Time) bool { return p.traffic.Idle(now.UnixNano()) > idleAfter }

func (p *Policy) maintain(now int64, evenIfIdle bool) {
	rests := !evenIfIdle && p.traffic.Idle(now) > idleAfter
	if p.protection != nil && (!rests || p.protection.busy.Load()) {
		p.maintainProtection()
	}
	if rests && (p.monitor == nil || !p.monitor.On() && !p.watchesCPU) {
		return
	}
	p.traffic.Advance(now)
	if p.monitor != nil {
		p.advanceAttack(now)
	}
	for _, r := range p.counted {
		if on := r.counter.Saturated(now); r.counter.saturated.Swap(on) != on {
			p.engine.emit(Event{Kind: EventSaturated, Policy: p.Name(), Rule: r.config.Name, On: on})
		}
	}
}
