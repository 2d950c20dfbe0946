package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ccguard/ccguard/internal/requests/crawler"
)

// DefaultPolicy names the policy that Envoy gets when a route picks none.
const DefaultPolicy = "default"

// Validate reports the first setting that is out of range or contradicts
// another, as an *Error. It reads neither files nor the environment.
func (c *Config) Validate() error {
	if err := c.validateProxies(); err != nil {
		return err
	}
	if c.Resolver != "" && c.Resolver != crawler.Off {
		if _, err := crawler.ParseResolver(c.Resolver); err != nil {
			return fault("resolver", "%v", err)
		}
	}
	if c.JA4Header != "" && !tokenSyntax.MatchString(c.JA4Header) {
		return fault("ja4_header", "%.60q is not a header name; write one such as X-JA4", c.JA4Header)
	}
	if found := envReference.FindString(c.StateDir); found != "" {
		return fault("state_dir", "state_dir does not expand %.60s; write the path out, or use {$NAME} for an environment variable", found)
	}
	return cmp.Or(
		c.Secret.validate("secret"),
		optional("memory", c.Memory, minMemory, maxMemory),
		c.TrustedProxies.validate("trusted_proxies"),
		c.validatePolicies(),
		c.validateForwardAuth(),
		c.validateExtAuthz(),
		c.Admin.validate(),
		c.Redis.validate(),
		c.validateNotify(),
	)
}

func (c *Config) validatePolicies() error {
	names, ids, rules := map[string]bool{}, map[string]bool{}, 0
	for i := range c.Policies {
		p := &c.Policies[i]
		id := cmp.Or(p.ID, p.Name)
		rules += len(p.Rules)
		err := CheckName(p.Name)
		switch {
		case err != nil:
		case names[p.Name]:
			err = fault("", "%q is defined twice; merge the two or rename one", p.Name)
		case ids[id]:
			err = fault("", "two policies have the id %.70q; change one", id)
		case i >= MaxPolicies || rules > MaxRules:
			err = fault("", "a configuration holds at most %d policies and %d rules; let sites share a policy", MaxPolicies, MaxRules)
		}
		if err != nil {
			return inside(p.Pos, "policy", err)
		}
		names[p.Name], ids[id] = true, true
		if err := p.validate(false); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) validateExtAuthz() error {
	x := c.ExtAuthz
	if x == nil {
		return nil
	}
	err := c.validateDoor(x.Listen, "Envoy's")
	if (x.Cert == "") != (x.Key == "") || x.ClientCA != "" && x.Cert == "" {
		err = fault("tls", "TLS needs both a certificate and a key")
	}
	pos := x.Pos
	if pos == "" && len(c.Policies) > 0 {
		pos = c.Policies[len(c.Policies)-1].Pos // the listener is a default, so the policies are at fault
	}
	return inside(pos, "ext_authz", err)
}

func (c *Config) validateForwardAuth() error {
	f := c.ForwardAuth
	if f == nil {
		return nil
	}
	err := c.validateDoor(f.Listen, "the proxy's")
	if c.ExtAuthz != nil {
		err = cmp.Or(err, distinctListeners(f.Listen, "ext_authz", c.ExtAuthz.Listen))
	}
	return inside(f.Pos, "forward_auth", err)
}

// validateDoor checks a listener that decides whose requests.
func (c *Config) validateDoor(address, whose string) error {
	_, err := listensLocally(address)
	if c.Admin != nil {
		err = cmp.Or(err, distinctListeners(address, "admin", c.Admin.Listen))
	}
	switch {
	case err != nil:
	case len(c.Policies) == 0:
		err = fault("", "there is no policy to decide %s requests; add `policy default { … }`", whose)
	case len(c.Policies) > 1 && !slices.ContainsFunc(c.Policies, func(p Policy) bool { return p.Name == DefaultPolicy }):
		err = fault("", "there are several policies and none for a route that picks none; name one `default`")
	}
	return err
}

func distinctListeners(address, other, otherAddress string) error {
	if address == otherAddress && !strings.HasSuffix(address, ":0") {
		return fault("", "%s listens on %.100q too; give each an address of its own", other, address)
	}
	return nil
}

func (a *Admin) validate() error {
	if a == nil {
		return nil
	}
	if a.Listen == AdminOff {
		if a.Token == "" {
			return nil
		}
		return inside(a.Pos, "admin", fault("token", "a listener that is off takes no token; remove the token or give an address"))
	}
	local, err := listensLocally(a.Listen)
	if err == nil && !local && a.Token == "" {
		err = fault("", "other machines can reach %.100q; add a block with `token {env.NAME}`, or listen on 127.0.0.1", a.Listen)
	}
	return inside(a.Pos, "admin", cmp.Or(err, a.Token.validate("token")))
}

// listensLocally checks a listener's address, and reports whether only this machine can reach it.
func listensLocally(address string) (bool, error) {
	if path, ok := strings.CutPrefix(address, "unix/"); ok && path != "" {
		return true, nil
	}
	if strings.Contains(address, "@") { // not repeated, as it may hold a password
		return false, fault("", "an address to listen on has no user or password; write <host>:<port>, and protect admin with `token`")
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(host, "/{") {
		return false, fault("", "%.100q is not an address to listen on; write <host>:<port>, such as 127.0.0.1:9191, or unix/<path>", address)
	}
	ip, _ := netip.ParseAddr(host) // a name is not loopback, bar one
	return host == "localhost" || ip.IsLoopback(), nil
}

func (r *Redis) validate() error {
	if r == nil {
		return nil
	}
	var err error
	switch {
	case r.URL == "":
		err = fault("", "the URL is missing; write one such as redis://127.0.0.1:6379")
	case strings.ContainsAny(r.Prefix, "{}") || !printable(r.Prefix) || len(r.Prefix) > maxName:
		err = fault("prefix", "prefix must be up to %d printable characters, without the braces that pick a Cluster slot", maxName)
	}
	return inside(r.Pos, "redis", cmp.Or(err,
		r.URL.validate("the URL"),
		choice("sync", r.Sync, SyncAsync, SyncStrict),
		choice("on_error", r.OnError, OnErrorLocal, OnErrorReject),
		optional("timeout", r.Timeout, minTimeout, maxTimeout),
	))
}

// Validate is Config.Validate for a policy on its own. Such a policy belongs to
// one Caddy directive, so any printable text names it and its keys may hold placeholders.
func (p *Policy) Validate() error {
	if !printable(p.Name) || len(p.Name) > maxInlineName {
		return inside(p.Pos, "policy", fault("", "the name must be up to %d printable characters", maxInlineName))
	}
	return p.validate(true)
}

func (p *Policy) validate(placeholders bool) error {
	return inside(p.Pos, strings.TrimSpace("policy "+p.Name), cmp.Or(
		p.Allow.validate("allow"),
		p.Deny.validate("deny"),
		choice("quota_headers", p.QuotaHeaders, QuotaDraft10, QuotaLegacy),
		validateMatches("skip", p.Skip, placeholders),
		validateCORS(p.CORS),
		p.Challenge.validate(),
		p.UnderAttack.validate(),
		p.validateRules(placeholders),
		p.validateProtect(placeholders),
	))
}

func (p *Policy) validateRules(placeholders bool) error {
	for i := range p.Rules {
		r := &p.Rules[i]
		err := CheckName(r.Name)
		switch {
		case err != nil:
		case i >= MaxPolicyRules:
			err = fault("", "a policy holds at most %d rules; split it, or merge rules by repeating `match`", MaxPolicyRules)
		case slices.ContainsFunc(p.Rules[:i], func(earlier Rule) bool { return earlier.Name == r.Name }):
			err = fault("", "%q is defined twice; rename one", r.Name)
		}
		if err != nil {
			return inside(r.Pos, "rule", err)
		}
		if err := r.validate(placeholders); err != nil {
			return inside(r.Pos, "rule "+r.Name, err)
		}
	}
	return nil
}

func (c *Challenge) validate() error {
	if c == nil {
		return nil
	}
	return cmp.Or(
		optional("difficulty", c.Difficulty, 1, maxDifficulty),
		optional("pass_ttl", c.PassTTL, minTerm, maxTerm),
		c.PerPass.validateOptional("per_pass"),
		validateDomain(c.Domain),
	)
}

func (u *UnderAttack) validate() error {
	if u == nil {
		return nil
	}
	return cmp.Or(
		u.Requests.validateOptional("requests"),
		u.Clients.validateOptional("clients"),
		optional("latency", u.Latency, minLatency, maxLatency),
		between("errors", "the percentage of errors", u.Errors, 0, 100),
		between("cpu", "the percentage of cpu", u.CPU, 0, 100),
		optional("calm", u.Calm, minCalm, maxCalm),
	)
}

func (p Prefixes) validate(setting string) error {
	if i := slices.IndexFunc(p, func(network netip.Prefix) bool { return !network.IsValid() }); i >= 0 {
		return fault(setting, "entry %d of %s is not a network", i+1, setting)
	}
	return nil
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}
