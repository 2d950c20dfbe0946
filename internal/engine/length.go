package engine

import (
	"github.com/ccguard/ccguard/internal/requests/match"
)

// These stand as the Rule of a request that is Denied because matchers would
// have to read too much of it. No rule can have such a name.
const (
	LongTarget = "(long-target)"
	LongHeader = "(long-header)"
)

// inputs are what a policy's matchers read.
type inputs struct{ skip, rules match.Inputs }

// findInputs returns nil if the policy has no skip, and reads nothing that could
// be too long. A shadow's matchers are left out, since it must refuse nothing.
func (p *Policy) findInputs() *inputs {
	in := new(inputs)
	in.skip.Add(p.skip)
	for _, r := range p.rules {
		if !r.config.Shadow {
			in.rules.Add(r.match)
			for _, c := range r.costs {
				in.rules.Add(c.match)
			}
		}
	}
	if x := p.protection; x != nil && !x.settings.Shadow {
		for _, set := range x.reserves {
			in.rules.Add(set)
		}
	}
	if p.skip == nil && in.rules.Empty() {
		return nil
	}
	return in
}

// endsBeforeRules reports whether the request is skipped, or is refused for its
// length. Matching on a part of a value instead would be a way round a rule.
func (p *Policy) endsBeforeRules(q *query, d *Decision) bool {
	if p.skip != nil && (refuseLong(&p.inputs.skip, q, d) || p.skip.Matches(q.request, *q.addr)) {
		return true
	}
	return refuseLong(&p.inputs.rules, q, d)
}

func refuseLong(in *match.Inputs, q *query, d *Decision) bool {
	switch {
	case in.LongTarget(q.request):
		d.Verdict, d.Rule = Denied, LongTarget
	case in.LongHeader(q.request):
		d.Verdict, d.Rule = Denied, LongHeader
	default:
		return false
	}
	return true
}
