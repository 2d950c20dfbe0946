package admin

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

func (b Backend) why(query url.Values) (Why, error) {
	policies, err := b.policies(query.Get("policy"))
	if err != nil {
		return Why{}, err
	}
	address, err := netip.ParseAddr(strings.TrimSpace(query.Get("address")))
	if err != nil {
		return Why{}, fmt.Errorf("%.60q is not an address; write one such as 192.0.2.1 or 2001:db8::1", query.Get("address"))
	}
	why := Why{Address: address.Unmap().WithZone(""), Policies: []PolicyWhy{}}
	var bans []engine.Ban
	for _, p := range policies {
		for _, member := range p.Members {
			x := member.Explain(why.Address)
			standing := policyWhy(member, x)
			if member.Origin() != nil {
				standing.Protect = protectWhy(p.Read().Protect, x)
			}
			why.Policies = append(why.Policies, standing)
			for _, ban := range x.Bans {
				if !slices.Contains(bans, ban) {
					bans = append(bans, ban)
				}
			}
		}
	}
	why.Bans = b.listed(bans, usualBans)
	return why, nil
}

func policyWhy(p *engine.Policy, x engine.Explanation) PolicyWhy {
	why := PolicyWhy{Name: p.Name(), Standing: "clear", Shadow: p.Config().Shadow, Rules: []RuleWhy{}}
	for _, r := range x.Rules {
		rule := RuleWhy{
			Name: r.Rule, Summary: summary(r), Limit: r.Limit, Remaining: r.Remaining, RetryAfter: seconds(r.Wait),
			Strikes: r.Strikes, Enforcing: r.Role == engine.Enforce, ByAddress: r.ByAddress,
		}
		if rule.Enforcing && (r.Wait > 0 || r.Limit == 0) && (r.Limit > 0 || !r.Denies) {
			why.Standing = "limited"
		}
		why.Rules = append(why.Rules, rule)
	}
	switch { // in the order in which a policy decides
	case x.Listing == lists.Allowed:
		why.Standing = "allowed"
	case x.Listing == lists.Denied:
		why.Standing = "denied"
	case len(x.Bans) > 0:
		why.Standing = "banned"
	}
	return why
}

func summary(r engine.RuleExplanation) string {
	rate := config.Rate{Count: r.Limit, Window: r.Window}
	text := fmt.Sprintf("%d left of %v", r.Remaining, rate)
	switch {
	case r.Limit == 0 && r.Denies:
		text = "denies all that it matches"
	case r.Limit == 0:
		text = "challenges all that it matches"
	case r.Wait > 0:
		text = fmt.Sprintf("over %v for another %ds", rate, seconds(r.Wait))
	}
	if r.Strikes > 0 {
		text += ", " + english.Plural(r.Strikes, "strike", "")
	}
	switch r.Role {
	case engine.Count:
		text += "; refuses only under attack"
	case engine.Shadow:
		text += "; a shadow, so it refuses nothing"
	case engine.Enforce:
	}
	if !r.ByAddress {
		text += "; its key is more than the address, so other requests may stand differently"
	}
	return text
}
