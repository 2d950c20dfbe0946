package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/metrics"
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
	offset, badOffset := number(query, "offset", 0, 0, maxBans)
	if err := cmp.Or(noPolicy, badLimit, badOffset); err != nil {
		return Bans{}, err
	}
	bans, total := b.Engine.FirstBans(offset+n, func(of string, _ key.Key) bool { return applies(of, policy) })
	return Bans{Total: total, Bans: b.listed(bans[min(offset, len(bans)):], n)}, nil
}

// applies reports whether a ban of one policy holds in another. Either is empty for all policies.
func applies(of, in string) bool { return in == "" || of == "" || of == in }

// listed returns the first n.
func (b Backend) listed(bans []engine.Ban, n int) []Ban {
	slices.SortFunc(bans, ban.Compare)
	loaded := map[string]bool{"": true}
	for _, p := range metrics.Policies(b.Engine) {
		loaded[p.Name] = true
	}
	now, list := b.Engine.Now(), make([]Ban, min(len(bans), n))
	for i := range list {
		list[i] = b.banAt(now, bans[i])
		list[i].Void = !loaded[list[i].Policy]
	}
	return list
}

func (b Backend) banAt(now time.Time, ban engine.Ban) Ban {
	return Ban{
		Key: b.shown(ban.Key), Policy: ban.Policy, Rule: ban.Rule, Client: ban.Client, Repeat: ban.Level,
		Until: ban.Until.Add(b.Engine.WallOffset()).UTC().Truncate(time.Second), SecondsLeft: seconds(ban.Until.Sub(now)),
	}
}

// seconds rounds up, as Retry-After does.
func seconds(d time.Duration) int { return int((max(d, 0) + time.Second - 1) / time.Second) }

func (b Backend) ban(o Order) (Ban, error) {
	policies, noPolicy := b.policies(o.Policy)
	who, badKey := b.subjectOf(o)
	length, badDuration := config.ParseDuration(strings.TrimSpace(o.Duration))
	d := time.Duration(length)
	if err := cmp.Or(noPolicy, badKey, who.checkBannable(), badDuration, b.Engine.CheckBan(o.Policy, d)); err != nil {
		return Ban{}, err
	}
	now := b.Engine.Now()
	planned := engine.Ban{Policy: o.Policy, Key: who.key.Unwrapped(), Until: now.Add(d)}
	reply := b.banAt(now, planned)
	if reply.Warnings = b.banWarnings(policies, who.keyer, o.Key, reply); o.DryRun {
		return reply, nil
	}
	if _, err := b.Engine.Ban(o.Policy, who.key, d); err != nil {
		return Ban{}, err
	}
	return reply, b.save("the ban of", who.key)
}

func (b Backend) unban(o Order) (Unbanned, error) {
	who, err := b.subjectOf(o)
	if err != nil {
		return Unbanned{}, err
	}
	k := who.key
	lifted, records := b.Engine.Lifted(o.Policy, k), 0
	policies, err := b.policies(o.Policy)
	if err != nil && len(lifted) == 0 { // a void ban outlives its policy
		return Unbanned{}, err
	}
	w := quotaWarnings(b.explain(policies, who), o.Rule)
	if !o.DryRun {
		now, gone := b.Engine.Now(), b.Engine.Lift(engine.Event{Policy: o.Policy, Rule: o.Rule, Key: k})
		records, lifted = len(gone), slices.DeleteFunc(slices.Clone(gone), func(r engine.Ban) bool { return !r.Until.After(now) })
	}
	covering := slices.DeleteFunc(b.covering(o.Policy, k), func(r engine.Ban) bool { return o.DryRun && slices.Contains(lifted, r) })
	reply := Unbanned{Key: b.shown(k), Lifted: len(lifted), Bans: b.listed(lifted, usualBans), Remaining: b.listed(covering, usualBans)}
	if !o.DryRun {
		w = append(w, b.stillRefused(who, reply.Bans)...)
	}
	if reply.Warnings = w; records == 0 {
		return reply, nil
	}
	return reply, b.save("the unban of", k)
}

// covering returns the first bans of a key, or of a network around it.
func (b Backend) covering(policy string, k key.Key) []engine.Ban {
	bans, _ := b.Engine.FirstBans(usualBans, func(of string, banned key.Key) bool {
		return applies(of, policy) && (banned == k || banned.Contains(k))
	})
	return bans
}

// restore undoes an unban, for one of the bans that it answered with.
func (b Backend) restore(o Order) (Ban, error) {
	old := o.Ban
	if old == nil || old.Key == (key.Key{}) || !reflect.DeepEqual(o, Order{Ban: old}) {
		return Ban{}, errors.New(`this route takes "ban" alone: one of the "bans" that an unban answered with`)
	}
	left := old.Until.Sub(b.Engine.WallNow())
	if left < time.Second {
		return Ban{}, fmt.Errorf("the ban of %v would have ended by now", old.Key)
	}
	k := b.Engine.DigestKey().Decrypt(old.Key)
	for _, current := range b.listed(b.covering(old.Policy, k), usualBans) {
		if current.Key == old.Key && current.Policy == old.Policy && current.Until.After(old.Until) {
			current.Warnings = []string{fmt.Sprintf("%v has been banned for longer since, and that ban stays.", old.Key)}
			return current, nil
		}
	}
	restored, err := b.Engine.Impose(engine.Ban{Policy: old.Policy, Key: k, Client: old.Client, Rule: old.Rule, Level: max(old.Repeat, 0)}, left)
	if err != nil {
		return Ban{}, err
	}
	return b.banAt(b.Engine.Now(), restored), b.save("the ban of", restored.Key)
}

func (b Backend) save(order string, k key.Key) error {
	if err := b.Save(); err != nil {
		return fmt.Errorf("%s %v %w: %w", order, b.shown(k), errUnsaved, err)
	}
	return nil
}

// attack answers with the status that results.
func (b Backend) attack(o Order) (Status, error) {
	_, noPolicy := b.policies(o.Policy)
	mode, err := engine.ParseMode(o.Mode)
	if o.DryRun {
		err = errors.New("this route has no dry run")
	}
	if err = cmp.Or(noPolicy, err); err == nil {
		err = b.Engine.SetAttack(o.Policy, mode, false)
	}
	if err != nil {
		return Status{}, err
	}
	return b.status(url.Values{"policy": {o.Policy}})
}
