package replay

import (
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

// Report is the result of a run. Its JSON form is a public contract. Whatever
// a client wrote has been through accesslog.Printable.
type Report struct {
	Log Log `json:"log"`
	Result
	// Clients are those hit hardest, and MoreClients is how many others were hit.
	Clients     []Client `json:"clients"`
	MoreClients int64    `json:"more_clients,omitempty"`
	pageClients []Client
	// Paths and Agents are those with most requests.
	Paths    []Share     `json:"paths"`
	Agents   []Share     `json:"agents"`
	Timeline Timeline    `json:"timeline"`
	Compare  *Comparison `json:"compare,omitempty"`
}

// Log describes the input.
type Log struct {
	Files []string `json:"files"`
	accesslog.Stats
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Clients is the number of IPv4 addresses, IPv6 /64 networks and host names.
	Clients int64 `json:"clients"`
	// Exact is false when there were too many clients to follow them all. Their
	// number is then an estimate, and each one's counts are lower bounds.
	Exact bool `json:"exact"`
	// ProxyWarnings say why the clients seem to be a proxy that the rules do not trust.
	ProxyWarnings []string `json:"proxy_warnings,omitempty"`
}

// Result is what one rule file did.
type Result struct {
	Config   string   `json:"config"`
	Policy   string   `json:"policy"`
	Verdicts Verdicts `json:"verdicts"`
	Refused  int64    `json:"refused"`
	// Shadowed counts admitted requests that a shadow rule would have refused.
	Shadowed int64 `json:"shadowed"`
	// Attacks is how often the attack state started.
	Attacks int64        `json:"attacks"`
	Rules   []RuleResult `json:"rules"`
	Gaps    []Gap        `json:"gaps"`
	// NotDownloaded names the lists with URLs that were taken as empty.
	NotDownloaded []string `json:"lists_not_downloaded,omitempty"`
}

// Verdicts counts requests by verdict.
type Verdicts struct {
	Allow     int64 `json:"allow"`
	Delay     int64 `json:"delay"`
	Reject    int64 `json:"reject"`
	Challenge int64 `json:"challenge"`
	Banned    int64 `json:"banned"`
	Denied    int64 `json:"denied"`
}

func (v *Verdicts) add(verdict core.Verdict) {
	*[...]*int64{
		core.Allow: &v.Allow, core.Delay: &v.Delay, core.Reject: &v.Reject,
		core.Challenge: &v.Challenge, core.Banned: &v.Banned, core.Denied: &v.Denied,
	}[verdict]++
}

// RuleResult is what one rule did.
type RuleResult struct {
	Name  string `json:"name"`
	Limit string `json:"limit"`
	// Terms has the rest of the rule in short: its key, its action, and when it applies.
	Terms string `json:"terms"`
	// Refused includes the requests made during the rule's bans.
	Refused  int64 `json:"refused"`
	Delayed  int64 `json:"delayed"`
	Shadowed int64 `json:"shadowed"`
	// Bans is how many bans the rule started, or in shadow would have.
	Bans   int64 `json:"bans"`
	shadow bool
	// referred means that it refused a request with a Referer, which may have been a page's asset.
	referred bool
}

// Gap is something that the rules need and the log lacks.
type Gap struct {
	// Where is "rule <name>", or another line of the rule file.
	Where string `json:"where"`
	Needs string `json:"needs"`
	// Requests is how many requests lack it.
	Requests int64  `json:"requests"`
	Effect   string `json:"effect"`
}

// Client is what became of one client's requests.
type Client struct {
	Client   string `json:"client"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
	Shadowed int64  `json:"shadowed"`
	// RefusedByOther is the refusals of the compared rule file, and Differing
	// the requests that only one of the two refused.
	RefusedByOther int64 `json:"refused_by_other"`
	Differing      int64 `json:"differing"`

	// The rest describes the requests that were refused or, if none was, those in shadow. In a
	// Comparison, it is those that either file refused. Rules has both kinds.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Rules []string  `json:"rules"`
	// ShadowRules are those of Rules that refused nothing in earnest.
	ShadowRules []string        `json:"shadow_rules,omitempty"`
	AskedFor    []ranking.Count `json:"asked_for"`
	UserAgent   string          `json:"user_agent"`
}

// Share is what became of the requests with one path or user agent. Among thousands of those, the counts are lower bounds.
type Share struct {
	Text     string `json:"text"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
	Shadowed int64  `json:"shadowed"`
}

// Comparison sets a second rule file against the first.
type Comparison struct {
	Result
	Both       int64 `json:"refused_by_both"`
	OnlyFirst  int64 `json:"refused_only_by_first"`
	OnlySecond int64 `json:"refused_only_by_other"`
	// Clients are those treated most differently, and MoreClients is how many others differ.
	Clients     []Client `json:"clients"`
	MoreClients int64    `json:"more_clients,omitempty"`
	pageClients []Client
}

func (c *Comparison) add(o outcome) {
	switch {
	case o.onlyFirst():
		c.OnlyFirst++
	case o.onlySecond():
		c.OnlySecond++
	case o.refused:
		c.Both++
	}
}
