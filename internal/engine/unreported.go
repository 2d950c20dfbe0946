package engine

import "github.com/ccguard/ccguard/internal/language/config"

// NoteUnreported tells, once for each load, of what the policy cannot do for the
// requests of a proxy that reports no responses.
func (p *Policy) NoteUnreported() {
	if p.toldUnreported.Load() || p.toldUnreported.Swap(true) {
		return
	}
	tell := func(rule string) { p.engine.emit(Event{Kind: EventUnreported, Policy: p.Name(), Rule: rule}) }
	if p.protection != nil {
		tell(config.ProtectRule)
	}
	if p.config.UnderAttack != nil && p.monitor.WantsResponses() {
		tell("under_attack")
	}
	for _, r := range p.rules {
		if len(r.config.CountStatus) > 0 || r.config.Algorithm == config.Concurrency {
			tell(r.config.Name)
		}
	}
}
