package caddymodule

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node"
)

// banEvent is the name of the Caddy event for each ban that this node issues.
const banEvent = "ccguard_banned"

// app is one config's use of the process's node. Provision changes nothing
// there, so `caddy validate` and a reload that fails leave no trace.
type app struct {
	config.Config

	ctx      caddy.Context
	log      *zap.Logger
	events   *caddyevents.App
	revision *node.Revision

	// Handlers fill these as they are provisioned.
	namer   *namer
	inline  map[string]*core.Guard // by ID
	servers map[*caddyhttp.Server]bool
	// fingerprinted has the servers whose handshakes are watched.
	fingerprinted []*caddyhttp.Server
}

func (*app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: moduleName, New: func() caddy.Module { return new(app) }}
}

func (a *app) Provision(ctx caddy.Context) (err error) {
	a.ctx, a.log = ctx, ctx.Logger()
	a.namer, a.inline, a.servers = newNamer(a.Policies), map[string]*core.Guard{}, map[*caddyhttp.Server]bool{}
	if a.revision, err = processNode().Stage(&a.Config); err != nil {
		return err
	}
	// Each config has a registry of its own.
	if err := ctx.GetMetricsRegistry().Register(processNode().Collector()); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}
	if a.events, err = loadApp[*caddyevents.App](ctx, "events"); err != nil {
		return err
	}
	return a.events.On("stopping", drainAtExit{})
}

func loadApp[T caddy.App](ctx caddy.Context, name string) (T, error) {
	loaded, err := ctx.App(name)
	typed, _ := loaded.(T)
	return typed, err
}

func (a *app) Start() error {
	running.add(a) // first, so that what starting logs goes to this config's log
	if err := a.revision.Start(); err != nil {
		running.remove(a)
		return err
	}
	return nil
}

// Stop leaves the work to Cleanup, which comes after the HTTP servers have
// stopped, and also when Start never came.
func (*app) Stop() error { return nil }

// exitTimeout is how long Envoy's calls in progress may delay an exit.
const exitTimeout = 5 * time.Second

func (a *app) Cleanup() error {
	defer running.remove(a)
	if caddy.Exiting() {
		ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
		defer cancel()
		processNode().Close(ctx)
	}
	if a.revision != nil {
		a.revision.Release()
	}
	return nil
}

// drainAtExit lets held requests go before the HTTP servers start to wait for them.
type drainAtExit struct{}

func (drainAtExit) Handle(context.Context, caddy.Event) error {
	if caddy.Exiting() {
		processNode().Drain()
	}
	return nil
}

func (a *app) emitBan(b ban.Ban) {
	data := map[string]any{"key": b.Key.String(), "client": "", "policy": b.Policy, "rule": b.Rule, "until": b.Until.UTC().Format(time.RFC3339)}
	if b.Client.IsValid() {
		data["client"] = b.Client.String()
	}
	a.events.Emit(a.ctx, banEvent, data)
}

// readsForwarded reports whether the engine finds the client itself, in place of Caddy.
func (a *app) readsForwarded() bool { return a.Proxies() != nil }

// warnIfForgeable warns once for each server on which a client can choose its own client_ip.
func (a *app) warnIfForgeable(s *caddyhttp.Server) {
	if a.servers[s] || a.readsForwarded() {
		return
	}
	a.servers[s] = true
	appended := slices.ContainsFunc(s.ClientIPHeaders, func(name string) bool { return strings.EqualFold(name, "X-Forwarded-For") })
	if appended && s.TrustedProxiesStrict == 0 && (s.TrustedProxiesUnix || trustsProxies(s, a.log)) {
		a.log.Warn("client_ip is forgeable: Caddy takes the left-most address of X-Forwarded-For, which the client writes; "+
			"add trusted_proxies_strict to the `servers` options, or trusted_proxies to the global `ccguard` block",
			zap.Strings("listen", s.Listen))
	}
}

// adminAPI serves /ccguard/ on Caddy's admin endpoint, which checks Host and Origin.
type adminAPI struct{}

func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api." + moduleName, New: func() caddy.Module { return new(adminAPI) }}
}

// Routes looks for the app on each request, since Caddy sets up its admin endpoint first.
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: "/ccguard/", Handler: caddy.AdminHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if running.newest() == nil {
			return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: fmt.Errorf("the running config does not use %s", moduleName)}
		}
		processNode().API().ServeHTTP(w, r)
		return nil
	})}}
}

var (
	_ caddy.App          = (*app)(nil)
	_ caddy.Provisioner  = (*app)(nil)
	_ caddy.CleanerUpper = (*app)(nil)
	_ caddy.AdminRouter  = adminAPI{}
)
