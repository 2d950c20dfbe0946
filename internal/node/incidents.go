package node

import (
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/node/notify"
)

func resolveNotify(cfg *config.Config) (targets []notify.Target, err error) {
	for _, line := range cfg.Notify {
		url, err := line.Reveal()
		if err != nil {
			return nil, err
		}
		targets = append(targets, notify.Target{URL: url, Format: line.Format})
	}
	return targets, nil
}

func (n *Node) announceIncident(i incidents.Incident) {
	if n.notifier.Tell(i); n.options.OnIncident != nil {
		n.options.OnIncident(i)
	}
}

func (n *Node) claimAttack(node, policy string, attacked bool) (cluster.Claim, error) {
	if c := n.cluster.Load(); c != nil {
		return c.ClaimAttack(node, policy, attacked)
	}
	return cluster.Granted, nil
}
