package admin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

const (
	// Past these lengths, a network is more than most providers have.
	wideV4, wideV6 = 16, 32
	// maxWarnings bounds an answer where there are many policies.
	maxWarnings = 10
)

type warnings []string

func (w *warnings) add(applies bool, format string, args ...any) {
	if !applies || len(*w) == maxWarnings {
		return
	}
	if text := fmt.Sprintf(format, args...); !slices.Contains(*w, text) {
		*w = append(*w, text)
	}
}

// wiringWarnings says where a proxy keeps the policies from doing their work.
func wiringWarnings(policies []metrics.Policy) (w warnings) {
	for _, p := range policies {
		for _, member := range p.Members {
			advice, idle := member.UntrustedProxy(), member.Unreported()
			w.add(advice != "", "%s", advice)
			w.add(len(idle) > 0, "Traefik's forwardAuth reports no responses, so these parts of policy %s guard nothing behind it: %s. Pass its requests through hop.Caddyfile instead.",
				p.Name, strings.Join(idle, ", "))
		}
	}
	return w
}

// banWarnings says how a ban that is not yet made would do more, or less, than its key as written seems to.
func (b Backend) banWarnings(policies []metrics.Policy, keyer *request.Keyer, written string, planned Ban) []string {
	var w warnings
	k := planned.Key
	if keyer == nil {
		w.aboutWidth(k, written)
	}
	for _, old := range b.listed(b.covering(planned.Policy, b.Engine.DigestKey().Decrypt(k)), usualBans) {
		w.add(old.Key == k && old.Policy == planned.Policy && old.SecondsLeft > planned.SecondsLeft,
			"%v is banned until %s already. This shortens that ban.", k, old.Until.Format(time.RFC3339))
	}
	for _, p := range policies {
		for _, member := range p.Members {
			w.add(member.Config().Shadow, "Policy %s is a shadow, and will still serve %v.", p.Name, k)
			if network, ok := k.Prefix(); ok {
				w.aboutPolicy(member, network)
			} else {
				w.add(!member.CanBan(keyer), "Policy %s has no rule with the key %v, and will still serve this client.", p.Name, keyer)
			}
		}
	}
	return w
}

func (w *warnings) aboutWidth(k key.Key, written string) {
	network, _ := k.Prefix()
	typed, _ := netip.ParsePrefix(strings.TrimSpace(written))
	if bits := network.Bits(); k.Is4() {
		w.add(bits < wideV4 || typed != typed.Masked(), "This bans all of %v: %s addresses.", k, humanize.Comma(1<<(32-bits)))
	} else {
		w.add(bits < wideV6 || typed != typed.Masked(), "This bans all of %v.", k)
	}
	client := request.ClientKey(network.Addr())
	w.add(client != k && client.Contains(k), "An IPv6 client usually holds all of %v, and the rest of that still passes. Ban it instead.", client)
}

func (w *warnings) aboutPolicy(p *engine.Policy, network netip.Prefix) {
	k, client := key.FromPrefix(network), request.ClientKey(network.Addr())
	w.add(p.TrustsProxyIn(network), "%v holds a trusted proxy. Its visitors are judged by their own addresses, so this shuts out only the requests for which it names none.", k)
	w.add(client.Contains(k) && p.Listing(network.Addr()) == lists.Allowed, "%v is on an allow list of policy %s, which will still serve it.", k, p.Name())
	if client.Contains(k) {
		w.add(p.Rank(client) == protect.Known, "%v is a known client: it has used the site outside attacks, and asks for no more than is ordinary.", client)
		return
	}
	for _, allowed := range p.Config().Allow {
		w.add(allowed.Overlaps(network), "%v is on an allow list of policy %s, which will still serve it.", key.FromPrefix(allowed), p.Name())
	}
	for _, e := range p.Top(traffic.ByNetwork).Entries {
		busy, _ := netip.ParsePrefix(e.Value) // a key wrote it
		w.add(e.Known > 0 && busy.Overlaps(network), "Known clients are using the site from %v.", busy)
	}
}

// quotaWarnings says what an unban by a rule, which may be "", does to the quotas that a key has drawn on.
func quotaWarnings(why Why, rule string) (w warnings) {
	for _, p := range why.Policies {
		for _, r := range p.Rules {
			drawn := r.quota && r.Used > 0
			w.add(drawn && r.Name == rule, "This resets quota %s of policy %s, of which %d is used.", r.Name, p.Name, r.Used)
			w.add(drawn && r.Name != rule, "Quota %s of policy %s stays at %d used. To reset it, name the client by that rule.", r.Name, p.Name, r.Used)
		}
	}
	return w
}

// stillRefused names what refuses a key after an unban, in any policy. A digest
// also stands for the address that earned its ban.
func (b Backend) stillRefused(who subject, lifted []Ban) []string {
	var w warnings
	policies := metrics.Policies(b.Engine)
	w.aboutRefusals(b.explain(policies, who))
	if _, network := who.key.Bits(); !network && len(lifted) > 0 && lifted[0].Client.IsValid() {
		w.aboutRefusals(b.explain(policies, subject{key: key.Network(lifted[0].Client, 32, 128)}))
	}
	return w
}

func (w *warnings) aboutRefusals(why Why) {
	for _, ban := range why.Bans {
		w.add(ban.Policy == "", "Still in force: %v is banned from every policy.", ban.Key)
		w.add(ban.Policy != "" && !ban.Void, "Still in force: %v is banned from policy %s.", ban.Key, ban.Policy)
	}
	for _, p := range why.Policies {
		w.add(!p.Shadow && p.Standing == "denied", "Still refused: %v is on a deny list of policy %s.", why.Key, p.Name)
		for _, r := range p.Rules {
			w.add(!p.Shadow && p.Standing != "allowed" && r.Enforcing && r.Limit > 0 && r.RetryAfter > 0,
				"Still refused by rule %s of policy %s, for %ds.", r.Name, p.Name, r.RetryAfter)
		}
	}
}
