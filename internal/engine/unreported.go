package engine

import "github.com/ccguard/ccguard/internal/language/config"

// NoteUnreported tells, once for each load, of what the policy cannot do for the
// requests of a proxy that reports no responses.
func (p *Policy) NoteUnreported() {
	if p.toldUnreported.Load() || p.toldUnreported.Swap(true) {
		return
	}
	for _, rule := range p.Unreported() {
		p.engine.emit(Event{Kind: EventUnreported, Policy: p.Name(), Rule: rule})
	}
}

// Unreported names the parts of the policy that need responses, if it has met such a proxy.
func (p *Policy) Unreported() (rules []string) {
	if !p.toldUnreported.Load() {
		return nil
	}
	if p.protection != nil {
		rules = append(rules, config.ProtectRule)
	}
	if p.config.UnderAttack != nil && p.monitor.WantsResponses() {
		rules = append(rules, "under_attack")
	}
	for _, r := range p.rules {
		if len(r.config.CountStatus) > 0 || r.config.Algorithm == config.Concurrency {
			rules = append(rules, r.config.Name)
		}
	}
	return rules
}
