//go:build ignore

// Caddy with its standard modules and ccguard, as xcaddy would write it.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/ccguard/ccguard"
)

func main() { caddycmd.Main() }
