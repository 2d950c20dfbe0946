package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
)

// rule describes r, whose defaults are filled in.
func (p *prose) rule(r config.Rule, shared bool) {
	p.say(1, "rule %s", r.Name)
	for _, m := range r.Match {
		p.say(2, "Applies when %s.", conditions(m))
	}
	if r.Algorithm == "" {
		p.say(2, "Challenges every such request that has no pass.")
	} else {
		p.say(2, "%s %s.", keyWords(r), limitWords(r))
		p.sayIf(len(r.CountStatus) > 0, 2, "Only requests answered with %s count.", strings.Join(r.CountStatus, " or "))
		p.sayIf(challenges(r), 2, "Past that, browsers are challenged and other clients get 429.")
	}
	p.sayIf(r.When != "", 2, "It refuses only under attack.")
	p.sayIf(r.Adaptive != 0, 2, "Under attack, the limit falls toward %d%%.", r.Adaptive)
	if b := r.Ban; b != nil {
		p.say(2, "Strike %d bans from the whole policy for %v. Repeats double that, up to %v.", b.After, b.Duration, b.Max)
	}
	p.sayIf(r.Shadow, 2, "Shadow: reports what it would refuse, and admits it.")
	perNode := r.Algorithm == config.Sketch || r.Algorithm == config.Distinct || r.Algorithm == config.LeakyBucket
	p.sayIf(shared && perNode, 2, "It stays per node: Redis does not share a %s rule.", r.Algorithm)
	p.say(2, "Memory: %s.", memoryWords(r))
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

func limitWords(r config.Rule) string {
	count, window := r.Rate.Count, config.Duration(r.Rate.Window)
	switch r.Algorithm {
	case config.SlidingWindow:
		return fmt.Sprintf("at most %d in any %v, counted in %d sub-windows", count, window, r.Buckets)
	case config.SlidingLog:
		return fmt.Sprintf("at most %d in any %v, counted exactly", count, window)
	case config.TokenBucket:
		return fmt.Sprintf("%d at once, refilled at %d every %v", r.Burst, count, window)
	case config.LeakyBucket:
		return fmt.Sprintf("%d every %v, evenly spaced by holding a request for up to %v", count, window, r.Queue)
	case config.Sketch:
		return fmt.Sprintf("%d in %v, by an estimate that may over-count", count, window)
	case config.Distinct:
	}
	return fmt.Sprintf("at most %d different values of %s in %v", count, r.Part, window)
}

func memoryWords(r config.Rule) string {
	light, full := engine.Footprint(r)
	switch {
	case r.Algorithm == "":
		return "none per client"
	case r.Algorithm == config.Sketch:
		return fmt.Sprintf("%v for any number of clients", r.Size)
	case slices.Equal(r.Key, []string{"global"}):
		return fmt.Sprintf("%d bytes in all", full)
	case light == full:
		return fmt.Sprintf("%d bytes per client", full)
	}
	return fmt.Sprintf("%d bytes per client, up to %d at the limit", light, full)
}
