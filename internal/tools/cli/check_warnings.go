package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// shortSecret is the length under which a secret is worth guessing: any pass lets its holder test guesses offline.
const shortSecret = 16

// configWarnings lists what is valid but is unlikely to do what its author meant.
func configWarnings(c *config.Config) []string {
	var warnings []string
	if i := slices.IndexFunc(c.TrustedProxies, func(network netip.Prefix) bool { return network.Bits() == 0 }); i >= 0 {
		warnings = append(warnings, fmt.Sprintf("trusted_proxies has %v, so any client can name its own address; list only your proxies", c.TrustedProxies[i]))
	}
	if secret, _ := c.Secret.Reveal(); secret != "" && len(secret) < shortSecret { // an unset variable is an error elsewhere
		problem := fmt.Sprintf("secret is under %d characters, and whoever guesses it can forge passes; take one from `openssl rand -hex 16`", shortSecret)
		warnings = append(warnings, (&config.Error{Pos: c.SecretPos, Problem: problem}).Error())
	}
	for _, p := range c.Policies {
		warn := func(pos config.Pos, format string, args ...any) {
			warnings = append(warnings, (&config.Error{Pos: pos, Problem: "policy " + p.Name + ": " + fmt.Sprintf(format, args...)}).Error())
		}
		if p.Challenge != nil && !mayChallenge(&p) {
			warn(p.Pos, "its `challenge` block has no effect; add `protect`, or give a rule `action challenge`")
		}
		if mistake := cmp.Or(pathMistake(p.Skip), narrowPath(p.Skip, false)); mistake != "" {
			warn(p.Pos, "%s", mistake)
		}
		if x := p.Protect; x != nil {
			for _, r := range x.Reserves {
				if mistake := pathMistake(r.Match); mistake != "" {
					warn(x.Pos, "reserve: %s", mistake)
				}
			}
		}
		if (c.ExtAuthz != nil || c.ForwardAuth != nil) && c.JA4Header == "" && p.ID == "" && p.Reads(request.JA4) {
			warn(p.Pos, "ja4 is unknown for every request that a proxy asks about; have the proxy send it, and add `ja4_header <name>`")
		}
		for _, r := range p.Rules {
			if part := chosenPart(r); part != "" && !limitsAddresses(c, p, r) {
				warn(r.Pos, "rule %s: the client chooses %s, and gets a new quota with each new value; add a rule on client_ip for the same requests", r.Name, part)
			}
			if mistake := cmp.Or(pathMistake(r.Match), narrowPath(r.Match, true)); mistake != "" {
				warn(r.Pos, "rule %s: %s", r.Name, mistake)
			}
			for i, cost := range r.Costs {
				// Another spelling of a path gains only where it would cost less.
				dearer := cost.Units > 1 && !slices.ContainsFunc(r.Costs[i+1:], func(c config.Cost) bool { return len(c.Match) == 0 && c.Units >= cost.Units })
				if mistake := cmp.Or(pathMistake(cost.Match), narrowPath(cost.Match, dearer)); mistake != "" {
					warn(cost.Pos, "rule %s: cost: %s", r.Name, mistake)
				}
			}
			if keyedOnAnyHost(r) {
				warn(r.Pos, "rule %s: where the proxy serves any Host, the client gets a new quota with each one; name the hosts in `match`, or use `key global`", r.Name)
			}
			if r.Part != "client_ip" && slices.Contains(r.Key, r.Part) {
				warn(r.Pos, "rule %s: each key has only one %s, so it never refuses; take that part out of the key", r.Name, r.Part)
			}
			if r.Ban != nil && challenges(r) {
				warn(r.Pos, "rule %s: challenges earn no strikes, so it never bans; put `ban` on a rule that rejects", r.Name)
			}
			if (r.When != "" || r.Adaptive != 0) && attackSignals(&p) == "" {
				warn(r.Pos, "rule %s: it waits for an attack, which only `attack on` can declare; add `protect`, or signals in an `under_attack` block", r.Name)
			}
		}
	}
	return warnings
}

// pathMistake explains the first path pattern that is written like a line of
// nginx's, a list with commas or a whole URL.
func pathMistake(blocks []config.Match) string {
	for _, m := range blocks {
		for _, path := range m.Path {
			_, query, _ := strings.Cut(path, "?")
			switch {
			case strings.TrimRight(path, ",;") != path:
				return fmt.Sprintf("the last character of %q is part of the path; only spaces separate values, and nothing ends a line", path)
			case strings.Contains(path, ",/"):
				return fmt.Sprintf("%q is one path; only spaces separate values", path)
			case strings.Contains(query, "="):
				return fmt.Sprintf("%q is compared with the path alone, which has no query; add a line `query <name>=<value>` instead", path)
			}
		}
		if mistake := pathMistake(m.Not); mistake != "" {
			return mistake
		}
	}
	return ""
}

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
		covers := other.ID != "" && !other.Shadow && strings.HasPrefix(p.Name+" ", other.Name+" ")
		if (same || covers) && slices.ContainsFunc(other.Rules, func(beside config.Rule) bool {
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
