package cluster

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const banning = "rule a {\nsliding_window 3/1d\nban 1h {\nafter 1\n}\n}\n"

func TestBanReachesEveryNodeWithItsTimeLeft(t *testing.T) {
	t.Parallel()
	s := setup{url: testbed.StartRedis(t).URL(), redis: async, rules: banning}
	nodes := startFleet(t, s)
	nodes[1].passes(alice, 4, 3)
	nodes[2].ban("198.51.100.0/24", time.Hour)
	for _, n := range append(nodes, startNode(t, s)) {
		n.awaitBanned(alice, true)
		n.awaitBanned("198.51.100.0/24", true)
		equal(t, "verdict", n.decide("198.51.100.7").Verdict, engine.Banned)
		for _, b := range n.Bans() {
			if left := b.Until.Sub(n.Now()); left > time.Hour+time.Second || left < time.Hour-30*time.Second {
				t.Fatalf("%v of a ban is left", left)
			}
			if b.Key == keyOf(t, alice) && (b.Rule != "a" || b.Policy != "default" || b.Client.String() != alice || b.Forget.Sub(b.Until) != 24*time.Hour) {
				t.Fatalf("got %+v", b)
			}
		}
	}
}

func TestUnbanClearsCountsEverywhere(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		nodes := startFleet(t, setup{url: r.URL(), redis: sync, rules: banning})
		nodes[0].passes(alice, 4, 3)
		nodes[0].flush(nodes[1])
		equal(t, "counters", len(counterKeys(r)), 1)
		nodes[1].Unban("", keyOf(t, alice))
		for _, n := range nodes {
			nodes[1].flush(n)
			equal(t, "banned", n.banned(alice), false)
		}
		equal(t, "counters", len(counterKeys(r)), 0)
		nodes[0].passes(alice, 4, 3)
		nodes[1].awaitBanned(alice, true)
	})
}

func TestNodeThatMissedAnUnbanDoesNotBringTheBanBack(t *testing.T) {
	t.Parallel()
	for _, unban := range []string{alice, "192.0.2.0/24"} {
		s := setup{url: testbed.StartRedis(t).URL(), redis: async, rules: banning}
		a, away := startNode(t, s), startNode(t, s)
		a.passes(alice, 4, 3)
		away.awaitBanned(alice, true)
		away.leave()
		away.ban(bob, time.Hour) // and this one the fleet has never heard of

		a.Unban("", keyOf(t, unban))
		a.flush(startNode(t, s))
		away.join()
		a.awaitBanned(bob, true)
		away.flush(a)
		equal(t, "banned where it was lifted", a.banned(alice), false)
		equal(t, "banned on the node that was away", away.banned(alice), false)
	}
}

func TestNodeThatWasCutOffYieldsToLaterNewsOnly(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t, "user cut on >word ~* +@all")
	clock := newStillClock(t, r)
	s := setup{url: r.URL(), redis: async, rules: banning, now: clock.now, lua: clock.scripts()}
	a := startNode(t, s)
	s.url = "redis://cut:word@" + r.Addr
	cut := startNode(t, s)
	r.Do("ACL", "SETUSER", "cut", "-@scripting")
	cut.await(false)

	for _, step := range []func(){
		func() { cut.ban(alice, time.Hour) },
		func() { a.Unban("", keyOf(t, "192.0.2.0/24")) },
		func() { a.Unban("", keyOf(t, bob)) },
		func() { cut.ban(bob, time.Hour) },
		func() { must(t, cut.SetAttack("", engine.Off, false)) },
		func() { must(t, a.SetAttack("", engine.On, false)) },
	} {
		step()
		clock.advance(time.Second)
	}
	a.flush(startNode(t, setup{url: r.URL(), redis: async, rules: banning, now: clock.now, lua: clock.scripts()}))
	r.Do("ACL", "SETUSER", "cut", "+@scripting")
	cut.flush(a)
	for _, n := range []*node{a, cut} {
		equal(t, "the ban from before the unban", n.banned(alice), false)
		equal(t, "the ban from after the unban", n.banned(bob), true)
		equal(t, "mode", n.mode(), engine.On)
	}
}

func (n *node) mode() engine.Mode { return n.Current().Default().Stats().Mode }

func (n *node) awaitMode(want engine.Mode) {
	n.t.Helper()
	testbed.Eventually(n.t, "attack "+want.String(), func() bool { return n.mode() == want })
}

func TestAttackModeReachesEveryNode(t *testing.T) {
	t.Parallel()
	s := setup{url: testbed.StartRedis(t).URL(), redis: async, rules: tenADay}
	a, b := startNode(t, s), startNode(t, s)
	must(t, a.SetAttack("default", engine.Off, false))
	b.awaitMode(engine.Off)
	must(t, b.SetAttack("", engine.On, false))
	a.awaitMode(engine.On)
	late := startNode(t, s)
	equal(t, "mode of a node that joins", late.mode(), engine.On)
	must(t, late.SetAttack("default", engine.Auto, false))
	a.awaitMode(engine.Auto)
}

func withSecret(s setup, own string) (setup, func() string) {
	var current atomic.Pointer[string]
	current.Store(&own)
	s.options = Options{Secret: []byte(own), OnSecret: func(secret []byte) { current.Store(new(string(secret))) }}
	return s, func() string { return *current.Load() }
}

func TestFleetRefillsAnEmptiedRedis(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	base := setup{url: r.URL(), redis: async, rules: tenADay}
	const secret = "first \x00\xff"
	s, _ := withSecret(base, secret)
	first := startNode(t, s)
	s, secondSecret := withSecret(base, "second")
	second := startNode(t, s)
	equal(t, "secret", secondSecret(), secret)
	first.ban(alice, time.Hour)
	must(t, first.SetAttack("", engine.On, false))
	second.awaitMode(engine.On)
	first.leave()

	r.Do("FLUSHALL")
	testbed.Eventually(t, "the event log", func() bool { return len(r.Keys("*:entries")) == 1 })
	s, thirdSecret := withSecret(base, "third")
	third := startNode(t, s)
	third.awaitBanned(alice, true)
	third.awaitMode(engine.On)
	equal(t, "secret", thirdSecret(), secret)
}

func TestMoreBansThanTheQueueHoldsAllArrive(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: tenADay}
	a := startNode(t, s)
	r.Do("ACL", "SETUSER", "default", "-@scripting")
	a.await(false)
	const bans = maxNotices + 100
	for i := range bans {
		a.ban(address(i), time.Hour)
	}
	equal(t, "queued", len(a.cluster.Load().events.inbox), maxNotices)
	r.Do("ACL", "SETUSER", "default", "+@scripting")
	b := startNode(t, s)
	testbed.Eventually(t, "all bans", func() bool { return b.Usage().Bans == bans })
}

func TestFullEventLogDropsWhatExpiresFirst(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	l := newEventLog(nil, "ccguard:1:", Options{})
	command := append(append([]string{"EVAL", eventsLua, "4"}, l.keys...), "epoch", "", "", "0", "10", "2")
	now := time.Now()
	for i, life := range []time.Duration{3 * time.Hour, time.Hour, 2 * time.Hour} {
		b := engine.Ban{Key: keyOf(t, address(i)), Until: now.Add(life), Forget: now.Add(life)}
		n := notice{Event: engine.Event{Kind: engine.EventBanned, Key: b.Key, Ban: b}, at: now}
		command = append(command, n.arguments("other", key.NewCipher(key.NewSecret()), now, 0)...)
	}
	r.Do(command...)
	equal(t, "entries", r.Int("HLEN", l.keys[1])+r.Int("ZCARD", l.keys[2])+r.Int("ZCARD", l.keys[3])-r.Int("HEXISTS", l.keys[1], "mark"), 6)
	n := startNode(t, setup{url: r.URL(), redis: async, rules: tenADay})
	equal(t, "bans", [3]bool{n.banned(address(0)), n.banned(address(1)), n.banned(address(2))}, [3]bool{true, false, true})
}

func TestPrefixesKeepFleetsApart(t *testing.T) {
	t.Parallel()
	s := setup{url: testbed.StartRedis(t).URL(), redis: strict, rules: tenADay}
	a, b := startNode(t, s), startNode(t, s)
	a.passes(alice, 20, 10)
	a.ban(bob, time.Hour)
	b.awaitBanned(bob, true)
	s.redis += "\nprefix other"
	other := startNode(t, s)
	other.passes(alice, 20, 10)
	other.passes(bob, 1, 1)
}
