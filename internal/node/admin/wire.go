package admin

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/stats/health"
)

// The package's types with JSON tags are the API's JSON and the output of --json, so their
// names are a public contract. An empty policy means every policy, and an empty
// rule in a ban means a manual one.

// Status answers GET status.
type Status struct {
	// Health is that of the policy which fares worst, and Outcomes the sum over those with `protect`.
	Health   Health         `json:"health"`
	Outcomes Outcomes       `json:"outcomes"`
	Policies []PolicyStatus `json:"policies"`
	// Admitted and Refused count each request once, however many of the policies it met.
	Admitted     uint64 `json:"admitted"`
	Refused      uint64 `json:"refused"`
	LastMinute   Point  `json:"last_minute"`
	Memory       Memory `json:"memory"`
	Bans         int    `json:"bans"`
	HeldRequests int    `json:"held_requests"`
	// Warnings say where the proxy is set up so that ccguard cannot do its work, in words that may change.
	Warnings []string `json:"warnings,omitempty"`
	// StateError is why bans are not being saved.
	StateError string `json:"state_error,omitempty"`
	Redis      *Redis `json:"redis,omitempty"`
}

// Health is the judgement on a policy's site.
type Health struct {
	health.Verdict
	Policy string `json:"policy"`
}

// Outcomes say how requests have ended.
type Outcomes struct {
	SinceStart health.Outcomes `json:"since_start"`
	LastMinute health.Outcomes `json:"last_minute"`
}

// PolicyStatus counts from the start of the process.
type PolicyStatus struct {
	Name   string         `json:"name"`
	Health health.Verdict `json:"health"`
	// Outcomes needs `protect`.
	Outcomes        *Outcomes         `json:"outcomes,omitempty"`
	Admitted        uint64            `json:"admitted"`
	Refused         uint64            `json:"refused"`
	WouldRefuse     uint64            `json:"would_refuse"`
	Verdicts        map[string]uint64 `json:"verdicts"`
	DistinctClients int               `json:"distinct_clients"`
	UnderAttack     bool              `json:"under_attack"`
	AttackMode      string            `json:"attack_mode"`
	AttackSignal    string            `json:"attack_signal,omitempty"`
	Rules           []RuleStatus      `json:"rules"`
	Protect         *ProtectStatus    `json:"protect,omitempty"`
	DenyLists       Refusals          `json:"deny_lists"`
	// ManualBans includes the bans of rules that are no longer loaded.
	ManualBans Refusals `json:"manual_bans"`
}

// Refusals are those of one cause, and those that a shadow spared.
type Refusals struct {
	Refused     uint64 `json:"refused"`
	WouldRefuse uint64 `json:"would_refuse"`
}

// RuleStatus includes the requests that the rule's bans refused.
type RuleStatus struct {
	Name      string           `json:"name"`
	Algorithm config.Algorithm `json:"algorithm,omitempty"`
	Rate      config.Rate      `json:"rate,omitzero"`
	// Key has the parts that it counts by.
	Key []string `json:"key,omitempty"`
	// AdaptedRate is set while `adaptive` holds the limit below Rate.
	AdaptedRate config.Rate `json:"adapted_rate,omitzero"`
	Action      string      `json:"action"`
	When        string      `json:"when,omitempty"`
	Shadow      bool        `json:"shadow,omitempty"`
	Saturated   bool        `json:"saturated,omitempty"`
	Refused     uint64      `json:"refused"`
	WouldRefuse uint64      `json:"would_refuse"`
}

// Memory is the per-client state of all policies.
type Memory struct {
	Bytes     int64  `json:"bytes"`
	Ceiling   int64  `json:"ceiling"`
	Keys      int    `json:"keys"`
	Evictions uint64 `json:"evictions"`
}

// Redis is the state of the circuit breaker.
type Redis struct {
	Up    bool      `json:"up"`
	Since time.Time `json:"since,omitzero"`
	Sync  string    `json:"sync"`
	Error string    `json:"error,omitempty"`
}

// Bans answers GET bans.
type Bans struct {
	Total int   `json:"total"`
	Bans  []Ban `json:"bans"`
}

// Ban is a ban that has not ended, and the answer to POST ban and POST restore.
type Ban struct {
	Key         key.Key    `json:"key"`
	Policy      string     `json:"policy"`
	Rule        string     `json:"rule"`
	Client      netip.Addr `json:"client,omitzero"`
	Until       time.Time  `json:"until"`
	SecondsLeft int        `json:"seconds_left"`
	Repeat      int        `json:"repeat"`
	// Void means that its policy is not loaded, so that it refuses nobody.
	Void bool `json:"void,omitempty"`
	// Warnings say how POST ban does more or less than it seems to, in words that may change.
	Warnings []string `json:"warnings,omitempty"`
}

// Unbanned answers POST unban.
type Unbanned struct {
	Key    key.Key `json:"key"`
	Lifted int     `json:"lifted"`
	// Bans are the first hundred of those.
	Bans []Ban `json:"bans"`
	// Remaining are the bans that still cover the key: wider, or of every policy.
	Remaining []Ban `json:"remaining"`
	// Warnings name the key's quotas, and all that still refuses it in any policy, in words that may change.
	Warnings []string `json:"warnings,omitempty"`
}

// Why answers GET and POST why. For a key that is neither one client's address
// nor made from values, it has only Bans, and the policies whose lists hold some of it.
type Why struct {
	Key      key.Key     `json:"key"`
	Address  netip.Addr  `json:"address"`
	Bans     []Ban       `json:"bans"`
	Policies []PolicyWhy `json:"policies"`
}

// PolicyWhy is where a client stands with one policy.
type PolicyWhy struct {
	Name string `json:"name"`
	// Standing is "allowed" or "denied" by a list, "banned", "limited" by a rule, or "clear".
	// For an address it is "unknown" in place of "clear" if a rule counts by something else.
	Standing string `json:"standing"`
	// Caveats say what Standing leaves out, in words that may change.
	Caveats []string `json:"caveats,omitempty"`
	// Shadow means that the policy only reports that standing.
	Shadow  bool        `json:"shadow,omitempty"`
	Rules   []RuleWhy   `json:"rules"`
	Protect *ProtectWhy `json:"protect,omitempty"`
}

// RuleWhy holds for requests that the rule matches.
type RuleWhy struct {
	Name string `json:"name"`
	// Summary says the rest in words, which may change.
	Summary    string `json:"summary"`
	Limit      int    `json:"limit"`
	Remaining  int    `json:"remaining"`
	RetryAfter int    `json:"retry_after"`
	Strikes    int    `json:"strikes"`
	Enforcing  bool   `json:"enforcing"`
	// ByAddress is false if the key has parts that an address does not tell.
	ByAddress bool `json:"by_address"`
	// Used is the count, and Reset the seconds until it falls.
	Used  int `json:"used"`
	Reset int `json:"reset"`
	// Fleet means that the count is that of all nodes.
	Fleet bool `json:"fleet"`
	// Unban is set while the rule refuses the client, if an unban of that key would let it in.
	Unban key.Key `json:"unban,omitzero"`

	quota bool
}

// Order is the body of every POST.
type Order struct {
	Policy   string `json:"policy,omitempty"`
	Key      string `json:"key,omitempty"`
	Duration string `json:"duration,omitempty"`
	Mode     string `json:"mode,omitempty"`
	// Rule and Values take the place of Key: a value for each part of that rule's key.
	Rule   string   `json:"rule,omitempty"`
	Values []string `json:"values,omitempty"`
	// Ban is for POST restore: one that an unban has lifted.
	Ban *Ban `json:"ban,omitempty"`
	// DryRun makes POST ban and POST unban answer without acting.
	DryRun bool `json:"dry_run,omitempty"`
}

type failure struct {
	Error string `json:"error"`
}
