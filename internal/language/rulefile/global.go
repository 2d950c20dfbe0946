package rulefile

import (
	"errors"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
)

func parseConfig(lines []line) (*config.Config, error) {
	p, c := newParser(), new(config.Config)
	err := p.each(globalScope, lines, func(l line) (err error) {
		switch l.word {
		case "memory":
			c.Memory, err = config.ParseSize(l.args[0])
		case "ext_authz":
			c.ExtAuthz, err = p.enter(l).extAuthz(l)
		case "forward_auth":
			c.ForwardAuth = &config.ForwardAuth{Listen: l.address(), Pos: l.pos}
		case "admin":
			c.Admin, err = p.enter(l).admin(l)
		case "trusted_proxies", "trusted_proxies_file":
			err = p.enter(l).proxies(c, l)
		case "resolver":
			c.Resolver = l.args[0]
		case "client_ip_header":
			c.ClientIPHeader = l.args[0]
		case "geo_db":
			for i := range l.args {
				c.GeoDB = append(c.GeoDB, l.path(i))
			}
		case "ja4_header":
			c.JA4Header = l.args[0]
		case "redis":
			c.Redis, err = p.enter(l).redis(l)
		case "notify":
			err = p.enter(l).notify(c, l)
		case "state_dir":
			c.StateDir = l.path(0)
			if strings.HasPrefix(l.args[0], "~") { // other paths must exist, but this one would be made
				err = errors.New("state_dir does not expand ~; write the path out, or use {$HOME}")
			}
		case "secret":
			c.Secret, c.SecretPos = config.Secret(l.args[0]), l.pos
		case "policy":
			policy := config.Policy{Name: l.args[0], Pos: l.pos}
			err = p.enter(l).policy(&policy, l.block)
			c.Policies = append(c.Policies, policy)
		}
		return err
	})
	if err == nil {
		err = p.locate(c.Validate())
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// address returns the listener that the line names. A socket's path is relative like any other.
func (l line) address() string {
	if path, ok := strings.CutPrefix(l.args[0], "unix/"); ok && path != "" {
		return "unix/" + l.resolve(path)
	}
	return l.args[0]
}

func (p parser) proxies(c *config.Config, head line) (err error) {
	g := config.ProxyGroup{Pos: head.pos}
	if head.word == "trusted_proxies_file" {
		g.Files = []string{head.list(0)}
	} else if g.Networks, err = config.ParsePrefixes(head.args...); err != nil {
		return err
	}
	err = p.each(proxiesScope, head.block, func(l line) error {
		g.Header = l.args[0]
		return nil
	})
	if g.Header == "" {
		c.TrustedProxies, c.TrustedProxiesFiles = append(c.TrustedProxies, g.Networks...), append(c.TrustedProxiesFiles, g.Files...)
	} else {
		c.TrustedProxyGroups = append(c.TrustedProxyGroups, g)
	}
	return err
}

func (p parser) extAuthz(head line) (*config.ExtAuthz, error) {
	x := &config.ExtAuthz{Listen: head.address(), Pos: head.pos}
	return x, p.each(extAuthzScope, head.block, func(l line) error {
		x.Cert, x.Key = l.path(0), l.path(1)
		if len(l.args) > 2 {
			x.ClientCA = l.path(2)
		}
		return nil
	})
}

func (p parser) admin(head line) (*config.Admin, error) {
	a := &config.Admin{Listen: head.address(), Pos: head.pos}
	return a, p.each(adminScope, head.block, func(l line) error {
		a.Token = config.Secret(l.args[0])
		return nil
	})
}

func (p parser) notify(c *config.Config, head line) error {
	c.Notify = append(c.Notify, config.Notify{URL: config.Secret(head.args[0]), Pos: head.pos})
	return p.each(notifyScope, head.block, func(l line) error {
		c.Notify[len(c.Notify)-1].Format = l.args[0]
		return nil
	})
}

func (p parser) redis(head line) (*config.Redis, error) {
	r := &config.Redis{URL: config.Secret(head.args[0]), Pos: head.pos}
	return r, p.each(redisScope, head.block, func(l line) (err error) {
		switch l.word {
		case "sync":
			r.Sync = l.args[0]
		case "timeout":
			r.Timeout, err = config.ParseDuration(l.args[0])
		case "on_error":
			r.OnError = l.args[0]
		case "prefix":
			r.Prefix = l.args[0]
		}
		return err
	})
}
