package caddymodule

import (
	"net/http"

	"github.com/ccguard/ccguard/internal/engine"
)

// outcomeVar is the request variable with the *outcome of a request that was not simply allowed.
const outcomeVar = "ccguard.outcome"

// outcome is what the handlers on a request's way have made of it. It answers
// for the placeholders only when asked, which costs a refusal less than setting them.
type outcome struct {
	rule            string
	verdict, shadow engine.Verdict
}

// report records a decision. Where several handlers decide, the sternest verdict and its rule stand.
func report(r *http.Request, vars map[string]any, d *engine.Decision) {
	o, ok := vars[outcomeVar].(*outcome)
	if !ok {
		o = new(outcome)
		vars[outcomeVar] = o
		replacer(r).Map(o.placeholder)
	}
	o.shadow = max(o.shadow, d.Shadow)
	if d.Verdict >= o.verdict {
		o.verdict, o.rule = d.Verdict, d.Rule
	}
}

// reported returns the sternest verdict that a request has had so far.
func reported(vars map[string]any) engine.Verdict {
	if o, ok := vars[outcomeVar].(*outcome); ok {
		return o.verdict
	}
	return engine.Allow
}

func (o *outcome) placeholder(name string) (any, bool) {
	switch {
	case name == "http.ccguard.verdict":
		return o.verdict.String(), true
	case name == "http.ccguard.rule":
		return o.rule, true
	case name == "http.ccguard.shadow" && o.shadow != engine.Allow:
		return o.shadow.String(), true
	}
	return nil, false
}
