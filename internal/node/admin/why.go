package admin

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func (b Backend) why(query url.Values) (Why, error) {
	policies, err := b.policies(query.Get("policy"))
	if err != nil {
		return Why{}, err
	}
	text := strings.TrimSpace(query.Get("address"))
	k, err := key.Parse(text)
	if err != nil || k == (key.Key{}) {
		return Why{}, fmt.Errorf("%.60q is not an address; write one such as 192.0.2.1 or 2001:db8::1, or a key as `bans` lists it", text)
	}
	return b.explain(policies, query.Get("policy"), k), nil
}

// explain looks a key up in policies, which are those of a name or, for "", all.
func (b Backend) explain(policies []metrics.Policy, name string, k key.Key) Why {
	k = k.Unwrapped()
	why := Why{Key: k, Policies: []PolicyWhy{}}
	network, ok := k.Prefix()
	if !ok || !request.ClientKey(network.Addr()).Contains(k) {
		bans, _ := b.Engine.FirstBans(usualBans, func(of string, banned key.Key) bool {
			return applies(of, name) && (banned == k || banned.Contains(k) || k.Contains(banned))
		})
		why.Bans = b.listed(bans, usualBans)
		return why
	}
	why.Address = network.Addr()
	var bans []engine.Ban
	for _, p := range policies {
		for _, member := range p.Members {
			x := member.Explain(why.Address)
			standing := policyWhy(member, k, x)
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
	return why
}

func policyWhy(p *engine.Policy, client key.Key, x engine.Explanation) PolicyWhy {
	why := PolicyWhy{Name: p.Name(), Standing: "clear", Shadow: p.Config().Shadow, Rules: []RuleWhy{}}
	for _, r := range x.Rules {
		rule := RuleWhy{
			Name: r.Rule, Summary: summary(r), Limit: r.Limit, Remaining: r.Remaining, RetryAfter: seconds(r.Wait),
			Strikes: r.Strikes, Enforcing: r.Role == engine.Enforce, ByAddress: r.ByAddress,
		}
		switch {
		case !rule.Enforcing:
		case r.Limit == 0:
			why.Caveats = append(why.Caveats, fmt.Sprintf("rule %s %s", r.Rule, rule.Summary))
		case r.Wait > 0:
			why.Standing, rule.Unban = "limited", unbanFor(r, client)
		case !r.ByAddress:
			why.Caveats = append(why.Caveats, fmt.Sprintf("rule %s counts by more than the address, and may be refusing some of its requests", r.Rule))
		}
		why.Rules = append(why.Rules, rule)
	}
	if n := x.Lately.Refused; n > 0 {
		caveat := fmt.Sprintf("about %d of its requests were refused in the last minute or two", n)
		if by := x.Lately.Refusal; by.Rule != "" && !by.Shadow {
			caveat += ", the latest by " + by.Rule
		}
		why.Caveats = append(why.Caveats, caveat)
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

// unbanFor returns the key whose unban clears a client's count, or none where all clients share that.
func unbanFor(r engine.RuleExplanation, client key.Key) key.Key {
	switch {
	case r.Key == key.Key{}:
		return key.Key{}
	case r.Recalled:
		return r.Key
	}
	return client
}

func summary(r engine.RuleExplanation) string {
	rate := config.Rate{Count: r.Limit, Window: r.Window}
	text := fmt.Sprintf("%d left of %v", r.Remaining, rate)
	switch {
	case r.Limit == 0 && r.Denies:
		text = "denies all that it matches"
	case r.Limit == 0:
		text = "challenges all that it matches, unless the client has a pass"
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
	if r.Recalled {
		text += fmt.Sprintf("; that is for %v, the key of a recent request from this address", r.Key)
	} else if !r.ByAddress {
		text += "; its key is more than the address, so other requests may stand differently"
	}
	return text
}
