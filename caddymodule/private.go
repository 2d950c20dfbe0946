package caddymodule

import (
	"reflect"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

// Caddy has no accessor for the two facts below, so they are read from its
// unexported fields. A Caddy that lacks one still works, and the log says what is lost.

// trustsProxies reports whether a provisioned server has trusted_proxies.
func trustsProxies(s *caddyhttp.Server, log *zap.Logger) bool {
	source := privateField(reflect.ValueOf(s).Elem(), "trustedProxies", reflect.Interface, log,
		"ccguard cannot warn of a forgeable client_ip; if you use trusted_proxies, set trusted_proxies_strict")
	return source.IsValid() && !source.IsZero()
}

// siteBlock returns the first address of the block that holds a directive, or
// the name of its named route, and a value that no other block has.
func siteBlock(h httpcaddyfile.Helper, log *zap.Logger) (address string, identity uintptr) {
	block := privateField(reflect.ValueOf(h), "parentBlock", reflect.Struct, log,
		"inline policies are named after their server's address, and need \"site\" in a named route; use named policies")
	if !block.IsValid() {
		return "", 0
	}
	keys := block.FieldByName("Keys") // of caddyfile.ServerBlock, which is public
	if keys.Kind() != reflect.Slice || keys.Len() == 0 {
		return "", 0
	}
	return keys.Index(0).FieldByName("Text").String(), keys.Pointer()
}

// privateField returns a struct's field. If it has none of that name and kind, it
// logs the consequence and returns the zero Value.
func privateField(of reflect.Value, name string, kind reflect.Kind, log *zap.Logger, consequence string) reflect.Value {
	field := of.FieldByName(name)
	if field.Kind() != kind {
		log.Warn("this version of Caddy lacks a field that ccguard reads",
			zap.String("field", of.Type().String()+"."+name), zap.String("consequence", consequence))
		return reflect.Value{}
	}
	return field
}
