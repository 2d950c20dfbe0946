package cluster

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The kinds of entry.
const (
	banEntry   = "ban"
	unbanEntry = "unban"
	modeEntry  = "attack"
)

const (
	// unbanLife is the least time for which a node that was away can still learn of an unban.
	unbanLife = 30 * 24 * time.Hour
	// modeLife is how long a node that joins still takes up an attack mode.
	modeLife = 365 * 24 * time.Hour
)

// An entry is an event as the event log stores it. Its JSON is part of the format.
// Times are Unix milliseconds on Redis's clock, so the nodes' clocks do not matter.
type entry struct {
	// Kind ends in "/" and the ID of a cipher if Key is a digest, which that cipher has encrypted.
	Kind string `json:"kind"`
	// Node tells a node its own entries.
	Node   string     `json:"node"`
	At     int64      `json:"at,omitempty"`
	Policy string     `json:"policy,omitempty"`
	Key    key.Key    `json:"key,omitzero"`
	Client netip.Addr `json:"client,omitzero"`
	Rule   string     `json:"rule,omitempty"`
	Level  int        `json:"level,omitempty"`
	Until  int64      `json:"until,omitempty"`
	// Forget is when the event log may drop the entry.
	Forget int64  `json:"forget"`
	Mode   string `json:"mode,omitempty"`
}

// A notice is an event that waits to be written.
type notice struct {
	engine.Event
	// at is on the engine's clock. It is zero for an offer: old news, for an event log that may lack it.
	at time.Time
	// former, if set, is an entry with a plain digest, which is written anew in place of the Event.
	former *entry
}

// entryID has no spaces, which separate ids in events.lua.
func entryID(kind, policy string, k key.Key) string {
	return kind + ":" + url.QueryEscape(policy) + ":" + k.String()
}

// arguments returns the values with which events.lua writes a notice.
func (n *notice) arguments(node string, cipher *key.Cipher, now time.Time, offset time.Duration) []string {
	if e := n.former; e != nil {
		return append(e.arguments(cipher, nil), e.id(), "0", "0", "", "")
	}
	fleetTime := func(t time.Time) int64 { return t.Add(offset).UnixMilli() }
	e := entry{Node: node, Policy: n.Policy, Key: n.Key}
	if !n.at.IsZero() {
		e.At = fleetTime(n.at)
	}
	var lifted []string
	switch b := n.Ban; n.Kind {
	case engine.EventBanned:
		e.Kind, e.Client, e.Rule, e.Level = banEntry, b.Client, b.Rule, b.Level
		e.Until, e.Forget = fleetTime(b.Until), fleetTime(b.Forget)
	case engine.EventUnbanned:
		e.Kind, e.Rule, e.Forget = unbanEntry, n.Rule, fleetTime(now.Add(unbanLife))
		for _, b := range n.Lifted {
			e.Forget, lifted = max(e.Forget, fleetTime(b.Forget)), append(lifted, entryID(banEntry, b.Policy, cipher.Encrypt(b.Key)))
		}
	default:
		e.Kind, e.Forget, e.Mode = modeEntry, fleetTime(now.Add(modeLife)), n.Mode.String()
	}
	return e.arguments(cipher, lifted)
}

func (e *entry) id() string {
	id := entryID(e.Kind, e.Policy, e.Key)
	if e.Kind == unbanEntry && e.Rule != "" { // the reset of one quota must not replace that of another
		id += "#" + e.Rule
	}
	return id
}

func (e *entry) arguments(cipher *key.Cipher, lifted []string) []string {
	stored := *e
	stored.Key = cipher.Encrypt(e.Key)
	id := stored.id()
	if e.Key.IsDigest() {
		stored.Kind += "/" + cipher.ID()
	}
	text, _ := json.Marshal(stored) // every field can be written
	return []string{
		id, strconv.FormatInt(e.At, 10), strconv.FormatInt(e.Forget, 10), string(text), strings.Join(lifted, " "),
	}
}

func localTime(ms int64, offset time.Duration) time.Time { return time.UnixMilli(ms).Add(-offset) }

func (e *entry) ban(offset time.Duration) engine.Ban {
	return engine.Ban{
		Policy: e.Policy, Key: e.Key, Client: e.Client, Rule: e.Rule, Level: e.Level,
		Until: localTime(e.Until, offset), Forget: localTime(e.Forget, offset),
	}
}
