package caddymodule

import (
	"errors"
	"fmt"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// handler decides each request by one policy.
type handler struct {
	// The name of a policy of the ccguard app. All its users share its counts.
	Policy string `json:"policy,omitempty"`
	// A policy that this handler alone uses.
	Inline *config.Policy `json:"inline,omitempty"`
	// With the matchers that lead here, tells Inline from other policies across
	// reloads. Default: the server's first address.
	Site string `json:"site,omitempty"`
	// Return refusals as errors, for the server's error routes to answer.
	ErrorRoutes bool `json:"error_routes,omitempty"`

	guard *core.Guard
	name  string // of its policy
	// origin names the site to a policy that serves several.
	origin string
	// decidedVar is the request variable which says that the policy has decided the request already.
	decidedVar      string
	readsForwarded  bool
	hasPlaceholders bool
	readsJA4        bool
}

func (*handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + moduleName, New: func() caddy.Module { return new(handler) }}
}

func (h *handler) Provision(ctx caddy.Context) error {
	a, err := loadApp[*app](ctx, moduleName)
	if err != nil {
		return err
	}
	if err := h.check(a.Policies); err != nil {
		return err
	}
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		server = new(caddyhttp.Server)
	}
	a.warnIfForgeable(server)
	h.readsForwarded = a.readsForwarded()
	if h.readsJA4 = h.policyIn(a).Reads(request.JA4); h.readsJA4 {
		a.watchHandshakes(server)
	}
	if h.Inline != nil {
		return h.provisionInline(ctx, a, server)
	}
	h.origin = siteName(server)
	h.guard, h.name, h.decidedVar = a.revision.Guard(h.Policy), h.Policy, "ccguard.policy."+h.Policy
	return nil
}

// policyIn returns the policy of a handler that has passed check.
func (h *handler) policyIn(a *app) *config.Policy {
	if h.Inline != nil {
		return h.Inline
	}
	return &a.Policies[slices.IndexFunc(a.Policies, func(p config.Policy) bool { return p.Name == h.Policy })]
}

// check refuses a handler that does not lead to exactly one policy.
func (h *handler) check(named []config.Policy) error {
	if (h.Policy == "") == (h.Inline == nil) {
		return errors.New(`give either "policy", the name of a policy of the ccguard app, or "inline", a policy`)
	}
	if h.Inline != nil {
		return nil
	}
	return checkNamed(h.Policy, named)
}

func checkNamed(policy string, named []config.Policy) error {
	var names []string
	for _, p := range named {
		names = append(names, p.Name)
	}
	if slices.Contains(names, policy) {
		return nil
	}
	if guess, ok := rulefile.Closest(policy, names); ok {
		return fmt.Errorf("there is no policy %.70q; did you mean %q?", policy, guess)
	}
	return fmt.Errorf("there is no policy %.70q; define it in the global `ccguard` block, or give a rate such as 100/1m", policy)
}

func (h *handler) provisionInline(ctx caddy.Context, a *app, server *caddyhttp.Server) error {
	at, err := locate(server, ctx.Modules(), h.Site)
	if err != nil {
		return err
	}
	p := a.namer.identify(*h.Inline, at)
	// Caddy copies a site into each server that listens for it. The copies are one directive.
	if a.inline[p.ID] == nil {
		if a.inline[p.ID], err = a.revision.AddGuard(p); err != nil {
			return err
		}
	}
	h.guard, h.name, h.decidedVar, h.hasPlaceholders = a.inline[p.ID], p.Name, "ccguard.inline."+p.ID, p.Reads(request.Placeholder)
	return nil
}

var (
	_ caddy.Provisioner           = (*handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*handler)(nil)
)
