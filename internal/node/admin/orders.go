package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The usual and the greatest length of a list of bans.
const (
	usualBans = 100
	maxBans   = 100_000
)

func (b Backend) bans(query url.Values) (Bans, error) {
	policy := query.Get("policy")
	_, noPolicy := b.policies(policy)
	n, badLimit := limit(query, usualBans, maxBans)
	if err := cmp.Or(noPolicy, badLimit); err != nil {
		return Bans{}, err
	}
	bans, total := b.Engine.FirstBans(n, func(of string, _ key.Key) bool { return applies(of, policy) })
	return Bans{Total: total, Bans: b.listed(bans, n)}, nil
}

// applies reports whether a ban of one policy holds in another. Either is empty for all policies.
func applies(of, in string) bool { return in == "" || of == "" || of == in }

// listed returns the first n.
func (b Backend) listed(bans []engine.Ban, n int) []Ban {
	slices.SortFunc(bans, ban.Compare)
	now, list := b.Engine.Now(), make([]Ban, min(len(bans), n))
	for i := range list {
		list[i] = b.banAt(now, bans[i])
	}
	return list
}

func (b Backend) banAt(now time.Time, ban engine.Ban) Ban {
	return Ban{
		Key: ban.Key, Policy: ban.Policy, Rule: ban.Rule, Client: ban.Client, Repeat: ban.Level,
		Until: ban.Until.Add(b.Engine.WallOffset()).UTC().Truncate(time.Second), SecondsLeft: seconds(ban.Until.Sub(now)),
	}
}

// seconds rounds up, as Retry-After does.
func seconds(d time.Duration) int { return int((max(d, 0) + time.Second - 1) / time.Second) }

func (b Backend) ban(o Order) (Ban, error) {
	network, badKey := key.Parse(strings.TrimSpace(o.Key))
	d, badDuration := config.ParseDuration(strings.TrimSpace(o.Duration))
	if err := cmp.Or(badKey, badDuration); err != nil {
		return Ban{}, err
	}
	ban, err := b.Engine.Ban(o.Policy, network, time.Duration(d))
	if err != nil {
		return Ban{}, err
	}
	reply := b.banAt(b.Engine.Now(), ban)
	return reply, b.save("the ban of", network)
}

func (b Backend) unban(o Order) (Unbanned, error) {
	k, err := key.Parse(strings.TrimSpace(o.Key))
	if err != nil {
		return Unbanned{}, err
	}
	now, reply := b.Engine.Now(), Unbanned{Key: k}
	records := b.Engine.Unban(o.Policy, k)
	for _, r := range records {
		if r.Until.After(now) {
			reply.Lifted++
		}
	}
	covering, _ := b.Engine.FirstBans(usualBans, func(of string, network key.Key) bool { return network.Contains(k) && applies(of, o.Policy) })
	reply.Remaining = b.listed(covering, usualBans)
	if len(records) == 0 {
		return reply, nil
	}
	return reply, b.save("the unban of", k)
}

func (b Backend) save(order string, k key.Key) error {
	if err := b.Save(); err != nil {
		return fmt.Errorf("%s %v %w: %w", order, k, errUnsaved, err)
	}
	return nil
}

// attack answers with the status that results.
func (b Backend) attack(o Order) (Status, error) {
	mode, err := engine.ParseMode(o.Mode)
	if err == nil {
		err = b.Engine.SetAttack(o.Policy, mode, false)
	}
	if err != nil {
		return Status{}, err
	}
	return b.status(url.Values{"policy": {o.Policy}})
}
