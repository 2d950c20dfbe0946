package admin

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/stats/top"
	"github.com/ccguard/ccguard/internal/stats/traffic"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// The usual and the greatest length of each list.
const (
	usualTalkers = 10
	maxTalkers   = 100
)

// Top answers GET top.
type Top struct {
	By string `json:"by"`
	// Available are the choices of By that requests have had values for.
	Available    []string `json:"available"`
	Total        Traffic  `json:"total"`
	ByRequests   []Talker `json:"by_requests"`
	ByRefusals   []Talker `json:"by_refusals"`
	ByOriginTime []Talker `json:"by_origin_time"`
}

// Traffic is what requests came to in the last one to two minutes. The last three need `protect`.
type Traffic struct {
	Requests      uint64  `json:"requests"`
	Refused       uint64  `json:"refused"`
	WouldRefuse   uint64  `json:"would_refuse"`
	KnownRequests uint64  `json:"known_requests"`
	KnownRefused  uint64  `json:"known_refused"`
	OriginSeconds float64 `json:"origin_seconds"`
}

// Talker is a busy client, or another value. Value, Path and UserAgent may be a
// client's own text, with whatever is not printable escaped.
type Talker struct {
	Value string `json:"value"`
	// Key is Value, if that is a client or a network.
	Key key.Key `json:"key,omitzero"`
	// Policy is the one that refused most of it, or else saw most.
	Policy string `json:"policy"`
	// Count is the refusals in ByRefusals, with those of shadows, and otherwise the requests.
	Count uint64 `json:"count"`
	Traffic
	// Known and Heavy are what `protect` makes of a client. Only a client has what follows, too.
	Known     bool   `json:"known,omitempty"`
	Heavy     bool   `json:"heavy,omitempty"`
	Path      string `json:"path"`
	UserAgent string `json:"user_agent"`
}

// tally is one value's counts in several policies.
type tally struct {
	top.Counts
	// chief is its entry in the policy that refused most of it, or else saw most.
	chief  traffic.Entry
	policy string
}

func (b Backend) top(query url.Values) (Top, error) {
	policies, noPolicy := b.policies(query.Get("policy"))
	n, badLimit := limit(query, usualTalkers, maxTalkers)
	by, badAttribute := traffic.ParseAttribute(cmp.Or(query.Get("by"), traffic.ByClient.String()))
	if err := cmp.Or(noPolicy, badLimit, badAttribute); err != nil {
		return Top{}, err
	}
	tallies, total, available := mergeRankings(policies, by)
	list := func(measure, count func(*top.Counts) uint64) []Talker {
		slices.SortFunc(tallies, func(x, y *tally) int {
			return cmp.Or(cmp.Compare(measure(&y.Counts), measure(&x.Counts)), cmp.Compare(x.chief.Value, y.chief.Value))
		})
		talkers := []Talker{}
		for _, t := range tallies[:min(len(tallies), n)] {
			if measure(&t.Counts) > 0 {
				talkers = append(talkers, t.talker(policies, by, count(&t.Counts)))
			}
		}
		return talkers
	}
	requests := func(c *top.Counts) uint64 { return c.Requests }
	return Top{
		By: by.String(), Available: available, Total: trafficOf(&total),
		ByRequests:   list(requests, requests),
		ByRefusals:   list((*top.Counts).Refusals, (*top.Counts).Refusals),
		ByOriginTime: list(func(c *top.Counts) uint64 { return uint64(c.OriginTime) }, requests),
	}, nil
}

// mergeRankings counts a request once, however many of the policies it met.
func mergeRankings(policies []metrics.Policy, by traffic.Attribute) (tallies []*tally, total top.Counts, available []string) {
	add := func(sum *top.Counts, c top.Counts) {
		if len(policies) > 1 {
			c.Requests -= c.Repeats
		}
		sum.Add(&c, 1)
	}
	byValue := map[string]*tally{}
	var seen [traffic.Attributes]bool
	for _, p := range policies {
		ranking := p.Members[0].Top(by) // the members share it
		add(&total, ranking.Total)
		for a := range seen {
			seen[a] = seen[a] || ranking.Seen[a]
		}
		for _, e := range ranking.Entries {
			t := byValue[e.Value]
			if t == nil {
				t = &tally{chief: e, policy: p.Name}
				byValue[e.Value] = t
			}
			if add(&t.Counts, e.Counts); cmp.Or(cmp.Compare(e.Refusals(), t.chief.Refusals()), cmp.Compare(e.Requests, t.chief.Requests)) > 0 {
				t.chief, t.policy = e, p.Name
			}
		}
	}
	available = []string{}
	for a := range traffic.Attributes {
		if seen[a] {
			available = append(available, a.String())
		}
	}
	return slices.Collect(maps.Values(byValue)), total, available
}

func (t *tally) talker(policies []metrics.Policy, by traffic.Attribute, count uint64) Talker {
	talker := Talker{
		Value: accesslog.Printable(t.chief.Value), Policy: t.policy, Count: count, Traffic: trafficOf(&t.Counts),
		Path: accesslog.Printable(t.chief.Path), UserAgent: accesslog.Printable(t.chief.UserAgent),
	}
	if by == traffic.ByClient || by == traffic.ByNetwork {
		talker.Key, _ = key.Parse(t.chief.Value) // a key wrote it
	}
	if by != traffic.ByClient {
		return talker
	}
	// It may be known by its session or pass alone.
	talker.Known = 2*t.Known > t.Requests
	for _, p := range policies {
		for _, member := range p.Members {
			rank := member.Rank(talker.Key)
			talker.Known, talker.Heavy = talker.Known || rank == protect.Known, talker.Heavy || rank == protect.Heavy
		}
	}
	talker.Heavy = talker.Heavy || t.Flooding() && !t.chief.Refusal.Blanket
	talker.Known = talker.Known && !talker.Heavy
	return talker
}

// trafficOf keeps the parts within their whole, which separate samples may not.
func trafficOf(c *top.Counts) Traffic {
	requests := max(c.Requests, c.Refused)
	known := min(c.Known, requests)
	return Traffic{requests, c.Refused, c.WouldRefuse, known, min(c.KnownRefused, known), c.OriginTime.Seconds()}
}
