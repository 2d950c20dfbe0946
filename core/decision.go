package core

import (
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

// Decision is a Guard's answer to one request.
type Decision struct {
	Verdict Verdict
	// Rule names the rule that rejected or banned.
	Rule string
	// RetryAfter is how long a rejected or banned client must wait to pass, if
	// nobody else uses its key.
	RetryAfter time.Duration
}

// Allowed reports whether the request may go on.
func (d Decision) Allowed() bool { return d.Verdict == Allow }

// Verdict is what happens to a request, and why.
type Verdict uint8

// The verdicts.
const (
	// Allow lets the request go on.
	Allow = Verdict(engine.Allow)
	// Reject is for a request over a rule's limit.
	Reject = Verdict(engine.Reject)
	// Banned is for a key that a rule has banned.
	Banned = Verdict(engine.Banned)
	// Denied is for a client on the policy's Deny list.
	Denied = Verdict(engine.Denied)
)

// String returns "allow", "reject", "banned" or "denied".
func (v Verdict) String() string { return engine.Verdict(v).String() }
