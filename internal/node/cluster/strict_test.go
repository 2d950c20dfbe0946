package cluster

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestStrictAdmitsExactlyTheLimit(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: strict, rules: rule("a", algorithm+" 100/1d")})
		equal(t, "passed", storm(nodes, alice, 999, 2), 100)
		equal(t, "passed of another client", storm(nodes, bob, 30, 10), 100)
	})
}

func TestStrictRefusalUsesNoQuota(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		checkRefusalUsesNoQuota(t, testbed.StartRedis(t).URL(), algorithm)
	})
}

func checkRefusalUsesNoQuota(t *testing.T, url, algorithm string) {
	t.Helper()
	nodes := startFleet(t, setup{url: url, redis: strict, rules: rule("own", algorithm+" 10/1d") + rule("site", "key global\n"+algorithm+" 25/1d")})
	// On a Cluster, reservations can turn a request away until they are refunded.
	fill := func(client string, want int) {
		t.Helper()
		passed := 0
		testbed.Eventually(t, "the quota to be used", func() bool {
			passed += storm(nodes, client, 150, 2)
			return passed >= want
		})
		equal(t, "passed of "+client, passed, want)
	}
	fill(alice, 10)
	fill(bob, 10)
	fill(address(1), 5)

	// The site-wide rule turned the last client away, which must have cost that client nothing.
	late := startNode(t, setup{url: url, redis: strict, rules: rule("own", algorithm+" 10/1d")})
	late.passes(address(1), 20, 5)
}

func TestStrictRefundsWhatALocalRuleRefuses(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		s := setup{url: testbed.StartRedis(t).URL(), redis: strict, rules: rule("shared", algorithm+" 200/1d")}
		other := startNode(t, s)
		s.rules += rule("local", "sketch 5/1d")
		equal(t, "passed", storm([]*node{startNode(t, s)}, alice, 100, 1), 5)
		other.passes(alice, 300, 195)
	})
}

func TestStrictMakesOneCallForAllRules(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	n := startNode(t, setup{url: r.URL(), redis: strict, rules: rule("a", "sliding_window 500/1d") +
		rule("b", "sliding_log 500/1d") + rule("c", "key global\ntoken_bucket 500/1d")})
	before, began := n.health().Calls, time.Now()
	n.passes(alice, 200, 200)
	if calls := int(n.health().Calls-before) - polls(began); calls > 200 {
		t.Fatalf("200 requests took %d calls", calls)
	}
}

// polls returns the most calls that an idle node can have made since a time.
func polls(since time.Time) int { return int(time.Since(since)/(pollEvery-syncEvery)) + 2 }

func TestFloodIsRefusedFromMemory(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		nodes := startFleet(t, setup{url: r.URL(), redis: sync, rules: rule("a", "sliding_window 10/1d")})
		// This figure includes the commands inside scripts.
		before := r.Stat("total_commands_processed")
		const requests = 12 * 10_000
		refused := requests - storm(nodes, alice, 12, requests/12)
		if commands := r.Stat("total_commands_processed") - before; commands*100 >= refused {
			t.Fatalf("%d refusals took %d commands", refused, commands)
		}
	})
}

func TestRaisedLimitEndsARememberedRefusal(t *testing.T) {
	t.Parallel()
	n := startNode(t, setup{url: testbed.StartRedis(t).URL(), redis: strict, rules: rule("a", "sliding_window 5/1d")})
	n.passes(alice, 10, 5)
	n.load(rule("a", "sliding_window 8/1d"))
	n.passes(alice, 10, 3)
}

func TestStatusCountsAreShared(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: sync, rules: rule("a", "sliding_log 3/1d\ncount_status 401")})
		for i, status := range []int{401, 200, 401, 200, 200, 401} {
			n := nodes[i%len(nodes)]
			d := n.decide(alice)
			equal(t, "verdict", d.Verdict, engine.Allow)
			n.Current().Default().Observe(&d.Receipt, nil, engine.Response{Status: status, Latency: -1})
		}
		for _, n := range nodes {
			testbed.Eventually(t, "a refusal", func() bool { return n.decide(alice).Verdict == engine.Reject })
			n.passes(bob, 5, 5)
		}
	})
}

func TestPerNodeAlgorithmsStayOutOfRedis(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		nodes := startFleet(t, setup{url: r.URL(), redis: sync, rules: rule("a", "sketch 3/1d") + rule("b", "distinct 3/1d path")})
		for _, n := range nodes {
			n.passes(alice, 5, 3)
		}
		nodes[0].flush(nodes[1])
		equal(t, "counters", len(counterKeys(r)), 0)
	})
}
