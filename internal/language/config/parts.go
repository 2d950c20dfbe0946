package config

import (
	"iter"
	"slices"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// Choices yields the conditions that hold when a part has one of some values.
func (m *Match) Choices() iter.Seq2[request.Part, []string] {
	return func(yield func(request.Part, []string) bool) {
		for kind, values := range [...][]string{request.Country: m.Country, request.ASN: m.ASN, request.JA4: m.JA4} {
			if len(values) > 0 && !yield(request.Part{Kind: request.Kind(kind)}, values) {
				return
			}
		}
	}
}

// Reads reports whether a part of the kind is named anywhere in the policy, as a part or as a matcher of Choices.
func (p *Policy) Reads(kind request.Kind) bool {
	if x := p.Protect; x != nil && (namesPart(kind, x.Session...) ||
		slices.ContainsFunc(x.Reserves, func(r Reserve) bool { return matchesOn(kind, r.Match) })) {
		return true
	}
	return matchesOn(kind, p.Skip) || slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Reads(kind) })
}

// Reads is Policy.Reads for one rule.
func (r *Rule) Reads(kind request.Kind) bool {
	return namesPart(kind, r.Key...) || namesPart(kind, r.Part) || matchesOn(kind, r.Match) ||
		slices.ContainsFunc(r.Costs, func(c Cost) bool { return matchesOn(kind, c.Match) })
}

func matchesOn(kind request.Kind, blocks []Match) bool {
	return slices.ContainsFunc(blocks, func(m Match) bool {
		for part := range m.Choices() {
			if part.Kind == kind {
				return true
			}
		}
		return matchesOn(kind, m.Not) || slices.ContainsFunc(m.Listed, func(l Listed) bool { return namesPart(kind, l.Part) })
	})
}

func namesPart(kind request.Kind, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		part, err := request.ParsePart(word)
		return err == nil && part.Kind == kind
	})
}

// MatchesCrawlers reports whether the policy has a `crawler` line.
func (p *Policy) MatchesCrawlers() bool {
	return hasCrawler(p.Skip) ||
		p.Protect != nil && slices.ContainsFunc(p.Protect.Reserves, func(r Reserve) bool { return hasCrawler(r.Match) }) ||
		slices.ContainsFunc(p.Rules, func(r Rule) bool {
			return hasCrawler(r.Match) || slices.ContainsFunc(r.Costs, func(c Cost) bool { return hasCrawler(c.Match) })
		})
}

func hasCrawler(blocks []Match) bool {
	return slices.ContainsFunc(blocks, func(m Match) bool { return len(m.Crawler) > 0 || hasCrawler(m.Not) })
}
