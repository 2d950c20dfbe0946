package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/language/config"
)

// extract returns the ccguard app of a Caddy config, with the inline policies of
// its routes added. It reads the JSON, because provisioning would open logs and
// make keys.
func extract(text []byte) (*config.Config, error) {
	var whole struct {
		Apps struct {
			HTTP    caddyhttp.App
			Ccguard json.RawMessage
		}
	}
	if err := json.Unmarshal(text, &whole); err != nil {
		return nil, err
	}
	x := extractor{seen: map[string]bool{}}
	if whole.Apps.Ccguard != nil {
		if err := caddy.StrictUnmarshalJSON(whole.Apps.Ccguard, &x.config); err != nil {
			return nil, err
		}
	}
	x.namer = newNamer(x.config.Policies)
	for _, name := range slices.Sorted(maps.Keys(whole.Apps.HTTP.Servers)) {
		server := cmp.Or(whole.Apps.HTTP.Servers[name], new(caddyhttp.Server))
		at := serverLocation(name, server)
		x.walk(server.Routes, server.Errors, at, true)
		for _, name := range slices.Sorted(maps.Keys(server.NamedRoutes)) {
			if route := server.NamedRoutes[name]; route != nil {
				x.walk(caddyhttp.RouteList{*route}, nil, at, false)
			}
		}
	}
	if x.err == nil && whole.Apps.Ccguard == nil && len(x.config.Policies) == 0 {
		x.err = errors.New("this config does not use ccguard; add a directive such as `ccguard 300/1m` to a site")
	}
	return &x.config, x.err
}

type extractor struct {
	config config.Config
	namer  *namer
	seen   map[string]bool // by ID
	err    error           // the first
}

// walk visits routes. Of those at the top of a server, the terminal ones are site blocks.
func (x *extractor) walk(routes caddyhttp.RouteList, onError *caddyhttp.HTTPErrorConfig, at location, top bool) {
	for _, route := range routes {
		s := step{Matchers: route.MatcherSetsRaw, siteBlock: top && route.Terminal, rewritten: at.rewritten}
		for _, raw := range route.HandlersRaw {
			if x.visit(raw, at.through(s)) == "rewrite" {
				at.rewritten = true
			}
		}
	}
	if onError != nil {
		x.walk(onError.Routes, nil, at.through(step{Turn: errorsTurn}), top)
	}
}

// visit returns the name of the handler.
func (x *extractor) visit(raw json.RawMessage, at location) string {
	var module struct{ Handler string }
	x.err = cmp.Or(x.err, json.Unmarshal(raw, &module))
	switch module.Handler {
	case "subroute":
		var sub caddyhttp.Subroute
		x.err = cmp.Or(x.err, json.Unmarshal(raw, &sub))
		x.walk(sub.Routes, sub.Errors, at, false)
	case moduleName:
		var h struct {
			handler
			Handler string
		}
		x.err = cmp.Or(x.err, caddy.StrictUnmarshalJSON(raw, &h), h.check(x.config.Policies))
		if h.Inline != nil {
			x.add(*h.Inline, at.inSite(h.Site))
		}
	}
	return module.Handler
}

// add keeps an inline policy, with a skip for the requests that its directive's
// matchers would have kept from it.
func (x *extractor) add(p config.Policy, at location) {
	if p = x.namer.identify(p, at); x.seen[p.ID] {
		return
	}
	x.seen[p.ID] = true
	if at.rewritten {
		caddy.Log().Warn("this directive follows a rewrite, but here its rules see each path as it was logged", zap.String("policy", p.Name))
	}
	for _, s := range at.steps {
		switch matchers, ok := s.conditions(); {
		case s.siteBlock: // a site's log holds its requests, and often lacks the host
		case ok:
			p.Skip = append(slices.Clip(p.Skip), config.Match{Not: matchers})
		default:
			caddy.Log().Warn("only Caddy can tell which requests reach this directive, so here all do", zap.String("policy", p.Name))
		}
	}
	x.config.Policies = append(x.config.Policies, p)
}

// conditions returns a step's matchers as a rule would have them, if they mean
// the same there and can be judged on a request as it arrived.
func (s step) conditions() ([]config.Match, bool) {
	var sets []matcherSet
	text, _ := json.Marshal(s.Matchers) // it came from JSON
	if s.Turn != "" || caddy.StrictUnmarshalJSON(text, &sets) != nil {
		return nil, false
	}
	matchers := translate(sets)
	return matchers, !slices.ContainsFunc(matchers, func(m config.Match) bool {
		return m.Validate() != nil || s.rewritten && readsTarget(m)
	})
}

// matcherSet is config.Match with Caddy's JSON for the matchers where that differs.
type matcherSet struct {
	config.Match
	PathRegexp   namedRegexp            `json:"path_regexp"`
	HeaderRegexp map[string]namedRegexp `json:"header_regexp"`
	ClientIP     struct {
		Ranges config.Prefixes `json:"ranges"`
	} `json:"client_ip"`
	Not []matcherSet `json:"not"`
}

type namedRegexp struct{ Name, Pattern string }

func translate(sets []matcherSet) (all []config.Match) {
	for _, set := range sets {
		m := set.Match
		m.PathRegexp, m.ClientIP, m.Not = set.PathRegexp.Pattern, set.ClientIP.Ranges, translate(set.Not)
		for name, re := range set.HeaderRegexp {
			if m.HeaderRegexp == nil {
				m.HeaderRegexp = map[string]string{}
			}
			m.HeaderRegexp[name] = re.Pattern
		}
		all = append(all, m)
	}
	return all
}

// readsTarget reports whether m looks at what a rewrite can change.
func readsTarget(m config.Match) bool {
	return m.Path != nil || m.PathRegexp != "" || m.Query != nil || m.Method != nil || slices.ContainsFunc(m.Not, readsTarget)
}
