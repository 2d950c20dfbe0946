package engine

import (
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// EventKind says what happened, and so which fields of an Event are set.
type EventKind uint8

// The kinds of event. All have Policy, which is empty where they concern every policy.
const (
	// EventRefused is a sample, at most one a second for each rule: Rule, Client, Verdict, Shadow.
	EventRefused EventKind = iota
	// EventBanned has Ban, Rule, Key, Client, Shadow and Remote.
	EventBanned
	// EventUnbanned has Key, Lifted and Remote, and the Rule by which the key was named, if any.
	EventUnbanned
	// EventAttack is the signals turning the state on or off: On, Signal.
	EventAttack
	// EventMode is an operator overriding the signals: Mode, Remote.
	EventMode
	// EventSaturated is a sketch filling up or recovering: Rule, On.
	EventSaturated
	// EventList is a list file that was read again or could not be: List, Err.
	EventList
	// EventGeo is a file of geo_db that was read again or, with Err, could not be.
	EventGeo
	// EventReportsMissing is `protect` finding that a proxy reports no responses, or does again: On.
	EventReportsMissing
	// EventLeasesUnreported is the same finding for `concurrency`: On.
	EventLeasesUnreported
	// EventMalformedHeader is a trusted proxy that keeps sending a client_ip_header with no address: Err.
	EventMalformedHeader
	// EventUnreported is a Rule that needs responses, and meets a proxy that never reports them.
	EventUnreported
	// EventUntrustedProxy is a Client that seems to be a proxy, with the remedy in Err.
	EventUntrustedProxy
)

// Event is something for a log, a state file or other nodes.
type Event struct {
	Kind         EventKind
	Policy, Rule string
	Ban          Ban
	Key          key.Key
	// Lifted also holds ended bans that were remembered for escalation.
	Lifted  []Ban
	Client  netip.Addr
	Verdict Verdict
	// Shadow marks what only would have happened, and Remote what did not start in this process.
	Shadow, Remote bool
	On             bool
	Mode           Mode
	Signal         string
	List           string
	Err            error
}

func (e *Engine) emit(event Event) {
	if e.options.OnEvent != nil {
		e.options.OnEvent(event)
	}
}
