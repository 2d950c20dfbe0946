package config

import (
	"cmp"
	"slices"
	"strings"
)

// maxProxyHeaders bounds the headers that trusted proxies use, so that a set of them is one word.
const maxProxyHeaders = 16

// ProxyGroup is the trusted proxies that name the client in one header.
type ProxyGroup struct {
	Networks Prefixes `json:"networks,omitempty"`
	// Files and URLs that list more of them.
	Files  []string `json:"files,omitempty"`
	Header string   `json:"header"`
	Pos    Pos      `json:"-"`
}

// Empty reports whether g names no proxy.
func (g *ProxyGroup) Empty() bool { return len(g.Networks)+len(g.Files) == 0 }

// Proxies returns one group for each header, or none if no proxy is trusted. The
// first is that of client_ip_header, which may be empty, and also holds for unix sockets.
func (c *Config) Proxies() []ProxyGroup {
	all := []ProxyGroup{{Networks: c.TrustedProxies, Files: c.TrustedProxiesFiles, Header: cmp.Or(c.ClientIPHeader, "X-Forwarded-For")}}
	if all[0].Empty() && len(c.TrustedProxyGroups) == 0 {
		return nil
	}
	for _, g := range c.TrustedProxyGroups {
		if i := slices.IndexFunc(all, func(other ProxyGroup) bool { return strings.EqualFold(other.Header, g.Header) }); i >= 0 {
			all[i].Networks, all[i].Files = slices.Concat(all[i].Networks, g.Networks), slices.Concat(all[i].Files, g.Files)
		} else {
			all = append(all, g)
		}
	}
	return all
}

func (c *Config) validateProxies() error {
	for _, g := range c.TrustedProxyGroups {
		err := cmp.Or(addressHeader("header", g.Header), g.Networks.validate("networks"))
		if g.Empty() {
			err = fault("", "a group needs networks or files")
		}
		if err != nil {
			return inside(g.Pos, "trusted_proxies", err)
		}
	}
	switch groups := c.Proxies(); {
	case len(groups) > maxProxyHeaders:
		return inside(groups[maxProxyHeaders].Pos, "trusted_proxies", fault("", "proxies may use at most %d different headers", maxProxyHeaders))
	case c.ClientIPHeader == "":
	case len(groups) == 0:
		return cmp.Or(addressHeader("client_ip_header", c.ClientIPHeader),
			fault("client_ip_header", "client_ip_header is read only from trusted proxies, and there are none; add `trusted_proxies <cidr>…` beside it, or remove it"))
	default:
		return addressHeader("client_ip_header", c.ClientIPHeader)
	}
	return nil
}

func addressHeader(setting, name string) error {
	switch {
	case !tokenSyntax.MatchString(name):
		return fault(setting, "%.60q is not a header name; write one such as X-Forwarded-For", name)
	case strings.EqualFold(name, "Forwarded"):
		return fault(setting, "the syntax of Forwarded is not read; name a header of plain addresses, such as X-Forwarded-For")
	}
	return nil
}
