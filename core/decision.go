package core

import (
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

// Decision is a Guard's answer to one request.
type Decision struct {
	Verdict Verdict
	// Rule names the rule behind Verdict or, for an allowed request, behind Shadow.
	Rule string
	// RetryAfter is how long a refused client must wait to pass, if nobody else
	// uses its key.
	RetryAfter time.Duration
	// Delay is how long a request with the verdict Delay is to wait, at the most.
	Delay time.Duration
	// Shadow is the verdict that a shadow rule or policy would have given an
	// admitted request, and otherwise Allow.
	Shadow Verdict
}

func publicDecision(d *engine.Decision) Decision {
	if d.Verdict == engine.Delay {
		return Decision{Verdict: Delay, Rule: d.Rule, Delay: d.Wait, Shadow: Verdict(d.Shadow)}
	}
	return Decision{Verdict: Verdict(d.Verdict), Rule: d.Rule, RetryAfter: d.Wait, Shadow: Verdict(d.Shadow)}
}

// Allowed reports whether the request may go on, at once or after its Delay.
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
	// Denied is for a client on the policy's Deny list.
	Denied = Verdict(engine.Denied)
	// Shed is for a request that Protect has no room for.
	Shed = Verdict(engine.Shed)
)

// Refuses reports whether the request must not reach the origin.
func (v Verdict) Refuses() bool { return engine.Verdict(v).Refuses() }

// String returns the verdict's name in lower case, such as "allow".
func (v Verdict) String() string { return engine.Verdict(v).String() }
