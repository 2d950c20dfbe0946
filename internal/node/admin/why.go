package admin

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func (b Backend) why(query url.Values) (Why, error) {
	return b.whyOf(Order{Policy: query.Get("policy"), Key: query.Get("address")})
}

// whyOf takes its question in a body, where a key's values stay out of access logs and browsers' histories.
func (b Backend) whyOf(o Order) (Why, error) {
	policies, err := b.policies(o.Policy)
	if err != nil {
		return Why{}, err
	}
	who, err := b.subjectOf(o)
	if o.Rule == "" && len(o.Values) == 0 && who.key == (key.Key{}) {
		err = fmt.Errorf("%.60q is not an address; write one such as 192.0.2.1 or 2001:db8::1, or a key as `bans` lists it", strings.TrimSpace(o.Key))
	}
	if err != nil {
		return Why{}, err
	}
	if o.Rule != "" && who.keyer == nil { // a rule's network says less than the address in it
		who.key, _ = key.Parse(strings.TrimSpace(o.Values[0]))
	}
	why := b.explain(policies, who)
	if o.Policy != "" && len(why.Policies) > 0 {
		first := &why.Policies[0]
		for _, ban := range b.explain(metrics.Policies(b.Engine), who).Bans {
			if caveat := "it is banned from policy " + ban.Policy; !applies(ban.Policy, o.Policy) && !slices.Contains(first.Caveats, caveat) {
				first.Caveats = append(first.Caveats, caveat)
			}
		}
	}
	return why, nil
}

// listsAround returns the policies whose lists hold some of a network.
func listsAround(policies []metrics.Policy, network netip.Prefix) []PolicyWhy {
	found := []PolicyWhy{}
	for _, p := range policies {
		for _, member := range p.Members {
			why := PolicyWhy{Name: p.Name, Shadow: member.Config().Shadow, Rules: []RuleWhy{}}
			if member.Lists(network, lists.Allowed) {
				why.Standing, why.Caveats = "allowed", []string{"some or all of it is on an allow list"}
			}
			if member.Lists(network, lists.Denied) {
				why.Standing, why.Caveats = "denied", append(why.Caveats, "some or all of it is on a deny list")
			}
			if why.Standing != "" {
				found = append(found, why)
			}
		}
	}
	return found
}

// explain looks a client up in policies. A network gets the bans of all.
func (b Backend) explain(policies []metrics.Policy, who subject) Why {
	k := who.key.Unwrapped()
	why := Why{Key: b.shown(k), Policies: []PolicyWhy{}}
	if network, ok := k.Prefix(); ok && request.ClientKey(network.Addr()).Contains(k) {
		why.Address = network.Addr()
	} else if who.keyer == nil {
		bans, _ := b.Engine.FirstBans(usualBans, func(_ string, banned key.Key) bool {
			return banned == k || banned.Contains(k) || k.Contains(banned)
		})
		if ok {
			why.Policies = listsAround(policies, network)
		}
		why.Bans = b.listed(bans, usualBans)
		return why
	}
	var bans []engine.Ban
	for _, p := range policies {
		for _, member := range p.Members {
			var x engine.Explanation
			if who.keyer == nil {
				x = member.Explain(why.Address)
			} else if x = member.ExplainKey(who.keyer, k); len(x.Rules)+len(x.Bans) == 0 {
				continue
			}
			standing := b.policyWhy(member, subject{k, who.keyer, who.values}, x)
			if member.Origin() != nil && who.keyer == nil {
				standing.Protect = protectWhy(new(p.Read()), x)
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

func (b Backend) policyWhy(p *engine.Policy, who subject, x engine.Explanation) PolicyWhy {
	why := PolicyWhy{Name: p.Name(), Standing: "clear", Shadow: p.Config().Shadow, Rules: []RuleWhy{}}
	limited, counted := false, false
	for _, r := range x.Rules {
		// An address does not tell which value its requests have, unless one of them was refused.
		unknown := who.keyer == nil && !r.ByAddress && r.Limit > 0 && r.Wait == 0
		rule := RuleWhy{
			Name: r.Rule, Summary: b.summary(r, who, unknown), Limit: r.Limit, Remaining: r.Remaining, Used: r.Used, Reset: seconds(r.Reset),
			RetryAfter: seconds(r.Wait), Strikes: r.Strikes, Enforcing: r.Role == engine.Enforce, ByAddress: r.ByAddress, Fleet: r.OfFleet,
			quota: r.Config.Algorithm == config.Quota,
		}
		if who.keyer != nil && p.Excludes(r.Rule, who.values) {
			rule.Summary, rule.Enforcing = "does not apply to this value, by a `listed` line", false
		}
		switch counted = counted || r.Used > 0; {
		case !rule.Enforcing:
		case r.Limit == 0:
			why.Caveats = append(why.Caveats, fmt.Sprintf("rule %s %s", r.Rule, rule.Summary))
		case r.Wait > 0:
			limited, rule.Unban = true, b.shown(unbanFor(r, who.key))
		case unknown:
			why.Standing = "unknown"
			why.Caveats = append(why.Caveats, fmt.Sprintf("rule %s may be refusing some of its requests", r.Rule))
		}
		why.Rules = append(why.Rules, rule)
	}
	if who.keyer != nil && !counted && len(x.Bans) == 0 {
		why.Caveats = append(why.Caveats, "nothing is counted for this value, which is also what a mistyped one shows")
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
	case limited:
		why.Standing = "limited"
	}
	return why
}

// unbanFor returns the key whose unban clears a client's count, or none where all clients share that, or it is a quota.
func unbanFor(r engine.RuleExplanation, client key.Key) key.Key {
	switch {
	case r.Key == key.Key{}, r.Config.Algorithm == config.Quota:
		return key.Key{}
	case r.Recalled:
		return r.Key
	}
	return client
}

func (b Backend) summary(r engine.RuleExplanation, who subject, unknown bool) string {
	rate, parts := r.Config.Rate, strings.Join(r.Config.Key, " ")
	rate.Count = r.Limit
	text := fmt.Sprintf("%d left of %v", r.Remaining, rate)
	switch {
	case r.Limit == 0 && r.Config.Action == config.ActionDeny:
		text = "denies all that it matches"
	case r.Limit == 0:
		text = "challenges all that it matches, unless the client has a pass"
	case unknown:
		text = fmt.Sprintf("unknown, since it counts by %s; look the client up by that", parts)
	case r.Remaining > r.Limit:
		text = fmt.Sprintf("%d left of its burst, refilled at %v", r.Remaining, rate)
	case r.Config.Algorithm == config.Concurrency:
		text = fmt.Sprintf("%d of %d in flight", r.Used, r.Limit)
	case r.Wait > 0:
		text = fmt.Sprintf("over %v for another %v", rate, wholeSeconds(r.Wait))
	case r.Config.Algorithm == config.Quota:
		text += fmt.Sprintf(", which resets in %v", wholeSeconds(r.Reset))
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
	switch {
	case r.Limit == 0 || unknown:
		return text
	case r.Recalled:
		text += fmt.Sprintf("; that is for %v, the key of a recent request from this address", b.shown(r.Key))
	case !r.ByAddress && who.keyer == nil:
		text += fmt.Sprintf("; that is for one value of %s, and others may stand differently", parts)
	}
	if r.OfFleet {
		text += "; the fleet's count"
	} else if b.Engine.Fleet() != nil {
		text += "; this node's count alone"
	}
	return text
}

func wholeSeconds(d time.Duration) time.Duration { return time.Duration(seconds(d)) * time.Second }
