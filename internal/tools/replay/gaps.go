package replay

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// coverage counts requests by what their lines record.
type coverage map[accesslog.Fields]int64

// unlogged is the field of what no log records.
const unlogged = ^accesslog.Fields(0)

func (c coverage) lacking(needed accesslog.Fields) (requests int64) {
	for held, n := range c {
		if held&needed != needed {
			requests += n
		}
	}
	return requests
}

// What a replay does when the log lacks what a rule needs.
const (
	asAbsent  = "it is taken as absent"
	byAddress = "the client's address stands in for it"
)

// gapFinder walks the rules for what they read.
type gapFinder struct {
	coverage
	layout    *accesslog.Layout
	ja4Header string
	where     string
	found     []Gap
}

// gaps returns what the policy needs and some of the log's lines lack.
func gaps(global *config.Config, p *config.Policy, c coverage, layout *accesslog.Layout, did []RuleResult) []Gap {
	f := &gapFinder{coverage: c, layout: layout, ja4Header: global.JA4Header, found: []Gap{}}
	f.where = "trusted_proxies"
	for _, g := range global.Proxies() {
		if !g.Empty() {
			f.header(g.Header, "the proxy is taken for the client")
		}
	}
	if len(p.Allow)+len(p.AllowFiles)+len(p.Deny)+len(p.DenyFiles) > 0 {
		f.where = "allow and deny"
		f.part("client_ip", asAbsent)
	}
	f.where = "skip"
	f.matches(p.Skip)
	for i, r := range p.Rules {
		f.where = "rule " + r.Name
		if f.rule(r.WithDefaults()); did[i].Bans > 0 && did[i].referred {
			f.header("Accept", "a browser's refused images earn strikes as a program's requests do, so it may ban more than it would live")
		}
	}
	// The player has taken protect out of p.
	if slices.ContainsFunc(global.Policies, func(written config.Policy) bool {
		return written.Protect != nil && written.Name == p.Name && written.ID == p.ID
	}) {
		f.where = config.ProtectRule
		f.need(unlogged, "the origin's times under its limit", "a log cannot show protect, so it is left out")
	}
	f.where = "under_attack"
	signals := p.AttackSettings()
	if signals.Clients.Count > 0 {
		f.part("client_ip", asAbsent)
	}
	if signals.Latency > 0 {
		f.need(accesslog.Latency, "response times", "the latency signal does not see them")
	}
	if signals.CPU > 0 {
		f.need(unlogged, "the CPU load", "the cpu signal is never over")
	}
	return f.found
}

func (f *gapFinder) rule(r config.Rule) {
	f.matches(r.Match)
	for _, c := range r.Costs {
		f.matches(c.Match)
	}
	for _, part := range r.Key {
		f.part(part, byAddress)
	}
	if r.Part != "" {
		f.part(r.Part, asAbsent)
	}
	if r.Algorithm == config.Concurrency {
		f.need(accesslog.Latency, "response times", "each such request ends at once, so it refuses less than it would live")
	}
	if r.Algorithm != "" && (r.Rate.Window < time.Second || r.Algorithm == config.LeakyBucket) {
		f.need(accesslog.Fractions, "times finer than a second", "each second's requests arrive at once, so it refuses more than it would live")
	}
	if r.Action == config.ActionChallenge {
		f.need(unlogged, "the passes that browsers would earn", "nobody solves the challenge, so it refuses more than it would live")
	}
}

func (f *gapFinder) matches(anyOf []config.Match) {
	for _, m := range anyOf {
		if len(m.Host) > 0 {
			f.part("host", asAbsent)
		}
		if len(m.ClientIP) > 0 {
			f.part("client_ip", asAbsent)
		}
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(m.Header)), slices.Sorted(maps.Keys(m.HeaderRegexp))) {
			f.header(name, asAbsent)
		}
		for part := range m.Choices() {
			f.part(part.String(), asAbsent)
		}
		for _, l := range m.Listed {
			f.part(l.Part, asAbsent)
		}
		if len(m.Crawler) > 0 {
			f.need(unlogged, "the answers of DNS", "no crawler is verified")
		}
		f.matches(m.Not)
	}
}

func (f *gapFinder) part(text, effect string) {
	// The engine has accepted the text.
	part, _ := request.ParsePart(text)
	_, name, _ := strings.Cut(text, ":")
	switch part.Kind {
	case request.ClientIP:
		f.need(accesslog.Address, "the client's address", "each such request is a client of its own")
	case request.Country, request.ASN:
		f.need(accesslog.Address, "the client's address", effect)
	case request.JA4:
		if f.ja4Header == "" {
			f.need(unlogged, "the TLS fingerprint", effect)
		} else {
			f.header(f.ja4Header, effect)
		}
	case request.Host:
		f.need(accesslog.Host, "the host", effect)
	case request.Header:
		f.header(name, effect)
	case request.Cookie:
		if !f.layout.Logs("Cookie") {
			f.need(accesslog.Credentials, "the cookie "+name, effect)
		}
	case request.Fingerprint:
		f.need(accesslog.OtherHeaders, "the headers of the fingerprint", "the user agent alone stands in for them")
	case request.Placeholder:
		f.need(unlogged, "the placeholder "+text, effect)
	case request.Global, request.Path, request.Method, request.Query:
	}
}

func (f *gapFinder) header(name, effect string) {
	canonical := request.HeaderName(name).Canonical
	if !f.layout.Logs(canonical) {
		f.need(accesslog.HeaderField(canonical), "the header "+canonical, effect)
	}
}

func (f *gapFinder) need(field accesslog.Fields, what, effect string) {
	gap := Gap{Where: f.where, Needs: what, Requests: f.lacking(field), Effect: effect}
	if gap.Requests > 0 && !slices.Contains(f.found, gap) {
		f.found = append(f.found, gap)
	}
}
