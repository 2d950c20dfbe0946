package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// rule describes r, whose defaults are filled in.
func (p *prose) rule(r config.Rule, redis *config.Redis) {
	p.say(1, "rule %s", r.Name)
	for _, m := range r.Match {
		p.say(2, "Applies when %s.", conditions(m))
	}
	switch denies := r.Action == config.ActionDeny; {
	case r.Algorithm == "" && denies:
		p.say(2, "Answers 403 to every such request.")
	case r.Algorithm == "":
		p.say(2, "Challenges every such request that has no pass.")
	default:
		p.say(2, "%s %s.", keyWords(r), algo.New(&r).Describe(&r))
		p.costs(r.Costs)
		p.sayIf(len(r.CountStatus) > 0, 2, "Only requests answered with %s count.", strings.Join(r.CountStatus, " or "))
		p.sayIf(challenges(r), 2, "Past that, browsers are challenged and other clients get 429.")
		p.sayIf(denies, 2, "Past that, the answer is 403.")
	}
	p.sayIf(r.When != "", 2, "It refuses only under attack.")
	p.sayIf(r.Adaptive != 0, 2, "Under attack, the limit falls toward %d%%.", r.Adaptive)
	if b := r.Ban; b != nil {
		p.say(2, "Strike %d bans from the whole policy for %v. Repeats double that, up to %v.", b.After, b.Duration, b.Max)
	}
	p.sayIf(r.Shadow, 2, "Shadow: reports what it would refuse, and admits it.")
	leases := algo.Is[algo.Leasing](&r)
	p.sayIf(leases, 2, "A request counts until its response ends or, behind a proxy, for up to %v after its last report.", algo.LeaseTerm)
	switch {
	case redis == nil:
		p.sayIf(algo.Is[algo.Periodic](&r), 2, "Its counts are kept in state_dir across restarts.")
	case leases && redis.Sync != config.SyncStrict:
		p.say(2, "It stays per node: Redis shares a %s rule only under `sync strict`.", r.Algorithm)
	case r.Algorithm != "" && !algo.Is[algo.Scripted](&r):
		p.say(2, "It stays per node: Redis does not share a %s rule.", r.Algorithm)
	}
	p.say(2, "Memory: %s.", memoryWords(r))
}

func (p *prose) costs(costs []config.Cost) {
	subject := "A request"
	for _, c := range costs {
		if len(c.Match) == 0 {
			p.say(2, "%s counts as %d.", subject, c.Units)
		}
		for _, m := range c.Match {
			p.say(2, "%s counts as %d when %s.", subject, c.Units, conditions(m))
			subject = "Any other"
		}
	}
}

func keyWords(r config.Rule) string {
	var parts []string
	for _, part := range r.Key {
		switch {
		case part == "global":
		case part != "client_ip":
			parts = append(parts, part)
		case r.Prefix.V4 == 32:
			parts = append(parts, fmt.Sprintf("address (IPv6: /%d)", r.Prefix.V6))
		default:
			parts = append(parts, fmt.Sprintf("network (IPv4: /%d, IPv6: /%d)", r.Prefix.V4, r.Prefix.V6))
		}
	}
	if len(parts) == 0 {
		return "All clients together get"
	}
	return "Each " + strings.Join(parts, " + ") + " gets"
}

func memoryWords(r config.Rule) string {
	if r.Algorithm == "" {
		return "none per client"
	}
	light, full := table.KeyBytes+algo.New(&r).BlockBytes(1), table.KeyBytes+algo.LargestBlock(&r)
	switch {
	case algo.Is[algo.Estimating](&r):
		return fmt.Sprintf("%v for any number of clients", r.Size)
	case slices.Equal(r.Key, []string{"global"}):
		return fmt.Sprintf("%d bytes in all", full)
	case light == full:
		return fmt.Sprintf("%d bytes per client", full)
	}
	return fmt.Sprintf("%d bytes per client, up to %d at the limit", light, full)
}
