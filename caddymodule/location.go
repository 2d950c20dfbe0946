package caddymodule

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// location is where a handler stands, in terms that other sites and directives do
// not change: no index, line number or generated name.
type location struct {
	// server separates the copies that Caddy makes of a site. It is no part of the identity.
	server string
	site   string
	steps  []step
	// rewritten means that an earlier handler may have changed the request. Only extract knows it.
	rewritten bool
}

// step is one part of the way to a handler: a route's matcher sets, of which one
// must fit, or else a Turn, which names an enclosing handler or the error routes.
type step struct {
	Matchers []caddy.ModuleMap `json:",omitempty"`
	Turn     string            `json:",omitempty"`
	// siteBlock marks a server's terminal route, which is what a site block becomes.
	siteBlock bool
	// rewritten means that the matchers may see a request that an earlier handler changed.
	rewritten bool
}

// errorsTurn marks the way into error routes.
const errorsTurn = "errors"

// through returns the location behind s. A route without matchers is no step, since
// the Caddyfile adapter wraps and unwraps such routes as sites come and go.
func (p location) through(s step) location {
	if len(s.Matchers) > 0 || s.Turn != "" {
		p.steps = append(slices.Clip(p.steps), s)
	}
	return p
}

// inSite applies a handler's "site", if it has one. That stands for the server's
// address and the site block's matchers, in which the copies of a site differ.
func (p location) inSite(site string) location {
	if site != "" {
		p.site = site
		p.steps = slices.DeleteFunc(slices.Clone(p.steps), func(s step) bool { return s.siteBlock })
	}
	return p
}

// serverLocation returns the location at the top of a server.
func serverLocation(name string, s *caddyhttp.Server) location {
	if len(s.Listen) == 0 {
		return location{server: name, site: name}
	}
	return location{server: name, site: s.Listen[0]}
}

// locate finds the location of the handler that is being provisioned, inside the given modules.
func locate(server *caddyhttp.Server, ancestors []caddy.Module, site string) (location, error) {
	route, at := inProgress(server.Routes, server.Errors, serverLocation(server.Name(), server))
	if route != nil {
		at = at.through(step{Matchers: unload(route.MatcherSets), siteBlock: route.Terminal})
	} else if site == "" {
		return at, errors.New(`an inline policy in a named route needs "site", any text that no other route uses, by which its counts are found again after a reload`)
	}
	for _, module := range ancestors[:len(ancestors)-1] {
		if sub, ok := module.(*caddyhttp.Subroute); ok {
			if route, at = inProgress(sub.Routes, sub.Errors, at); route != nil {
				at = at.through(step{Matchers: unload(route.MatcherSets)})
			}
		} else if _, ok := module.(caddyhttp.MiddlewareHandler); ok {
			at = at.through(step{Turn: caddy.GetModuleName(module)})
		}
	}
	return at.inSite(site), nil
}

// inProgress returns the route whose handlers are being loaded. Caddy loads
// routes in order, and clears the raw handlers of each when it is done.
func inProgress(routes caddyhttp.RouteList, onError *caddyhttp.HTTPErrorConfig, at location) (*caddyhttp.Route, location) {
	if i := slices.IndexFunc(routes, func(r caddyhttp.Route) bool { return len(r.HandlersRaw) > 0 }); i >= 0 {
		return &routes[i], at
	}
	if onError != nil {
		if route, _ := inProgress(onError.Routes, nil, at); route != nil {
			return route, at.through(step{Turn: errorsTurn})
		}
	}
	return nil, at
}

// unload returns matchers to the JSON form that Caddy dropped on loading them.
func unload(sets caddyhttp.MatcherSets) []caddy.ModuleMap {
	var raw []caddy.ModuleMap
	for _, set := range sets {
		modules := caddy.ModuleMap{}
		for _, matcher := range set {
			name := caddy.GetModuleName(matcher)
			if not, ok := matcher.(*caddyhttp.MatchNot); ok {
				matcher = unload(not.MatcherSets)
			}
			modules[name], _ = json.Marshal(matcher) // a matcher with no JSON form is known by its name alone
		}
		raw = append(raw, modules)
	}
	return raw
}

// siteName names the site block whose handlers are being provisioned: by its first host and port, or else by its server's address.
func siteName(server *caddyhttp.Server) string {
	route, at := inProgress(server.Routes, server.Errors, serverLocation(server.Name(), server))
	if route != nil {
		for _, matcher := range slices.Concat(route.MatcherSets...) {
			if hosts, ok := matcher.(*caddyhttp.MatchHost); ok && len(*hosts) > 0 {
				return slices.Min(*hosts) + at.site[max(strings.LastIndexByte(at.site, ':'), 0):]
			}
		}
	}
	return at.site
}
