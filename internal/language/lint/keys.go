package lint

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// chosenPart returns a part of the key to which a client can give any number of values.
func chosenPart(r config.Rule) string {
	for _, part := range r.Key {
		parsed, _ := request.ParsePart(part) // the rule is valid
		unlisted := len(r.Match) == 0 || slices.ContainsFunc(r.Match, func(m config.Match) bool {
			return !slices.ContainsFunc(m.Listed, func(l config.Listed) bool { return strings.EqualFold(l.Part, part) })
		})
		if parsed.ChosenByClient() && unlisted {
			return part
		}
	}
	return ""
}

// keyedOnAnyHost reports whether the key has the host, and the match leaves that open.
func keyedOnAnyHost(r config.Rule) bool {
	open := func(m config.Match) bool {
		named := len(m.Host) > 0 && !strings.Contains(strings.Join(m.Host, ""), "*")
		return !named && !slices.ContainsFunc(m.Listed, func(l config.Listed) bool { return l.Part == "host" })
	}
	return slices.Contains(r.Key, "host") && (len(r.Match) == 0 || slices.ContainsFunc(r.Match, open))
}

// limitsAddresses reports whether a rule on addresses sees all that r sees: one
// in the same policy, or in a directive that covers the site of an inline one.
func limitsAddresses(c *config.Config, p config.Policy, r config.Rule) bool {
	for _, other := range c.Policies {
		same := other.Name == p.Name && other.ID == p.ID
		if (same || covers(&other, &p)) && slices.ContainsFunc(other.Rules, func(beside config.Rule) bool {
			beside = beside.WithDefaults()
			// A limit on concurrency leaves the rate open.
			counts := beside.Algorithm != "" && (beside.Algorithm != config.Concurrency || r.Algorithm == config.Concurrency) && len(beside.CountStatus) == 0 && !beside.Shadow
			seesAll := len(beside.Match) == 0 || reflect.DeepEqual(beside.Match, r.Match)
			return counts && seesAll && slices.Contains(beside.Key, "client_ip") && !slices.Contains(beside.Key, "path") && chosenPart(beside) == ""
		}) {
			return true
		}
	}
	return false
}
