package caddymodule

import (
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/node/notify"
)

// emitIncident emits ccguard_attack_started or ccguard_attack_ended.
func emitIncident(i incidents.Incident) {
	if a := running.newest(); a != nil {
		a.events.Emit(a.ctx, moduleName+"_"+notify.Event(&i), map[string]any{
			"id": i.ID, "policy": i.Policy, "kind": string(i.Kind), "signal": i.Signal, "admitted": i.Admitted, "refused": i.Refused, "summary": i.Summary(),
		})
	}
}
