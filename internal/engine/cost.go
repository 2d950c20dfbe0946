package engine

import (
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/match"
)

// A cost is a compiled config.Cost.
type cost struct {
	units int
	match *match.Set // nil fits all
}

func (p *Policy) compileCosts(written []config.Cost) (costs []cost, err error) {
	for _, w := range written {
		c := cost{units: w.Units}
		if len(w.Match) > 0 {
			if c.match, err = match.Compile(w.Match, p.lists); err != nil {
				return nil, err
			}
		}
		costs = append(costs, c)
	}
	return costs, nil
}

// costOf returns how much a request counts.
func (r *rule) costOf(q *query) int {
	for _, c := range r.costs {
		if c.match == nil || c.match.Matches(q.request, *q.addr) {
			return c.units
		}
	}
	return 1
}

// costTag is a different number for each of a rule's costs, and changes when a reload changes them.
func (r *rule) costTag(units int) (tag uint64) {
	for _, c := range r.costs {
		tag = uint64(uint32(tag*127 + uint64(c.units)))
	}
	return tag + uint64(1+slices.IndexFunc(r.costs, func(c cost) bool { return c.units == units }))
}
