package caddymodule

import (
	"net/http"

	"github.com/ccguard/ccguard/core"
)

// outcomeVar is the request variable with the *outcome of a request that was not simply allowed.
const outcomeVar = "ccguard.outcome"

// outcome is what the handlers on a request's way have made of it. It answers
// for the placeholders only when asked, which costs a refusal less than setting them.
type outcome struct {
	rule            string
	verdict, shadow core.Verdict
}

// record keeps a decision for the placeholders. Where several handlers decide, the
// sternest verdict and its rule stand.
func record(r *http.Request, vars map[string]any, d core.Decision, shadow core.Verdict) {
	if d.Verdict == core.Allow && shadow == core.Allow {
		return
	}
	o, ok := vars[outcomeVar].(*outcome)
	if !ok {
		o = new(outcome)
		vars[outcomeVar] = o
		replacer(r).Map(o.placeholder)
	}
	o.shadow = max(o.shadow, shadow)
	if d.Verdict >= o.verdict {
		o.verdict, o.rule = d.Verdict, d.Rule
	}
}

func (o *outcome) placeholder(name string) (any, bool) {
	switch {
	case name == "http.ccguard.verdict":
		return o.verdict.String(), true
	case name == "http.ccguard.rule":
		return o.rule, true
	case name == "http.ccguard.shadow" && o.shadow != core.Allow:
		return o.shadow.String(), true
	}
	return nil, false
}
