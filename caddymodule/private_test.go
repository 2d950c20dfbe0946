package caddymodule

import (
	"reflect"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAPrivateFieldThatCaddyLacksIsLogged(t *testing.T) {
	sink, logs := observer.New(zap.WarnLevel)
	log := zap.New(sink)
	trustsProxies(new(caddyhttp.Server), log)
	siteBlock(httpcaddyfile.Helper{}, log)
	if logs.Len() != 0 {
		t.Fatalf("this Caddy lacks a field: %v", logs.All())
	}

	type laterServer struct{ retyped string }
	for _, name := range []string{"removed", "retyped"} {
		field := privateField(reflect.ValueOf(laterServer{retyped: "x"}), name, reflect.Interface, log, "no warning")
		if lines := logs.TakeAll(); field.IsValid() || len(lines) != 1 || lines[0].ContextMap()["field"] != "caddymodule.laterServer."+name {
			t.Errorf("%s: got %v, and logged %v", name, field, lines)
		}
	}
}
