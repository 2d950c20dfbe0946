package node

import (
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/lint"
)

// warnOf logs what `check` would say of a generation that is about to be put in
// force, and each policy that it takes `protect` from.
func (n *Node) warnOf(next *engine.Generation) {
	whole := *next.Config()
	whole.Policies = nil
	protected := map[string]bool{} // by name, which directives in one place share
	for _, p := range next.Policies() {
		whole.Policies = append(whole.Policies, *p.Config())
		protected[p.Name()] = protected[p.Name()] || p.Config().Protect != nil
	}
	for _, warning := range lint.Warnings(&whole, next.Lists().All()) {
		n.events.log.Warn("check the configuration", zap.String("warning", warning))
	}
	if old := n.engine.Current(); old != nil {
		for _, p := range old.Policies() {
			if still, kept := protected[p.Name()]; kept && !still && p.Config().Protect != nil {
				n.events.log.Warn("this reload turns protect off; add the line `protect` to keep it", zap.String("policy", p.Name()))
			}
		}
	}
}
