package engine

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/attack"
	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/match"
)

// maxRefusalPage bounds what is sent to every refused browser.
const maxRefusalPage = 256 << 10

// Policy is a compiled policy. It is safe for concurrent use.
type Policy struct {
	engine     *Engine
	generation *Generation
	config     *config.Policy
	ledger     *ledger

	access  *lists.Addresses // nil without lists
	bans    *ban.Scope
	skip    *match.Set // nil without skip
	rules   []*rule
	monitor *attack.Monitor // nil without under_attack

	// conditional is the rules that have a match. alone is those that need no trial when no other rule applies.
	conditional, alone ruleSet
	// siteWide is the plain `key global` rule that trials pass through a gate, if any.
	siteWide *rule
	// perClient is a rule for which every request will look up its client's count, if any is.
	perClient *rule
	// refusesLate means that a full queue or a sketch may refuse what a look admitted.
	refusesLate bool
	passMeters  []*rule
	difficulty  int
	// bannable makes the keys, other than addresses, that may be banned.
	bannable    []keyer
	files       []refresher
	refusalPage []byte
}

// Name returns the policy's name.
func (p *Policy) Name() string { return p.config.Name }

// Config returns what the policy was compiled from.
func (p *Policy) Config() *config.Policy { return p.config }

// RefusalPage returns the contents of refusal_page, or nil.
func (p *Policy) RefusalPage() []byte { return p.refusalPage }

// counted returns the rules that have a counter.
func (p *Policy) counted() []*rule {
	return slices.DeleteFunc(slices.Concat(p.rules, p.passMeters), func(r *rule) bool {
		return r.config.Algorithm == ""
	})
}

// compile reads a policy's files and builds all of it that belongs to g alone.
func (g *Generation) compile(cfg *config.Policy) (*Policy, error) {
	p := &Policy{engine: g.engine, generation: g, config: cfg, difficulty: cfg.ChallengeSettings().Difficulty}
	if err := p.readFiles(); err != nil {
		return nil, located(cfg, nil, err)
	}
	for i := range cfg.Rules {
		r, err := p.compileRule(cfg.Rules[i])
		if err != nil {
			return nil, located(cfg, &cfg.Rules[i], err)
		}
		p.rules = append(p.rules, r)
		p.lookForBansOn(r.keyer)
		if r.match != nil {
			p.conditional |= 1 << i
		}
		if r.challenges {
			r.perPass = p.passMeter(r)
		}
	}
	p.findShortWays()
	return p, nil
}

func (p *Policy) lookForBansOn(k keyer) {
	if k.bannable() && !slices.ContainsFunc(p.bannable, k.equal) {
		p.bannable = append(p.bannable, k)
	}
}

// predecessors returns the policies in force that have p's name. The engine's lock is held.
func (e *Engine) predecessors(p *Policy) []*Policy {
	g := e.Current()
	if g == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.policies), func(old *Policy) bool { return old.Name() != p.Name() })
}

func (p *Policy) readFiles() (err error) {
	cfg := p.config
	if len(cfg.Allow)+len(cfg.Deny)+len(cfg.AllowFiles)+len(cfg.DenyFiles) > 0 {
		if p.access, err = lists.NewAddresses(cfg.Allow, cfg.Deny, cfg.AllowFiles, cfg.DenyFiles); err != nil {
			return err
		}
		p.files = append(p.files, p.access)
	}
	if p.skip, err = p.compileMatch(cfg.Skip); err != nil || cfg.RefusalPage == "" {
		return err
	}
	if p.refusalPage, err = readPage(cfg.RefusalPage); err != nil {
		return fmt.Errorf("refusal_page: %w", err)
	}
	return nil
}

// compileMatch returns nil for no conditions.
func (p *Policy) compileMatch(anyOf []config.Match) (*match.Set, error) {
	if len(anyOf) == 0 {
		return nil, nil //nolint:nilnil // A nil set is how callers skip the call.
	}
	set, err := match.Compile(anyOf)
	p.files = append(p.files, set)
	return set, err
}

func readPage(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxRefusalPage) {
		return nil, fmt.Errorf("%s must be a regular file of at most %s; a flood gets this page too", path, config.Size(maxRefusalPage))
	}
	return os.ReadFile(path)
}

// attach connects a policy to the state that outlives generations. The engine's lock is held.
func (g *Generation) attach(p *Policy) error {
	e, id := g.engine, cmp.Or(p.config.ID, p.Name())
	if len(g.policies) >= config.MaxPolicies || g.budget.rules+len(p.rules) > config.MaxRules {
		return located(p.config, nil, errTooManyRules)
	}
	g.budget.rules += len(p.rules)
	p.bans = e.scope(p.Name())
	// A ban stays in force after a reload changes the key that it was earned under.
	if !p.bans.Quiet(e.now()) {
		for _, old := range e.predecessors(p) {
			for _, k := range old.bannable {
				p.lookForBansOn(k)
			}
		}
	}
	p.ledger, _ = share(g, &e.ledgers, p.Name(), func() (*ledger, error) { return newLedger(e.mode, e.now()), nil }, nil)
	for _, r := range p.rules {
		r.account = p.ledger.account(r.config.Name)
	}
	for _, r := range p.counted() {
		err := g.budget.add(&r.config)
		if err == nil {
			counterID := counterID(id, r)
			r.counter, err = share(g, &e.counters, counterID, func() (*Counter, error) { return e.newCounter(counterID, r) }, (*Counter).retire)
		}
		if err != nil {
			return located(p.config, &r.config, err)
		}
	}
	if p.config.UnderAttack != nil {
		g.attachMonitor(p, id)
	}
	return nil
}
