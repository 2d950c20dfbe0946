package cli

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

// prose collects indented sentences.
type prose struct{ strings.Builder }

func (p *prose) say(depth int, format string, args ...any) {
	fmt.Fprintf(p, strings.Repeat("  ", depth)+format+"\n", args...)
}

// sayIf is say for a setting that may be absent.
func (p *prose) sayIf(set bool, depth int, format string, args ...any) {
	if set {
		p.say(depth, format, args...)
	}
}

func describeConfig(c *config.Config) string {
	p := new(prose)
	p.say(0, "State for all clients takes at most %v.", config.Size(c.Ceiling()))
	if x := c.ExtAuthz; x != nil {
		security := "without TLS"
		if x.ClientCA != "" {
			security = "over TLS, with a client certificate"
		} else if x.Cert != "" {
			security = "over TLS"
		}
		p.say(0, "Envoy connects to %s, %s.", x.Listen, security)
	}
	if f := c.ForwardAuth; f != nil {
		p.say(0, "Traefik's forwardAuth connects to %s.", f.Listen)
	}
	if a := c.Admin; a != nil && a.Listen != config.AdminOff {
		p.say(0, "Metrics, API and dashboard are on %s.", a.Listen)
		p.sayIf(a.Token != "", 1, "They need the token.")
	}
	for _, g := range c.Proxies() {
		p.sayIf(!g.Empty(), 0, "The client is read from %s when the peer is one of %s.", g.Header, addressList(g.Networks, g.Files))
	}
	p.sayIf(c.Resolver == crawler.Off, 0, "No crawler is verified.")
	p.sayIf(c.Resolver != crawler.Off && c.Resolver != "", 0, "Crawlers are verified through the DNS server %s.", c.Resolver)
	p.sayIf(len(c.GeoDB) > 0, 0, "Countries and AS numbers come from %s.", strings.Join(c.GeoDB, ", "))
	p.sayIf(c.JA4Header != "", 0, "A proxy gives the TLS fingerprint in %s.", c.JA4Header)
	p.sayIf(len(c.Notify) > 0, 0, "Webhooks that hear of the start and the end of each attack: %d.", len(c.Notify))
	if c.Redis != nil {
		p.redis(c.Redis.WithDefaults())
	}
	for i := range c.Policies {
		p.policy(&c.Policies[i], c.Redis)
	}
	return p.String()
}

func (p *prose) redis(r config.Redis) {
	mode := "nodes decide from memory and reconcile in the background"
	if r.Sync == config.SyncStrict {
		mode = fmt.Sprintf("each request waits up to %v for it", r.Timeout)
	}
	p.say(0, "Counts and bans are shared through Redis, under the prefix %q: %s.", r.Prefix, mode)
	p.sayIf(r.OnError == config.OnErrorLocal, 1, "While it is down, each node limits by itself.")
	p.sayIf(r.OnError == config.OnErrorReject, 1, "While it is down, requests that need it are refused.")
}

func (p *prose) policy(policy *config.Policy, redis *config.Redis) {
	shared := redis != nil
	p.say(0, "\npolicy %s", policy.Name)
	p.sayIf(policy.Shadow, 1, "Shadow: reports what it would refuse, and admits everything.")
	allowed, denied := addressList(policy.Allow, policy.AllowFiles), addressList(policy.Deny, policy.DenyFiles)
	p.sayIf(allowed != "", 1, "Always admits %s.", allowed)
	p.sayIf(denied != "", 1, "Answers 403 to %s.", denied)
	for _, skip := range policy.Skip {
		if len(skip.Not) == 1 && reflect.DeepEqual(skip, config.Match{Not: skip.Not}) {
			p.say(1, "Its rules apply only when %s.", conditions(skip.Not[0]))
		} else {
			p.say(1, "No rule applies when %s.", conditions(skip))
		}
	}
	p.sayIf(policy.QuotaHeaders != "", 1, "Responses carry %s quota headers.", policy.QuotaHeaders)
	p.sayIf(len(policy.CORS) > 0, 1, "Scripts from %s may read refusals and quota headers.", strings.Join(policy.CORS, ", "))
	p.sayIf(policy.RefusalPage != "", 1, "Refused browsers get %s.", policy.RefusalPage)
	if policy.MayChallenge() {
		c := policy.ChallengeSettings()
		p.say(1, "A challenge takes %d bits of work. Its pass lasts %v, for up to %v.", c.Difficulty, c.PassTTL, c.PerPass)
		p.sayIf(c.Domain != "", 2, "One pass serves %s and its subdomains.", c.Domain)
	}
	if signals := attackSignals(policy); signals != "" {
		p.say(1, "It is under attack once %s, and until %v of calm.", signals, policy.AttackSettings().Calm)
		p.sayIf(shared, 2, "These signals stay per node.")
	}
	p.sayIf(len(policy.Rules) == 0 && policy.Protect == nil, 1, "It has no rules.")
	for _, r := range policy.Rules {
		p.rule(r.WithDefaults(), redis)
	}
	if policy.Protect != nil {
		p.protect(policy.Protect.WithDefaults(), shared)
	}
}

func challenges(r config.Rule) bool { return r.Action == config.ActionChallenge }

// listedNetworks is how many networks a sentence names before it counts the rest.
const listedNetworks = 8

func addressList(networks config.Prefixes, files []string) string {
	items := strings.Fields(networks[:min(len(networks), listedNetworks)].String())
	if more := len(networks) - listedNetworks; more > 0 {
		items = append(items, fmt.Sprintf("%d more", more))
	}
	for _, file := range files {
		items = append(items, "the addresses in "+lists.Name(file))
	}
	return strings.Join(items, ", ")
}

func attackSignals(p *config.Policy) string {
	u := p.AttackSettings()
	var signals []string
	add := func(set bool, signal string) {
		if set {
			signals = append(signals, signal)
		}
	}
	add(p.Protect != nil && !p.Protect.Shadow && !p.Shadow, "protect turns requests away")
	add(u.Requests.Count > 0, "requests pass "+u.Requests.String())
	add(u.Clients.Count > 0, "distinct clients pass "+u.Clients.String())
	add(u.Latency > 0, "the origin's p90 passes "+u.Latency.String())
	add(u.Errors > 0, fmt.Sprintf("5xx responses pass %g%%", u.Errors))
	add(u.CPU > 0, fmt.Sprintf("CPU use passes %g%%", u.CPU))
	return strings.Join(signals, " or ")
}

// conditions puts one block of matcher lines into words.
func conditions(m config.Match) string {
	var all []string
	is := func(subject string, values []string) {
		if len(values) > 0 {
			all = append(all, subject+" is "+strings.Join(values, " or "))
		}
	}
	is("the method", m.Method)
	is("the host", m.Host)
	is("the path", m.Path)
	if m.PathRegexp != "" {
		all = append(all, "the path matches "+m.PathRegexp)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Header)) {
		switch values := m.Header[name]; {
		case values == nil:
			is(name, []string{"absent"})
		case len(values) == 0:
			is(name, []string{"present"})
		default:
			is(name, values)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.HeaderRegexp)) {
		all = append(all, name+" matches "+m.HeaderRegexp[name])
	}
	for _, name := range slices.Sorted(maps.Keys(m.Query)) {
		is("the query's "+name, m.Query[name])
	}
	if m.Query != nil && len(m.Query) == 0 {
		all = append(all, "there is no query")
	}
	if len(m.ClientIP) > 0 {
		all = append(all, "the client is one of "+addressList(m.ClientIP, nil))
	}
	for part, values := range m.Choices() {
		is("the client's "+part.String(), values)
	}
	if slices.Contains(m.Crawler, crawler.Any) {
		is("the client", []string{"a verified crawler"})
	} else {
		is("the client's verified search engine", m.Crawler)
	}
	for _, l := range m.Listed {
		all = append(all, l.Part+" is listed in "+lists.Name(l.File))
	}
	for _, not := range m.Not {
		all = append(all, "not ("+conditions(not)+")")
	}
	return strings.Join(all, " and ")
}
