package admin

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The types in this file are the API's JSON and the output of --json, so their
// names are a public contract. An empty policy means every policy, and an empty
// rule in a ban means a manual one.

// Status answers GET status.
type Status struct {
	Policies     []PolicyStatus `json:"policies"`
	Memory       Memory         `json:"memory"`
	Bans         int            `json:"bans"`
	HeldRequests int            `json:"held_requests"`
	// StateError is why bans are not being saved.
	StateError string `json:"state_error,omitempty"`
	Redis      *Redis `json:"redis,omitempty"`
}

// PolicyStatus counts from the start of the process.
type PolicyStatus struct {
	Name            string            `json:"name"`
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
}

// RuleStatus includes the requests that the rule's bans refused.
type RuleStatus struct {
	Name      string           `json:"name"`
	Algorithm config.Algorithm `json:"algorithm,omitempty"`
	Rate      config.Rate      `json:"rate,omitzero"`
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

// Top answers GET top.
type Top struct {
	ByRequests []Talker `json:"by_requests"`
	ByRefusals []Talker `json:"by_refusals"`
}

// Talker is a busy client. Path and UserAgent are its own text, with whatever
// is not printable escaped.
type Talker struct {
	Key       key.Key `json:"key"`
	Policy    string  `json:"policy"`
	Count     uint64  `json:"count"`
	Path      string  `json:"path"`
	UserAgent string  `json:"user_agent"`
}

// Bans answers GET bans.
type Bans struct {
	Total int   `json:"total"`
	Bans  []Ban `json:"bans"`
}

// Ban is a ban in force, and the answer to POST ban.
type Ban struct {
	Key         key.Key    `json:"key"`
	Policy      string     `json:"policy"`
	Rule        string     `json:"rule"`
	Client      netip.Addr `json:"client,omitzero"`
	Until       time.Time  `json:"until"`
	SecondsLeft int        `json:"seconds_left"`
	Repeat      int        `json:"repeat"`
}

// Unbanned answers POST unban.
type Unbanned struct {
	Key    key.Key `json:"key"`
	Lifted int     `json:"lifted"`
	// Remaining are the bans that still cover the key: wider, or of every policy.
	Remaining []Ban `json:"remaining"`
}

// Why answers GET why.
type Why struct {
	Address  netip.Addr  `json:"address"`
	Bans     []Ban       `json:"bans"`
	Policies []PolicyWhy `json:"policies"`
}

// PolicyWhy is where an address stands with one policy.
type PolicyWhy struct {
	Name string `json:"name"`
	// Standing is "allowed" or "denied" by a list, "banned", "limited" by a rule, or "clear".
	Standing string `json:"standing"`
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
}

// Order is the body of every POST.
type Order struct {
	Policy   string `json:"policy,omitempty"`
	Key      string `json:"key,omitempty"`
	Duration string `json:"duration,omitempty"`
	Mode     string `json:"mode,omitempty"`
}

type failure struct {
	Error string `json:"error"`
}
