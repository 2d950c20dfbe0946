package engine

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Ban is one record of the ban list.
type Ban = ban.Ban

// maxManualBan keeps a ban's end far from the end of the clock.
const maxManualBan = 10 * 365 * 24 * time.Hour

// ErrNoPolicy is wrapped by errors about a policy that is not loaded.
var ErrNoPolicy = errors.New("no such policy")

func (e *Engine) checkPolicy(name string) error {
	if name != "" && len(e.policies(name)) == 0 {
		return fmt.Errorf("%w: %.200q", ErrNoPolicy, name)
	}
	return nil
}

// Ban shuts a key out of a policy, or out of all if that is empty, replacing any ban it had.
func (e *Engine) Ban(policy string, k key.Key, d time.Duration) (Ban, error) {
	if k == (key.Key{}) {
		return Ban{}, fmt.Errorf("%s is no client, so it cannot be banned", k)
	}
	return e.Impose(Ban{Policy: policy, Key: k.Unwrapped()}, d)
}

// CheckBan returns the error that Impose would.
func (e *Engine) CheckBan(policy string, d time.Duration) error {
	if d < time.Second || d > maxManualBan {
		return errors.New("a ban lasts from 1s to 3650d")
	}
	return e.checkPolicy(policy)
}

// Impose puts a ban in force for d from now, such as one that was lifted by
// mistake. It counts as manual unless it names a rule that bans.
func (e *Engine) Impose(b Ban, d time.Duration) (Ban, error) {
	if err := e.CheckBan(b.Policy, d); err != nil {
		return Ban{}, err
	}
	now, named := e.Now(), b.Rule
	b.Rule, b.Until, b.Forget = "", now.Add(d), now.Add(d)
	for _, p := range e.policies(b.Policy) {
		for _, r := range p.rules {
			if r.config.Name == named && r.config.Ban != nil {
				b.Rule, b.Forget = named, b.Until.Add(time.Duration(r.config.Ban.Max))
			}
		}
	}
	e.bans.Put(e.bans.Scope(b.Policy), b, now.UnixNano())
	e.banned(Event{Ban: b})
	return b, nil
}

// Restore takes in a ban from the state file or another node. Its policy need not be loaded.
func (e *Engine) Restore(b Ban) {
	if e.bans.Merge(e.bans.Scope(b.Policy), b, e.now()) {
		e.banned(Event{Ban: b, Remote: true})
	}
}

func (e *Engine) banned(event Event) {
	e.reserve()
	b := &event.Ban
	event.Kind, event.Policy, event.Rule, event.Key, event.Client = EventBanned, b.Policy, b.Rule, b.Key, b.Client
	e.emit(event)
}

// Unban lifts a key's bans in a policy, or in all if that is empty, and clears
// its strikes, and its counts but for quotas. An address or network also stands for the bans inside
// it, and for the automatic ones that it earned or lies in. It returns the
// records that went, including ended ones.
func (e *Engine) Unban(policy string, k key.Key) []Ban { return e.Lift(Event{Policy: policy, Key: k}) }

// Lift is the Unban of an event's Policy and Key, which may be Remote. If its Rule is a quota, that is reset too.
func (e *Engine) Lift(unban Event) []Ban {
	unban.Kind, unban.Lifted = EventUnbanned, e.bans.Remove(func(b Ban) bool { return lifts(unban.Policy, unban.Key, b) })
	for c, k := range e.Unbanned(unban) {
		c.Forget(k)
	}
	e.emit(unban)
	return unban.Lifted
}

// lifts reports whether an Unban of a key would lift b.
func lifts(policy string, k key.Key, b Ban) bool {
	concerns := func(k key.Key) bool {
		earner := request.ClientKey(b.Client)
		return b.Key == k || k.Contains(b.Key) || b.Rule != "" && (b.Key.Contains(k) || k.Contains(earner) || earner.Contains(k))
	}
	return (policy == "" || b.Policy == policy) && (concerns(k) || concerns(k.Unwrapped()))
}

// Unbanned yields the counts that an unban clears.
// A quota has been paid for, so it is among them only if it is named, and then for no other key.
func (e *Engine) Unbanned(unban Event) iter.Seq2[*Counter, key.Key] {
	keys := []key.Key{unban.Key}
	for _, b := range unban.Lifted {
		if b.Key != unban.Key {
			keys = append(keys, b.Key)
		}
	}
	return func(yield func(*Counter, key.Key) bool) {
		for _, p := range e.policies(unban.Policy) {
			for _, r := range p.counted {
				for _, k := range keys {
					if r.counter.Periodic != nil && (r.config.Name != unban.Rule || k != unban.Key) {
						continue
					}
					// A network stands for what the rule makes of a bare request from it.
					if network, ok := k.Prefix(); ok && r.keyer.Form != request.ByNothing {
						k = r.keyer.Key(&request.Request{}, network.Addr())
					}
					if !yield(r.counter, k) || r.preflightsApart && !yield(r.counter, preflightKey(k)) {
						return
					}
				}
			}
		}
	}
}

// Records returns, in no order, the bans in force and the ended ones that would make the next one longer.
func (e *Engine) Records() (records []Ban) {
	e.bans.Each(e.now(), func(b Ban) { records = append(records, b) })
	return records
}

// EachRecord visits, with a lock held, one of the ban.Parts of Records.
func (e *Engine) EachRecord(part int, visit func(Ban)) { e.bans.EachIn(part, e.now(), visit) }

// FirstBans returns the first n of the bans in force that match, as ban.List.First does, and how many match.
func (e *Engine) FirstBans(n int, match func(policy string, k key.Key) bool) (first []Ban, total int) {
	return e.bans.First(e.now(), n, match)
}

// Lifted returns the bans in force that an Unban of a key would lift.
func (e *Engine) Lifted(policy string, k key.Key) (bans []Ban) {
	now := e.Now()
	e.bans.Each(now.UnixNano(), func(b Ban) {
		if b.Until.After(now) && lifts(policy, k, b) {
			bans = append(bans, b)
		}
	})
	return bans
}

// Bans returns all the bans in force.
func (e *Engine) Bans() []Ban {
	all, _ := e.FirstBans(math.MaxInt32/2, nil)
	return all
}
