package config

import "cmp"

// Cost is how much some of a rule's requests count.
type Cost struct {
	// The units of the limit that such a request takes.
	Units int `json:"units"`
	// It applies to a request that fits any of these; with none, to all.
	Match []Match `json:"match,omitempty"`
	Pos   Pos     `json:"-"`
}

// LargestCost returns the most that one request counts.
func (r *Rule) LargestCost() int {
	largest := 1
	for _, c := range r.Costs {
		largest = max(largest, c.Units)
	}
	return largest
}

func (r *Rule) validateCosts(placeholders bool) error {
	for i, c := range r.Costs {
		var err error
		switch {
		case r.Algorithm == "":
			err = fault("", "a cost needs a limit to count toward; add a line such as `sliding_window 100/1m`")
		case r.Algorithm == Distinct:
			err = fault("", "distinct counts values, not requests; remove cost, or use sliding_window")
		case i >= maxCosts:
			err = fault("", "a rule has at most %d costs; let paths of the same cost share a block", maxCosts)
		case i > 0 && len(r.Costs[i-1].Match) == 0:
			err = fault("", "the cost before this one has no block and fits every request; move that one last")
		default:
			err = cmp.Or(between("", "the cost", c.Units, 1, MaxCount), r.validateAffordable(c.Units), validateMatches("cost", c.Match, placeholders))
		}
		if err != nil {
			return inside(c.Pos, "cost", err)
		}
	}
	return nil
}

// validateAffordable refuses a cost that no key could ever pay. In a queue a cost only delays later requests.
func (r *Rule) validateAffordable(units int) error {
	switch {
	case r.Burst > 0 && units > r.Burst:
		return fault("", "%d is more than the burst of %d, so such a request could never pass; lower the cost, or raise burst", units, r.Burst)
	case r.Burst == 0 && units > r.Rate.Count && !r.Algorithm.settings().holds:
		return fault("", "%d is more than the limit of %d, so such a request could never pass; lower the cost, or raise the limit", units, r.Rate.Count)
	}
	return nil
}
