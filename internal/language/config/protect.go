package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// ProtectRule stands for `protect` wherever a decision names its rule.
const ProtectRule = "protect"

// MaxReserves bounds the reserves of one policy, so that a set of them is one word.
const MaxReserves = 32

// Protect learns what the origin can take, and serves real users first.
type Protect struct {
	// The parts that identify a returning client, beside its address and its pass.
	// A cookie's name may end in *. Default: header:Authorization.
	Session []string `json:"session,omitempty"`
	// Shares of the origin that some requests can always have.
	Reserves []Reserve `json:"reserves,omitempty"`
	// The most requests in flight at the origin. Default: no bound.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// The longest that a request waits for its turn. Default: 1s.
	Queue Duration `json:"queue,omitempty"`
	// Learn and report, but hold and refuse nothing.
	Shadow bool `json:"shadow,omitempty"`
	Pos    Pos  `json:"-"`
}

// Reserve is a share of the origin for the requests that fit any of Match.
type Reserve struct {
	Percent float64 `json:"percent"`
	Match   []Match `json:"match"`
}

// WithDefaults returns p with every default filled in.
func (p Protect) WithDefaults() Protect {
	if len(p.Session) == 0 {
		p.Session = []string{"header:Authorization"}
	}
	p.Queue = cmp.Or(p.Queue, Duration(time.Second))
	return p
}

// ProtectOnly returns the configuration of `ccguard serve` without a rule file.
func ProtectOnly() *Config {
	return &Config{Policies: []Policy{{Name: DefaultPolicy, Protect: new(Protect)}}}
}

func (p *Policy) validateProtect(placeholders bool) error {
	x := p.Protect
	if x == nil {
		return nil
	}
	if i := slices.IndexFunc(p.Rules, func(r Rule) bool { return r.Name == ProtectRule }); i >= 0 {
		return inside(p.Rules[i].Pos, "rule", fault("", "`protect` goes by that name in logs and metrics; rename the rule"))
	}
	return inside(x.Pos, "protect", cmp.Or(
		x.validateSession(placeholders),
		x.validateReserves(placeholders),
		optional("max_concurrency", x.MaxConcurrency, 1, maxConcurrency),
		optional("queue", x.Queue, minQueue, maxQueue),
	))
}

func (p *Protect) validateSession(placeholders bool) error {
	if len(p.Session) > maxKeyParts {
		return fault("session", "a session has at most %d parts; remove some", maxKeyParts)
	}
	for _, word := range p.Session {
		if _, err := parsePart("session", word, placeholders); err != nil {
			return err
		}
		switch part, _ := request.ParsePart(word); {
		case !part.IdentifiesClient() || !part.ChosenByClient():
			return fault("session", "%.60q is not something that one client presents; write a part such as cookie:<name> or header:<name>", word)
		case strings.Contains(strings.TrimSuffix(word, "*"), "*"), strings.HasSuffix(word, "*") && part.Kind != request.Cookie:
			return fault("session", "%.60q has a * that stands for nothing; only a cookie's name may end in one", word)
		}
	}
	return nil
}

func (p *Protect) validateReserves(placeholders bool) error {
	if len(p.Reserves) > MaxReserves {
		return fault("reserve", "protect holds at most %d reserves; merge some", MaxReserves)
	}
	total := 0.0
	for _, r := range p.Reserves {
		if total += r.Percent; r.Percent <= 0 || len(r.Match) == 0 {
			return fault("reserve", "a reserve needs a percentage above 0 and a condition; write `reserve 10%% { path /webhooks/* }` on three lines")
		}
		if err := validateMatches("reserve", r.Match, placeholders); err != nil {
			return err
		}
	}
	if total > 100 {
		return fault("reserve", "the reserves add up to %.4g%% of the origin; lower them to 100%% at most", total)
	}
	return nil
}
