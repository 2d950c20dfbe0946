// Package marks finds what sets an attack apart from the traffic before it, and the
// simplest rule that would refuse it. All text that it returns is printable ASCII.
package marks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/stats/sample"
)

const (
	// A rule must fit leastAttack of the attack, and under mostOrdinary of ordinary requests.
	leastAttack, mostOrdinary = 0.8, 0.01
	// mostOrdinaryPages spares a front page, which its own assets outnumber a hundred times.
	mostOrdinaryPages = 0.1
	// A challenge costs a browser a second, but shuts out any other client. So its rule may fit any
	// number of page loads, and mostChallenged of the other ordinary requests.
	mostChallenged = 0.02
	// leastGain is the share of the attack that one more value in a rule must add.
	leastGain = 0.03
	// maxValues keeps a line readable.
	maxValues = 8
	// A mark has leastMark of the attack, and markFactor times its share of ordinary requests.
	leastMark, markFactor = 0.15, 2
	// A term whose requests are surgeFactor times the usual has not risen by chance.
	surgeFactor = 4
	// With fewer ordinary requests than leastBefore to compare with, any browser's agent would be a mark.
	leastBefore = 20
	// Below leastExcess of all requests, or leastRequests, an excess may be chance.
	leastExcess, leastRequests = 0.15, 50
)

// Shares are the estimated fractions, from 0 to 1, that a matcher fits.
type Shares struct {
	// Attack is of the requests that came on top of the ordinary ones.
	Attack float64 `json:"attack_share"`
	// Ordinary is of the requests admitted before the attack, and OrdinaryPages of the page loads among them.
	Ordinary      float64 `json:"ordinary_share"`
	OrdinaryPages float64 `json:"ordinary_page_share"`
}

// Mark is a value that is far more common in the attack than it was before.
type Mark struct {
	Attribute string `json:"attribute"`
	// Matcher is the value as a line of the rule language.
	Matcher string `json:"matcher"`
	Shares
}

// Rule is a proposal. Its Text belongs in a policy.
type Rule struct {
	Text string `json:"text"`
	Shares
}

// Findings has either a Rule, or in NoRule the reason why not.
type Findings struct {
	Marks  []Mark `json:"marks,omitempty"`
	Rule   *Rule  `json:"rule,omitempty"`
	NoRule string `json:"no_rule,omitempty"`
	// The sizes of the two samples.
	SampledBefore int `json:"sampled_before"`
	SampledDuring int `json:"sampled_during"`
}

// Draft is what a Rule has whatever it matches.
type Draft struct {
	Name string
	// WhenAttacked limits it to the attack state.
	WhenAttacked bool
}

func (d Draft) rule(p proposal, action string) *Rule {
	if action = "action " + action; d.WhenAttacked {
		action = "when under_attack\n\t" + action
	}
	return &Rule{fmt.Sprintf("rule %s {\n\tmatch {\n\t\t%s\n\t}\n\t%s\n}\n", d.Name, strings.Join(p.lines, "\n\t\t"), action), p.Shares}
}

// Find compares the requests during an attack with those before it. expected is how
// many ordinary ones there would have been in that time.
func Find(draft Draft, before, during []sample.Weighted, expected float64) Findings {
	f := Findings{SampledBefore: len(before), SampledDuring: len(during)}
	c := compare(before, during, expected)
	if c.excess() < max(leastRequests, leastExcess*c.total.during) && !slices.ContainsFunc(c.candidates, c.surged) {
		f.NoRule = "there are hardly more requests than usual"
		return f
	}
	if c.certainty >= leastBefore {
		f.Marks = c.marks()
	}
	enough := c.safe(Shares{})
	if p, ok := c.simplest(c.safe); ok {
		f.Rule = draft.rule(p, "deny")
	} else if p, ok := c.simplest(c.safeToChallenge); ok && enough {
		f.Rule = draft.rule(p, "challenge")
	} else if p := c.pageLoads(); p.Attack >= leastMark && c.certainty >= leastBefore {
		f.Rule = draft.rule(p, "challenge")
	} else if !enough {
		f.NoRule = "too little ordinary traffic was seen before it to tell what is safe"
	} else {
		f.NoRule = "whatever fits most of the attack fits ordinary requests too"
	}
	return f
}

// marks returns the widest one of each attribute.
func (c *comparison) marks() (marks []Mark) {
	var found [attributes]bool
	for _, k := range c.candidates {
		if !found[k.attribute] && k.Attack >= max(leastMark, markFactor*k.Ordinary) {
			found[k.attribute] = true
			marks = append(marks, Mark{attributeNames[k.attribute], lines([]term{k.term})[0], k.Shares})
		}
	}
	return marks
}

type proposal struct {
	lines  []string
	values int
	Shares
}

// simplest tries each attribute alone, and narrowed by each term of another that fits most of the attack.
func (c *comparison) simplest(safe func(Shares) bool) (proposal, bool) {
	var all []proposal
	for a := range attributes {
		all = append(all, c.gather(a, nil, safe))
		for i, k := range c.candidates {
			if k.attribute != a && k.Attack >= leastAttack {
				all = append(all, c.gather(a, &c.candidates[i], safe))
			}
		}
	}
	widest := slices.MaxFunc(all, func(a, b proposal) int { return cmp.Compare(a.Attack, b.Attack) })
	all = slices.DeleteFunc(all, func(p proposal) bool { return p.Attack < max(leastAttack, widest.Attack-leastGain) })
	if len(all) == 0 {
		return proposal{}, false
	}
	return slices.MinFunc(all, func(a, b proposal) int {
		return cmp.Or(cmp.Compare(a.values, b.values), cmp.Compare(a.Ordinary, b.Ordinary))
	}), true
}

// pageLoads is the widest matcher that is safe to challenge on any site. It is for an attack
// that nothing sets apart, and may fit only a part of it.
func (c *comparison) pageLoads() proposal {
	pages := c.where(func(i int) bool { return c.requests[i].Page })
	return proposal{lines: []string{"method GET", "header Accept text/html*"}, Shares: c.shares(pages)}
}

// gather adds an attribute's values, the widest first, as long as the rule stays safe. within may be nil.
func (c *comparison) gather(a attribute, within *candidate, safe func(Shares) bool) (p proposal) {
	var terms []term
	fitted, most := make(set, len(c.requests)), maxValues
	if a == byParameter { // a request must have all the parameters of a query line
		most = 1
	}
	for _, k := range c.candidates {
		if k.attribute != a || len(terms) == most {
			continue
		}
		wider := c.where(func(i int) bool { return fitted[i] || k.set[i] && (within == nil || within.set[i]) })
		if shares := c.shares(wider); safe(shares) && shares.Attack >= p.Attack+leastGain {
			terms, fitted, p.Shares = append(terms, k.term), wider, shares
		}
	}
	if p.values = len(terms); p.values == 0 {
		return p
	}
	if p.lines = lines(terms); within != nil {
		p.lines, p.values = append(p.lines, lines([]term{within.term})...), p.values+1
	}
	return p
}

// Percent writes a share for people. It never rounds to all or to nothing.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "under 0.1%"
	case share > 0 && share < 0.1:
		return fmt.Sprintf("%.1f%%", 100*share)
	case share > 0.99 && share < 1:
		return "over 99%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
