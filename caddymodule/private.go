package caddymodule

import (
	"reflect"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Caddy has no accessor for the two facts below, so they are read from its
// unexported fields. Tests fail if a new Caddy moves one; at run time it is then unknown.

// trustsProxies reports whether a provisioned server has trusted_proxies.
func trustsProxies(s *caddyhttp.Server) bool {
	source := reflect.ValueOf(s).Elem().FieldByName("trustedProxies")
	return source.IsValid() && !source.IsZero()
}

// siteBlock returns the first address of the block that holds a directive, or
// the name of its named route, and a value that no other block has.
func siteBlock(h httpcaddyfile.Helper) (address string, identity uintptr) {
	block := reflect.ValueOf(h).FieldByName("parentBlock")
	if block.Kind() != reflect.Struct {
		return "", 0
	}
	keys := block.FieldByName("Keys")
	if keys.Kind() != reflect.Slice || keys.Len() == 0 {
		return "", 0
	}
	return keys.Index(0).FieldByName("Text").String(), keys.Pointer()
}
