package config

import "slices"

// Policy is a set of lists and rules that decides requests.
type Policy struct {
	// Names the policy in metrics, logs and bans.
	Name string `json:"name,omitempty"`
	// Tells this policy's counts from those of others, across reloads and
	// nodes. Default: the name.
	ID string `json:"-"`
	// The matchers of the Caddy routes that lead to an inline policy. Only warnings read them.
	Route []Match `json:"-"`
	// Clients that pass over bans and rules.
	Allow      Prefixes `json:"allow,omitempty"`
	AllowFiles []string `json:"allow_files,omitempty"`
	// Clients that get 403.
	Deny      Prefixes `json:"deny,omitempty"`
	DenyFiles []string `json:"deny_files,omitempty"`
	// A request that fits any of these passes over the rules.
	Skip []Match `json:"skip,omitempty"`
	// A request must pass every rule that it matches.
	Rules []Rule `json:"rules,omitempty"`
	// Keeps the origin up, after the rules. An empty object has the defaults.
	Protect *Protect `json:"protect,omitempty"`
	// Report what would be refused, but admit everything.
	Shadow bool `json:"shadow,omitempty"`
	// "draft10" or "legacy" adds quota headers to responses.
	QuotaHeaders string `json:"quota_headers,omitempty"`
	// An HTML file that refused browsers get.
	RefusalPage string `json:"refusal_page,omitempty"`
	// Origins whose scripts may read refusals and quota headers, or "*" for all.
	CORS []string `json:"cors,omitempty"`
	// Tunes the proof of work.
	Challenge *Challenge `json:"challenge,omitempty"`
	// The signals that start the attack state.
	UnderAttack *UnderAttack `json:"under_attack,omitempty"`
	Pos         Pos          `json:"-"`
}

// RateAlone returns the policy of the directive `ccguard <rate>`.
func RateAlone(rate Rate) Policy {
	return Policy{Rules: []Rule{{Name: "limit", Algorithm: SlidingWindow, Rate: rate}}}
}

// MayChallenge reports whether anything in the policy can challenge a request.
func (p *Policy) MayChallenge() bool {
	return p.Protect != nil || slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Action == ActionChallenge })
}

// The words that settings choose between.
const (
	ActionReject    = "reject"
	ActionChallenge = "challenge"
	ActionDeny      = "deny"
	WhenUnderAttack = "under_attack"
	QuotaDraft10    = "draft10"
	QuotaLegacy     = "legacy"
	SyncAsync       = "async"
	SyncStrict      = "strict"
	OnErrorLocal    = "local"
	OnErrorReject   = "reject"
	AdminOff        = "off"
)

// Rule limits the requests that it matches, for each key.
type Rule struct {
	Name string `json:"name"`
	// Replaces the policy's ID for this rule's counts, so that they
	// outlast an edit to another rule of an inline Caddy policy.
	ID string `json:"-"`
	// The ID under which earlier releases kept them in Redis, if it was another.
	FormerID string `json:"-"`
	// The rule applies to a request that fits any of these; with none, to all.
	Match []Match `json:"match,omitempty"`
	// The parts that tell clients apart. Default: client_ip.
	Key []string `json:"key,omitempty"`
	// How much of an address identifies a client. Default: 32 and 64 bits.
	Prefix *PrefixBits `json:"prefix,omitempty"`
	// Only a rule whose action is "challenge" or "deny" may have none.
	Algorithm Algorithm `json:"algorithm,omitempty"`
	// The limit, such as "100/1m"; for a quota, "100/day"; for concurrency, "100".
	Rate Rate `json:"rate,omitzero"`
	// Sub-windows of a sliding_window. Default: 10.
	Buckets int `json:"buckets,omitempty"`
	// Capacity of a token_bucket. Default: the rate's count.
	Burst int `json:"burst,omitempty"`
	// The longest that a leaky_bucket holds a request. Default: 1s.
	Queue Duration `json:"queue,omitempty"`
	// Memory of a sketch. Default: 1MiB.
	Size Size `json:"size,omitempty"`
	// The part whose values a distinct rule counts.
	Part string `json:"part,omitempty"`
	// The IANA name of the zone on whose calendar a quota resets. Default: UTC.
	Timezone string `json:"timezone,omitempty"`
	// How much a request counts: the first of these that fits it, or else 1.
	Costs []Cost `json:"costs,omitempty"`
	// Count only requests answered with such a status: "401", "4xx".
	CountStatus []string `json:"count_status,omitempty"`
	// "reject" (default), "challenge" or "deny".
	Action string `json:"action,omitempty"`
	// Bans keys that keep being refused.
	Ban *Ban `json:"ban,omitempty"`
	// "under_attack" counts always and refuses only in that state.
	When string `json:"when,omitempty"`
	// The percentage of the limit toward which it falls under attack.
	Adaptive int `json:"adaptive,omitempty"`
	// Report what would be refused, but admit it.
	Shadow bool `json:"shadow,omitempty"`
	Pos    Pos  `json:"-"`
}

// PrefixBits is the length of the network that counts as one client.
type PrefixBits struct {
	V4 int `json:"v4"`
	V6 int `json:"v6"`
}

// Ban turns repeated refusals into a ban.
type Ban struct {
	// Length of the first ban. Each repeat doubles it.
	Duration Duration `json:"duration"`
	// The strike that bans. Default: 5.
	After int `json:"after,omitempty"`
	// The longest ban, and the clean time that resets the doubling. Default: 24h.
	Max Duration `json:"max,omitempty"`
}

// Challenge tunes the proof of work.
type Challenge struct {
	// Leading zero bits that a proof needs. Default: 18.
	Difficulty int `json:"difficulty,omitempty"`
	// How long a pass lasts. Default: 1h.
	PassTTL Duration `json:"pass_ttl,omitempty"`
	// The limit on each pass. Default: 1500/5m.
	PerPass Rate `json:"per_pass,omitzero"`
	// One pass serves this domain and its subdomains. Default: the host alone.
	Domain string `json:"domain,omitempty"`
}

// UnderAttack holds the signals that start the attack state. A zero one is unused.
type UnderAttack struct {
	// Requests, other than denied and banned ones.
	Requests Rate `json:"requests,omitzero"`
	// Distinct client addresses.
	Clients Rate `json:"clients,omitzero"`
	// The origin's 90th percentile.
	Latency Duration `json:"latency,omitempty"`
	// Percentage of the origin's responses that are 5xx.
	Errors float64 `json:"errors,omitempty"`
	// Percentage of the machine's or container's CPU in use.
	CPU float64 `json:"cpu,omitempty"`
	// The quiet time that ends the state. Default: 1m.
	Calm Duration `json:"calm,omitempty"`
}

// Match is a set of conditions that must all hold. Each has the meaning of
// Caddy's matcher of the same name.
type Match struct {
	Path       []string `json:"path,omitempty"`
	PathRegexp string   `json:"path_regexp,omitempty"`
	Method     []string `json:"method,omitempty"`
	Host       []string `json:"host,omitempty"`
	// A null list means that the header must be absent.
	Header       map[string][]string `json:"header,omitempty"`
	HeaderRegexp map[string]string   `json:"header_regexp,omitempty"`
	// An empty object, as opposed to none, means that there must be no query.
	Query    map[string][]string `json:"query,omitzero"`
	ClientIP Prefixes            `json:"client_ip,omitempty"`
	Listed   []Listed            `json:"listed,omitempty"`
	// The client's country, autonomous system and TLS fingerprint. An unknown one fits none.
	Country []string `json:"country,omitempty"`
	ASN     []string `json:"asn,omitempty"`
	JA4     []string `json:"ja4,omitempty"`
	// The client is a verified crawler of one of these search engines; "*" stands for all.
	Crawler []string `json:"crawler,omitempty"`
	// None of these may fit.
	Not []Match `json:"not,omitempty"`
}

// Listed holds when the value of a request's part is a line of a file.
type Listed struct {
	Part string `json:"part"`
	File string `json:"file"`
}
