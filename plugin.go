// Package ccguard adds ccguard to a Caddy that xcaddy builds. The engine, as a
// Go library, is package core.
package ccguard

import _ "github.com/ccguard/ccguard/caddymodule" // registers the handler, the app and the commands
