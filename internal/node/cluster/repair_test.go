package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const eventLogKey = "ccguard:1:{ledger}:"

func (n *node) awaitBans(want int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint(want, " bans"), func() bool { return n.Usage().Bans == want })
}

func TestEventLogIsRepairedWhicheverKeysAreLost(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t, "user guard on >word "+acl)
	names := []string{"meta", "entries", "order", "expiry"}
	for lost := 1; lost < 1<<len(names); lost++ {
		prefix := fmt.Sprint("ccguard:", lost)
		s := setup{url: "redis://guard:word@" + r.Addr, redis: async + "\nprefix " + prefix, rules: tenADay}
		issuer, keeper := startNode(t, s), startNode(t, s)
		issuer.ban(alice, time.Hour)
		must(t, issuer.SetAttack("", engine.On, false))
		keeper.awaitMode(engine.On)
		issuer.leave()

		command := []string{"DEL"}
		for i, name := range names {
			if lost&(1<<i) != 0 {
				command = append(command, prefix+":1:{ledger}:"+name)
			}
		}
		equal(t, "keys deleted", r.Int(command...), len(command)-1)
		t.Run(strings.ReplaceAll(strings.Join(command[1:], "+"), prefix+":1:{ledger}:", ""), func(t *testing.T) {
			t.Parallel()
			late := startNode(t, s)
			late.awaitBanned(alice, true)
			late.awaitMode(engine.On)
			testbed.Eventually(t, "the loss to be counted", func() bool { return keeper.health().Losses > 0 })
			equal(t, "losses", keeper.health().Losses, 1)
			equal(t, "lines", keeper.logged("redis has lost"), 1)
			equal(t, "trips", keeper.health().Trips, 0)
		})
	}
}

func TestUnbanThatIsLostBeforeOthersReadItStillHolds(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: tenADay}
	a, away := startNode(t, s), startNode(t, s)
	a.ban(alice, time.Hour)
	away.awaitBanned(alice, true)
	away.leave()
	a.Unban("", keyOf(t, alice))
	a.flush(startNode(t, s))

	r.Do("DEL", eventLogKey+"entries", eventLogKey+"order", eventLogKey+"expiry")
	away.join().awaitBanned(alice, false)
	away.flush(a)
	equal(t, "banned where it was lifted", a.banned(alice), false)
}

func TestCountsAreEvictedBeforeBans(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t, "maxmemory 4mb", "maxmemory-policy volatile-ttl")
	s := setup{url: r.URL(), redis: async, rules: rule("a", "sliding_window 10/1h")}
	a, b := startNode(t, s), startNode(t, s)
	const bans, flood = 20, 2000
	for i := range bans {
		a.ban(address(1<<22+i), 10*time.Minute)
		for j := range flood {
			a.decide(address(i*flood + j))
		}
		b.awaitBans(i + 1)
	}
	testbed.Eventually(t, "evictions", func() bool { return r.Stat("evicted_keys") > flood })
	startNode(t, s).awaitBans(bans)
	equal(t, "losses", a.health().Losses, 0)
}

func TestRefillsAreSpacedOut(t *testing.T) {
	t.Parallel()
	var r refill
	for _, step := range []struct {
		since, pause time.Duration
		begins       bool
	}{
		{time.Hour, shortestRefillPause, true},
		{time.Second, 2 * shortestRefillPause, true},
		{-time.Second, 2 * shortestRefillPause, false},
		{time.Hour, shortestRefillPause, true},
	} {
		r.wanted, r.began = true, time.Now().Add(-step.since)
		equal(t, "begins", r.begin(), step.begins)
		equal(t, "pause", r.pause, step.pause)
	}
}
