// Package ban keeps the keys that are shut out, and remembers them afterwards
// so that a repeat costs more.
package ban

import (
	"math/bits"
	"net/netip"
	"sync/atomic"
	"time"
	"unique"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// Ban is one record.
type Ban struct {
	// Policy is empty for a ban from every policy.
	Policy string
	Key    key.Key
	// Client is the address that earned the last strike. A manual ban has none.
	Client netip.Addr
	// Rule is empty for a manual ban.
	Rule  string
	Until time.Time
	// Level counts the repeats that came before this ban.
	Level int
	// Forget is when the record stops mattering to the next ban.
	Forget time.Time
}

// Scope is what a ban shuts a key out of. It also knows enough about its bans
// to spare most requests a lookup.
type Scope struct {
	policy string
	// A shadow scope's bans are never listed, and are the first to be evicted.
	shadow bool

	latest  atomic.Int64     // no ban lasts beyond this
	lengths [3]atomic.Uint64 // a bit for each length of network that was ever banned
	digests atomic.Bool      // a key that is no network was ever banned
}

// Scope returns the scope of a policy, or of all policies if it is empty.
func (l *List) Scope(policy string) *Scope {
	s, ok := l.scopes.Load(policy)
	if !ok {
		s, _ = l.scopes.LoadOrStore(policy, &Scope{policy: policy})
	}
	return s.(*Scope)
}

// NewShadowScope returns a scope of its own for bans that are only reported.
func NewShadowScope(policy string) *Scope { return &Scope{policy: policy, shadow: true} }

// Quiet reports that no ban in the scope is in force at now, in Unix nanoseconds.
func (s *Scope) Quiet(now int64) bool { return now >= s.latest.Load() }

// MayHoldDigests is false if no ban in force is of a digest, which spares a request the hashing.
func (s *Scope) MayHoldDigests(now int64) bool { return s.digests.Load() && !s.Quiet(now) }

func (s *Scope) note(k key.Key, until int64) {
	if length, ok := k.Bits(); ok {
		s.lengths[length/64].Or(1 << (length % 64))
	} else {
		s.digests.Store(true)
	}
	for old := s.latest.Load(); old < until && !s.latest.CompareAndSwap(old, until); {
		old = s.latest.Load()
	}
}

// Hit is a ban in force. The zero Hit is none.
type Hit struct {
	Until int64
	Rule  string
}

// Or returns the one that lasts longer.
func (h Hit) Or(other Hit) Hit {
	if other.Until > h.Until {
		return other
	}
	return h
}

// FindAddress returns the longest-lasting ban of any network around an address.
// As in lists, an IPv6 network holds no IPv4 address.
func (l *List) FindAddress(s *Scope, address key.Key, now int64) (hit Hit) {
	if s.Quiet(now) {
		return hit
	}
	for i := range s.lengths {
		for set := s.lengths[i].Load(); set != 0; set &= set - 1 {
			if network := address.Widen(i*64 + bits.TrailingZeros64(set)); network.Is4() == address.Is4() {
				hit = hit.Or(l.Find(s, network, now))
			}
		}
	}
	return hit
}

type subject struct {
	scope *Scope
	key   key.Key
}

type record struct {
	until, forget int64
	client        netip.Addr
	rule          unique.Handle[string]
	level         int
}

func (r record) manual() bool { return r.rule.Value() == "" }

func (r record) export(of subject) Ban {
	return Ban{
		Policy: of.scope.policy, Key: of.key, Client: r.client, Rule: r.rule.Value(),
		Until: time.Unix(0, r.until), Level: r.level, Forget: time.Unix(0, r.forget),
	}
}

// Shifted returns b as a clock that is ahead by d tells it.
func (b Ban) Shifted(d time.Duration) Ban {
	b.Until, b.Forget = b.Until.Add(d), b.Forget.Add(d)
	return b
}
