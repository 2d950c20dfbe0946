package engine

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Lists reports whether the policy's allow or deny lists hold any address of a network.
func (p *Policy) Lists(network netip.Prefix, l lists.Listing) bool {
	return p.access.Overlaps(network, l)
}

// TrustsProxyIn reports whether a network holds a trusted proxy.
func (p *Policy) TrustsProxyIn(network netip.Prefix) bool {
	return slices.ContainsFunc(p.proxies, func(g request.ProxyGroup) bool { return g.Addresses.Overlaps(network, lists.Allowed) })
}

// Excludes reports whether a rule matches no request whose key has these values, as a person wrote them.
func (p *Policy) Excludes(name string, values []string) bool {
	i := slices.IndexFunc(p.rules, func(r *rule) bool { return r.config.Name == name })
	if i < 0 {
		return false
	}
	known := map[request.Part]string{}
	for _, text := range p.rules[i].config.Key {
		if part, err := request.ParsePart(text); err == nil && part.Kind != request.Global && len(values) > 0 {
			known[part], values = part.Normalise(strings.TrimSpace(values[0])), values[1:]
		}
	}
	return p.rules[i].match.Excludes(known)
}
