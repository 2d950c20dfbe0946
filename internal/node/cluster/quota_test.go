package cluster

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestAQuotaResetsByRedissClockOnEveryNode(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		clock.advance(24*time.Hour - time.Minute)
		var nodes []*node
		for _, skew := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
			now := func() time.Time { return clock.now().Add(skew) }
			nodes = append(nodes, startNode(t, setup{url: r.URL(), redis: sync, rules: rule("a", "quota 5/day"), now: now, lua: clock.scripts()}))
		}
		for _, wait := range []time.Duration{time.Minute, 24 * time.Hour} {
			nodes[0].passes(alice, 3, 3)
			nodes[0].flush(nodes[1])
			if nodes[1].passes(alice, 1, 1); sync == async {
				nodes[1].awaitUsed(alice, 4)
			}
			nodes[1].passes(alice, 3, 1)
			equal(t, "wait", nodes[1].decide(alice).Wait, wait)
			nodes[1].flush(nodes[0])
			clock.advance(wait)
		}
	})
}

func TestAFleetResetsAQuotaOnlyByItsName(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		s := setup{url: r.URL(), redis: sync, rules: rule("a", "quota 5/month"), now: clock.now, lua: clock.scripts()}
		a, b := startNode(t, s), startNode(t, s)
		b.passes(alice, 5, 5)
		b.flush(a)
		unban := func(rules ...string) {
			a.ban(bob, time.Hour)
			b.awaitBanned(bob, true)
			for _, name := range rules {
				a.Lift(engine.Event{Rule: name, Key: keyOf(t, alice)})
			}
			a.Unban("", keyOf(t, bob))
			b.awaitBanned(bob, false)
		}
		unban("", "other")
		b.passes(alice, 1, 0)
		unban("a", "")
		b.passes(alice, 6, 5)
	})
}
