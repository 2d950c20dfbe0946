// Package caddymodule puts ccguard into Caddy: the handler http.handlers.ccguard,
// the app ccguard, the listener wrapper ccguard, the Caddyfile's directive and global
// block, admin routes under /ccguard/, and `caddy ccguard`. Import it for its side
// effects. Its interface is the Caddyfile and the JSON, which docs/caddy.md describes.
package caddymodule

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
)

// moduleName names the app, the handler, the directive, the global option and the command.
const moduleName = "ccguard"

func init() {
	caddy.RegisterModule(new(app))
	caddy.RegisterModule(new(handler))
	caddy.RegisterModule(new(hop))
	caddy.RegisterModule(adminAPI{})
	caddy.RegisterModule(handshakeWatcher{})
	caddy.RegisterModule(new(listenerWrapper))
	httpcaddyfile.RegisterGlobalOption(moduleName, parseGlobalOption)
	httpcaddyfile.RegisterHandlerDirective(moduleName, parseDirective)
	httpcaddyfile.RegisterHandlerDirective(hopName, parseHop)
	// Any later, and redirects would go uncounted and rules would see rewritten paths.
	httpcaddyfile.RegisterDirectiveOrder(moduleName, httpcaddyfile.Before, "redir")
	caddycmd.RegisterCommand(command())
}
