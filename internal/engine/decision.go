package engine

import (
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/limits/queue"
)

// Verdict is what happens to a request.
type Verdict uint8

// The verdicts. Those after Delay are refusals.
const (
	Allow Verdict = iota
	Delay
	Reject
	Challenge
	Banned
	Denied
	Shed
	verdictCount
)

var verdictNames = [verdictCount]string{"allow", "delay", "reject", "challenge", "banned", "denied", "shed"}

func (v Verdict) String() string { return verdictNames[v] }

// Refuses reports whether the request must not reach the origin.
func (v Verdict) Refuses() bool { return v > Delay }

// Decision is a policy's answer to one request. Decide overwrites it and reuses
// its slices, so a caller that keeps one around allocates nothing.
type Decision struct {
	Verdict Verdict
	// Shadow is the verdict that a shadow rule or policy would have given an
	// admitted request, and otherwise Allow.
	Shadow Verdict
	// Rule is the rule behind Verdict or, for an allowed request, behind Shadow.
	// It is empty for lists and manual bans.
	Rule string
	// Wait is how long a refused client must wait to pass, or how long a delayed
	// request is held. It is 0 for a Challenge that no wait would lift.
	Wait time.Duration
	// Room is set for a browser that `protect` refuses.
	Room Room
	// Struck means that the refusal counts toward a ban.
	Struck bool
	// Client is the address that the policy took for the client.
	Client netip.Addr
	// Quotas has an entry for each enforcing rule that counts the request, if the
	// policy has quota_headers.
	Quotas []Quota
	// Receipt is what Observe needs once the response to an admitted request is known.
	Receipt Receipt
	// Place is set by the caller, or left nil to pass over `protect` and take no lease.
	Place *Place

	hold                *queue.Hold
	refusedWhenAttacked bool
}

func (d *Decision) reset(client netip.Addr) {
	d.Verdict, d.Shadow, d.Rule, d.Wait, d.Client = Allow, Allow, "", 0, client
	d.Quotas, d.Receipt.watched, d.Receipt.n = d.Quotas[:0], false, 0
	d.hold, d.refusedWhenAttacked, d.Struck, d.Room = nil, false, false, Room{}
}

// exhaustQuotas makes the quotas say what a ban means: nothing is left until it ends.
func (d *Decision) exhaustQuotas() {
	for i := range d.Quotas {
		d.Quotas[i].Remaining, d.Quotas[i].Reset = 0, d.Wait
	}
}

// RetryAfter returns the whole seconds, rounded up, after which a refused
// client passes. It is 0 for any other verdict, and if waiting will not help.
func (d *Decision) RetryAfter() int {
	if !d.Verdict.Refuses() || d.Verdict == Denied || d.Verdict == Challenge && d.Wait == 0 {
		return 0
	}
	return max(1, int((d.Wait+time.Second-1)/time.Second))
}

// Quota is where a key stands with one rule after a decision.
type Quota struct {
	Rule  string
	Limit int
	// Window is 0 for `concurrency`, whose Reset is 0 too unless it refuses.
	Window    time.Duration
	Remaining int
	// Reset is the time until more quota is available.
	Reset time.Duration
}
