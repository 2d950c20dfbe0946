package core

import (
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

// Decision is a Guard's answer to one request.
type Decision struct {
	Verdict Verdict
	// Rule names the rule behind Verdict or, for an allowed request, the shadow
	// rule that would have stopped it.
	Rule string
	// RetryAfter is how long a refused client must wait to pass, if nobody else
	// uses its key, or 0 if no wait will do. For Delay it is the longest that the
	// request will wait.
	RetryAfter time.Duration
	// One more word would keep a Decision out of registers, which slows DecideAddr by a fifth.
}

func publicDecision(d *engine.Decision) Decision { return Decision{Verdict(d.Verdict), d.Rule, d.Wait} }

// Allowed reports whether the request may go on, at once or after a Delay.
func (d Decision) Allowed() bool { return !d.Verdict.Refuses() }

// Verdict is what happens to a request, and why.
type Verdict uint8

// The verdicts.
const (
	// Allow lets the request go on.
	Allow = Verdict(engine.Allow)
	// Delay lets the request go on after a wait in a queue.
	Delay = Verdict(engine.Delay)
	// Reject is for a request over a rule's limit.
	Reject = Verdict(engine.Reject)
	// Challenge is for a client that must earn a pass first.
	Challenge = Verdict(engine.Challenge)
	// Banned is for a key that is banned.
	Banned = Verdict(engine.Banned)
	// Denied is for a client on the policy's Deny list, a request that a rule with
	// `action deny` refuses, and one that is too long for the matchers.
	Denied = Verdict(engine.Denied)
	// Shed is for a request that Protect has no room for.
	Shed = Verdict(engine.Shed)
)

// Refuses reports whether the request must not reach the origin.
func (v Verdict) Refuses() bool { return engine.Verdict(v).Refuses() }

// String returns the verdict's name in lower case, such as "allow".
func (v Verdict) String() string { return engine.Verdict(v).String() }
