package config

import (
	"cmp"
	"time"
)

// Ceiling returns the memory ceiling in bytes.
func (c *Config) Ceiling() int64 { return int64(cmp.Or(c.Memory, 64<<20)) }

// WithDefaults returns r with every default filled in.
func (r Redis) WithDefaults() Redis {
	r.Sync = cmp.Or(r.Sync, SyncAsync)
	r.Timeout = cmp.Or(r.Timeout, Duration(50*time.Millisecond))
	r.OnError = cmp.Or(r.OnError, OnErrorLocal)
	r.Prefix = cmp.Or(r.Prefix, "ccguard")
	return r
}

// ChallengeSettings returns the policy's challenge with every default filled in.
func (p *Policy) ChallengeSettings() Challenge {
	c := *cmp.Or(p.Challenge, &Challenge{})
	c.Difficulty = cmp.Or(c.Difficulty, 18)
	c.PassTTL = cmp.Or(c.PassTTL, Duration(time.Hour))
	c.PerPass = cmp.Or(c.PerPass, Rate{Count: 1500, Window: 5 * time.Minute})
	return c
}

// AttackSettings returns the policy's signals with every default filled in.
func (p *Policy) AttackSettings() UnderAttack {
	u := *cmp.Or(p.UnderAttack, &UnderAttack{})
	u.Calm = cmp.Or(u.Calm, Duration(time.Minute))
	return u
}

// WithDefaults returns r with every default that applies to it filled in.
func (r Rule) WithDefaults() Rule {
	if len(r.Key) == 0 {
		r.Key = []string{"client_ip"}
	}
	r.Prefix = cmp.Or(r.Prefix, &PrefixBits{V4: 32, V6: 64})
	r.Action = cmp.Or(r.Action, ActionReject)
	if fill := r.Algorithm.settings().fill; fill != nil {
		fill(&r)
	}
	if r.Ban != nil {
		r.Ban = &Ban{
			Duration: r.Ban.Duration,
			After:    cmp.Or(r.Ban.After, 5),
			Max:      cmp.Or(r.Ban.Max, max(r.Ban.Duration, Duration(24*time.Hour))),
		}
	}
	return r
}

// Standalone returns c with the listeners that `ccguard serve` has by default.
func (c Config) Standalone() *Config {
	c.ExtAuthz = cmp.Or(c.ExtAuthz, &ExtAuthz{Listen: "127.0.0.1:9191"})
	c.Admin = cmp.Or(c.Admin, &Admin{Listen: StandaloneAdmin})
	return &c
}

// StandaloneAdmin is the default address of the admin listener of `ccguard serve`.
const StandaloneAdmin = "127.0.0.1:9192"
