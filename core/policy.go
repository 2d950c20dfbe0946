package core

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
)

// Policy says whom a Guard admits.
type Policy struct {
	// Rules all apply: a request must pass each one that it matches.
	Rules []Rule
	// Protect learns what the origin can take, and in overload serves its real users
	// first. It needs to see responses, so Decide and DecideAddr pass over it.
	Protect bool
	// Allow passes over the rules, and Deny is refused. The longest prefix wins,
	// and Allow wins a tie.
	Allow, Deny []netip.Prefix
	// TrustedProxies are the peers whose X-Forwarded-For names the client.
	TrustedProxies []netip.Prefix
	// Memory is the ceiling in bytes for all that is kept about clients. It is
	// taken as needed. The default is 64 MiB.
	Memory int64
}

// Rule limits the requests that it matches, for each key.
type Rule struct {
	// Name starts with a letter, followed by letters, digits, '_', '-' or '.'.
	Name  string
	Limit Limit
	// Methods and Paths narrow the rule. Paths are patterns such as "/login*",
	// matched after normalisation. Empty means any.
	Methods, Paths []string
	// Key tells clients apart. Its parts are "client_ip" (the default), "global",
	// "host", "path", "method", "fingerprint", "header:<name>", "cookie:<name>"
	// and "query:<name>". An absent part is replaced by the client's address.
	// The addresses of an IPv6 /64 are one client.
	Key []string
	// Ban, if set, shuts a key out of the whole policy for that long once it has
	// been refused in five different seconds. Each repeat doubles it, up to a day.
	Ban time.Duration
}

// Limit is an algorithm and its rate.
type Limit struct{ rule config.Rule }

func limit(a config.Algorithm, count int, window time.Duration) Limit {
	return Limit{config.Rule{Algorithm: a, Rate: config.Rate{Count: count, Window: window}}}
}

// SlidingWindow admits at most count requests in any window. It counts in ten
// sub-windows, so quota returns up to a tenth of the window late.
func SlidingWindow(count int, window time.Duration) Limit {
	return limit(config.SlidingWindow, count, window)
}

// SlidingLog admits a request exactly when fewer than count were admitted in
// the window before it. It takes eight bytes for each of those.
func SlidingLog(count int, window time.Duration) Limit {
	return limit(config.SlidingLog, count, window)
}

// TokenBucket admits burst requests at once, and count per window in the long run.
func TokenBucket(count int, window time.Duration, burst int) Limit {
	l := limit(config.TokenBucket, count, window)
	l.rule.Burst = burst
	return l
}

func (p Policy) config() *config.Config {
	policy := config.Policy{Name: config.DefaultPolicy, Allow: p.Allow, Deny: p.Deny}
	if p.Protect {
		policy.Protect = new(config.Protect)
	}
	for _, r := range p.Rules {
		rule := r.Limit.rule
		rule.Name, rule.Key = r.Name, r.Key
		if len(r.Methods)+len(r.Paths) > 0 {
			rule.Match = []config.Match{{Method: r.Methods, Path: r.Paths}}
		}
		if r.Ban != 0 {
			rule.Ban = &config.Ban{Duration: config.Duration(r.Ban)}
		}
		policy.Rules = append(policy.Rules, rule)
	}
	return &config.Config{Memory: config.Size(p.Memory), TrustedProxies: p.TrustedProxies, Policies: []config.Policy{policy}}
}
