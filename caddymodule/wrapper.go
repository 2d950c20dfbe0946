package caddymodule

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// listenerWrapper closes the connections of denied and banned peers before TLS.
type listenerWrapper struct {
	// The name of the policy of the ccguard app whose lists and bans apply.
	Policy string `json:"policy"`

	shutsOut func(netip.Addr) bool
}

func (*listenerWrapper) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "caddy.listeners." + moduleName, New: func() caddy.Module { return new(listenerWrapper) }}
}

const wrapperUsage = "in listener_wrappers, write `ccguard <policy>` with the name of a policy of the global `ccguard` block"

func (w *listenerWrapper) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); !d.AllArgs(&w.Policy) || d.NextBlock(0) {
		return d.Err(wrapperUsage)
	}
	return nil
}

func (w *listenerWrapper) Provision(ctx caddy.Context) error {
	a, err := loadApp[*app](ctx, moduleName)
	if err != nil {
		return err
	}
	if w.Policy == "" {
		return errors.New(wrapperUsage)
	}
	if err := checkNamed(w.Policy, a.Policies); err != nil {
		return err
	}
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	w.shutsOut = a.revision.Screen(w.Policy, func(peer netip.Addr) bool { return server != nil && trusts(server, peer) })
	return nil
}

// trusts reports whether a peer is among a server's trusted_proxies. Caddy tells that only of a request.
func trusts(s *caddyhttp.Server, peer netip.Addr) bool {
	r := &http.Request{RemoteAddr: netip.AddrPortFrom(peer, 0).String(), URL: new(url.URL), Header: http.Header{}}
	r = caddyhttp.PrepareRequest(r, caddy.NewEmptyReplacer(), nil, s)
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

func (w *listenerWrapper) WrapListener(inner net.Listener) net.Listener {
	return newScreenedListener(inner, w.shutsOut)
}

var (
	_ caddy.Provisioner     = (*listenerWrapper)(nil)
	_ caddy.ListenerWrapper = (*listenerWrapper)(nil)
	_ caddyfile.Unmarshaler = (*listenerWrapper)(nil)
)
