// Package lint finds what is valid in a configuration, but is unlikely to do what
// its author meant. `check` prints its warnings, and every load logs them.
package lint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// shortSecret is the length under which a secret is worth guessing: any pass lets its holder test guesses offline.
const shortSecret = 16

// Warnings takes a valid configuration, with its inline policies, and the lists that it names.
func Warnings(c *config.Config, named []*lists.List) []string {
	l := &linter{config: c}
	l.globals()
	for i := range c.Policies {
		l.policy(&c.Policies[i])
	}
	for _, list := range named {
		if entries, loaded := list.Size(); loaded && entries == 0 {
			l.warn("", "%s is empty, so it lists nobody", list.Name())
		}
	}
	return l.warnings
}

type linter struct {
	config   *config.Config
	warnings []string
}

func (l *linter) warn(pos config.Pos, format string, args ...any) {
	l.warnings = append(l.warnings, (&config.Error{Pos: pos, Problem: fmt.Sprintf(format, args...)}).Error())
}

func (l *linter) globals() {
	c := l.config
	for _, g := range c.Proxies() {
		if i := slices.IndexFunc(g.Networks, func(network netip.Prefix) bool { return network.Bits() == 0 }); i >= 0 {
			l.warn("", "trusted_proxies has %v, so any client can name its own address; list only your proxies", g.Networks[i])
		}
	}
	if secret, _ := c.Secret.Reveal(); secret != "" && len(secret) < shortSecret { // an unset variable is an error elsewhere
		l.warn(c.SecretPos, "secret is under %d characters, and whoever guesses it can forge passes; take one from `openssl rand -hex 16`", shortSecret)
	}
}

func (l *linter) policy(p *config.Policy) {
	c := l.config
	warn := func(pos config.Pos, problem string) { l.warn(pos, "policy %s: %s", p.Name, problem) }
	if l.lostProtect(p) {
		warn(p.Pos, "`protect` is off, since only a `ccguard` directive with no policy lines implies it; add the line `protect` to the block")
	}
	if p.Challenge != nil && !p.MayChallenge() {
		warn(p.Pos, "its `challenge` block has no effect; add `protect`, or give a rule `action challenge`")
	}
	if mistake := cmp.Or(pathMistake(p.Skip), narrowPath(p.Skip, false), pathMistake(p.Route), narrowPath(p.Route, true)); mistake != "" {
		warn(p.Pos, mistake)
	}
	if x := p.Protect; x != nil {
		for _, r := range x.Reserves {
			if mistake := pathMistake(r.Match); mistake != "" {
				warn(x.Pos, "reserve: "+mistake)
			}
		}
	}
	if (c.ExtAuthz != nil || c.ForwardAuth != nil) && c.JA4Header == "" && p.ID == "" && p.Reads(request.JA4) {
		warn(p.Pos, "ja4 is unknown for every request that a proxy asks about; have the proxy send it, and add `ja4_header <name>`")
	}
	if c.Resolver == crawler.Off && p.MatchesCrawlers() {
		warn(p.Pos, "`crawler` fits nobody under `resolver off`; remove one of them")
	}
	for _, r := range p.Rules {
		l.rule(p, r)
	}
}

func (l *linter) rule(p *config.Policy, r config.Rule) {
	warn := func(pos config.Pos, problem string) { l.warn(pos, "policy %s: rule %s: %s", p.Name, r.Name, problem) }
	if part := chosenPart(r); part != "" && !limitsAddresses(l.config, *p, r) {
		warn(r.Pos, "the client chooses "+part+", and gets a new quota with each new value; add a rule on client_ip for the same requests")
	}
	if mistake := cmp.Or(pathMistake(r.Match), narrowPath(r.Match, true)); mistake != "" {
		warn(r.Pos, mistake)
	}
	for i, cost := range r.Costs {
		// Another spelling of a path gains only where it would cost less.
		costsMore := cost.Units > 1 && !slices.ContainsFunc(r.Costs[i+1:], func(c config.Cost) bool { return len(c.Match) == 0 && c.Units >= cost.Units })
		if mistake := cmp.Or(pathMistake(cost.Match), narrowPath(cost.Match, costsMore)); mistake != "" {
			warn(cost.Pos, "cost: "+mistake)
		}
	}
	if keyedOnAnyHost(r) {
		warn(r.Pos, "where the proxy serves any Host, the client gets a new quota with each one; name the hosts in `match`, or use `key global`")
	}
	if r.Part != "client_ip" && slices.Contains(r.Key, r.Part) {
		warn(r.Pos, "each key has only one "+r.Part+", so it never refuses; take that part out of the key")
	}
	if r.Ban != nil && r.Action == config.ActionChallenge {
		warn(r.Pos, "challenges earn no strikes, so it never bans; put `ban` on a rule that rejects")
	}
	if (r.When != "" || r.Adaptive != 0) && !detectsAttacks(p) {
		warn(r.Pos, "it waits for an attack, which only `attack on` can declare; add `protect`, or signals in an `under_attack` block")
	}
}

func detectsAttacks(p *config.Policy) bool {
	signals := p.AttackSettings()
	return p.Protect != nil && !p.Protect.Shadow && !p.Shadow || signals != config.UnderAttack{Calm: signals.Calm}
}

// lostProtect reports whether p is the block of a Caddy directive whose requests no directive protects.
func (l *linter) lostProtect(p *config.Policy) bool {
	return p.ID != "" && p.Protect == nil && !isRateAlone(*p) &&
		!slices.ContainsFunc(l.config.Policies, func(other config.Policy) bool { return other.Protect != nil && covers(&other, p) })
}

// isRateAlone reports whether p is what `ccguard <rate>` stands for.
func isRateAlone(p config.Policy) bool {
	if len(p.Rules) != 1 {
		return false
	}
	plain := config.RateAlone(p.Rules[0].Rate)
	plain.Name, plain.Skip = p.Name, p.Skip // which `check` makes of the directive's matcher
	return written(p) == written(plain)
}

// written returns a policy's settings, without the IDs and positions that loading adds.
func written(p config.Policy) string {
	text, _ := json.Marshal(p) // plain data
	return string(text)
}

// covers reports whether outer is a directive that enforces, and sees all the requests of inner.
func covers(outer, inner *config.Policy) bool {
	rest, ok := strings.CutPrefix(inner.Name, outer.Name)
	return ok && (rest == "" || rest[0] == ' ') && outer.ID != "" && !outer.Shadow
}
