package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"

	"github.com/ccguard/ccguard/internal/engine"
)

const (
	verdictPlaceholder = "http.ccguard.verdict"
	rulePlaceholder    = "http.ccguard.rule"
	shadowPlaceholder  = "http.ccguard.shadow"
)

// verdictValues has each verdict's name ready for a replacer, which saves a refusal an allocation.
var verdictValues = func() (values [engine.Denied + 1]any) {
	for v := range values {
		values[v] = engine.Verdict(v).String()
	}
	return values
}()

// report sets the placeholders for a request that was not simply allowed. Where
// several handlers decide it, the sternest verdict and its rule stand.
func report(r *http.Request, d *engine.Decision) {
	repl := replacer(r)
	if d.Shadow != engine.Allow {
		repl.Set(shadowPlaceholder, verdictValues[d.Shadow])
	}
	if d.Verdict.Refuses() || d.Verdict >= reported(repl) {
		repl.Set(verdictPlaceholder, verdictValues[d.Verdict])
		repl.Set(rulePlaceholder, d.Rule)
	}
}

// reported returns the verdict that any handler has given the request so far.
func reported(repl *caddy.Replacer) engine.Verdict {
	if name, ok := repl.Get(verdictPlaceholder); ok {
		for v, value := range verdictValues {
			if name == value {
				return engine.Verdict(v)
			}
		}
	}
	return engine.Allow
}
