package marks

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/stats/sample"
)

// A comparison is the two samples side by side. Nothing says which requests were the
// attacker's, so the attack is taken to be whatever came on top of the ordinary traffic.
type comparison struct {
	// requests has those from before the attack, and from index split on those during it.
	requests []sample.Weighted
	split    int
	// expected is how many ordinary requests there would have been in the attack's time.
	expected float64
	total    weights
	// certainty is the size of an evenly weighted sample that says as much as the ordinary one.
	certainty float64
	// candidates are the terms that fit a fair part of the attack, the widest first.
	candidates []candidate
}

type weights struct{ before, pagesBefore, during float64 }

// A set says of each of a comparison's requests whether it belongs.
type set []bool

type candidate struct {
	term
	set set
	Shares
}

func compare(before, during []sample.Weighted, expected float64) *comparison {
	c := &comparison{requests: slices.Concat(before, during), split: len(before), expected: expected}
	c.total = c.weigh(c.where(func(int) bool { return true }))
	var squares float64
	for _, r := range before {
		squares += r.Weight * r.Weight
	}
	c.certainty = ratio(c.total.before*c.total.before, squares)

	suggested, weight := make([][]term, len(c.requests)), map[term]float64{}
	for i := range c.requests {
		if suggested[i] = termsOf(&c.requests[i].Request); i >= c.split {
			for _, t := range suggested[i] {
				weight[t] += c.requests[i].Weight
			}
		}
	}
	for t, w := range weight {
		if w < leastGain*max(c.excess(), c.total.during*leastExcess) {
			continue
		}
		fits := t.matcher()
		s := c.where(func(i int) bool { return fits(&c.requests[i].Request, suggested[i]) })
		if shares := c.shares(s); shares.Attack >= leastGain {
			c.candidates = append(c.candidates, candidate{t, s, shares})
		}
	}
	// A folder is no mark if one path in it fits nearly as much.
	all := slices.Clone(c.candidates)
	c.candidates = slices.DeleteFunc(c.candidates, func(wide candidate) bool {
		return wide.attribute == byPath && wide.anyAfter && slices.ContainsFunc(all, func(k candidate) bool {
			return k.attribute == byPath && len(k.text) > len(wide.text) && strings.HasPrefix(k.text, wide.text) && k.Attack > wide.Attack-leastGain
		})
	})
	// Of terms that fit as much, the longest says most.
	slices.SortFunc(c.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.Attack, a.Attack), cmp.Compare(a.attribute, b.attribute),
			cmp.Compare(len(b.text), len(a.text)), cmp.Compare(a.pattern(), b.pattern()))
	})
	return c
}

func (c *comparison) excess() float64 { return c.total.during - c.expected }

func (c *comparison) where(belongs func(i int) bool) set {
	s := make(set, len(c.requests))
	for i := range s {
		s[i] = belongs(i)
	}
	return s
}

func (c *comparison) weigh(s set) (w weights) {
	for i := range c.requests {
		switch r := &c.requests[i]; {
		case !s[i]:
		case i >= c.split:
			w.during += r.Weight
		case r.Page:
			w.pagesBefore += r.Weight
			fallthrough
		default:
			w.before += r.Weight
		}
	}
	return w
}

func (c *comparison) shares(s set) Shares {
	w := c.weigh(s)
	ordinary := ratio(w.before, c.total.before)
	inside := max(0, w.during-c.expected*ordinary)
	outside := max(0, c.total.during-w.during-c.expected*(1-ordinary)*(1+leastExcess))
	return Shares{Attack: ratio(inside, inside+outside), Ordinary: ordinary, OrdinaryPages: ratio(w.pagesBefore, c.total.pagesBefore)}
}

// safe adds a standard deviation to the ordinary requests that were hit, so that
// a sample too small to show any harm proves nothing.
func (c *comparison) safe(s Shares) bool {
	hits := s.Ordinary * c.certainty
	return hits+1+math.Sqrt(hits+0.75) < mostOrdinary*c.certainty && s.OrdinaryPages < mostOrdinaryPages
}

func (c *comparison) safeToChallenge(s Shares) bool {
	return s.Ordinary-s.OrdinaryPages*ratio(c.total.pagesBefore, c.total.before) < mostChallenged
}

// surged reports whether a term's requests have multiplied. A few expensive ones hardly show in the total.
func (c *comparison) surged(k candidate) bool {
	return c.weigh(k.set).during >= max(leastRequests, surgeFactor*c.expected*(k.Ordinary+1/max(c.certainty, 1))) && k.Ordinary < leastExcess
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
