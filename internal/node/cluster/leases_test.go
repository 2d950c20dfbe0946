package cluster

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// begin decides one of Alice's requests, which is in flight until its Place is left.
func (n *node) begin(target string) *engine.Decision {
	d := &engine.Decision{Place: new(engine.Place)}
	n.Current().Default().Decide(&request.Request{Peer: netip.MustParseAddr(alice), Target: target}, d)
	return d
}

func (n *node) report(text string, pending bool) {
	var receipt engine.Receipt
	must(n.t, receipt.Parse(text))
	n.Current().Default().Observe(&receipt, nil, engine.Response{Status: 200, Pending: pending})
}

// awaitLeases waits until Redis has so many units that last for the given time from now.
func awaitLeases(t *testing.T, r *testbed.Redis, clock *stillClock, left time.Duration, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(want, " units of leases with ", left, " left"), func() bool {
		n := 0
		for _, name := range r.Keys("*" + alice + "*") {
			n += r.Int("ZCOUNT", name, fmt.Sprint(clock.now().Add(left).UnixMicro()), "+inf")
		}
		return n == want
	})
}

func startLeasing(t *testing.T, rules string) (r *testbed.Redis, clock *stillClock, a, b *node) {
	r = testbed.StartRedis(t)
	clock = newStillClock(t, r)
	s := setup{url: r.URL(), redis: strict, rules: rules, now: clock.now, lua: clock.scripts()}
	return r, clock, startNode(t, s), startNode(t, s)
}

func TestAStrictFleetCountsLeasesAsOneEngine(t *testing.T) {
	t.Parallel()
	rules := "quota_headers draft10\n" + rule("a", "concurrency 7"+dearPath) + rule("b", "match {\npath /local\n}\nconcurrency 1")
	r, clock, a, b := startLeasing(t, rules)
	single, random, refused := loadNode(t, setup{rules: rules, now: clock.now}), rand.New(rand.NewPCG(7, 8)), 0
	var inFlight [][2]*engine.Decision
	for step := range 300 {
		if len(inFlight) > 0 && random.IntN(3) == 0 {
			i := random.IntN(len(inFlight))
			inFlight[i][0].Place.Leave()
			inFlight[i][1].Place.Leave()
			inFlight = slices.Delete(inFlight, i, i+1)
			testbed.Eventually(t, "the lease to end", func() bool { return a.heldLeases()+b.heldLeases() == countLeases(inFlight) })
			continue
		}
		target := []string{"/", "/", "/expensive", "/local"}[random.IntN(4)]
		got, want := []*node{a, b}[random.IntN(2)].begin(target), single.begin(target)
		if got.Verdict != want.Verdict || got.Rule != want.Rule || got.Wait != want.Wait || !slices.Equal(got.Quotas, want.Quotas) {
			t.Fatalf("step %d:\n got %+v\nwant %+v", step, got, want)
		}
		if want.Verdict.Refuses() {
			refused++
		} else {
			inFlight = append(inFlight, [2]*engine.Decision{got, want})
		}
	}
	if refused < 30 || refused > 170 {
		t.Fatalf("the trace is no test: %d requests were refused", refused)
	}
	for _, pair := range inFlight {
		pair[0].Place.Leave()
	}
	awaitLeases(t, r, clock, 0, 0)
}

func countLeases(inFlight [][2]*engine.Decision) (n int) {
	for _, pair := range inFlight {
		n += len(pair[0].Quotas)
	}
	return n
}

func (n *node) heldLeases() int {
	ls := &n.cluster.Load().leases
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return len(ls.held)
}

func TestALiveNodeKeepsItsLeasesAndThoseOfADeadOneEndAfterATerm(t *testing.T) {
	t.Parallel()
	r, clock, a, b := startLeasing(t, rule("a", "concurrency 1"))
	equal(t, "verdict", a.begin("/").Verdict, engine.Allow)
	for range 4 {
		clock.advance(algo.LeaseTerm / 2)
		awaitLeases(t, r, clock, algo.LeaseTerm, 1)
	}
	a.leave()
	clock.advance(algo.LeaseTerm - time.Second)
	equal(t, "verdict", b.begin("/").Verdict, engine.Reject)
	clock.advance(time.Second)
	equal(t, "verdict", b.begin("/").Verdict, engine.Allow)
}

// handOver returns the receipt of a request that goes on in a proxy.
func (n *node) handOver() string {
	n.t.Helper()
	d := n.begin("/")
	equal(n.t, "verdict", d.Verdict, engine.Allow)
	return string(d.Place.Append(d.Receipt.Append(nil)))
}

func TestANodeWhoseReportsAllGoElsewhereKeepsToTheFleetsLimit(t *testing.T) {
	t.Parallel()
	r, clock, a, b := startLeasing(t, rule("a", "concurrency 1"))
	for range 3 {
		receipt := a.handOver()
		clock.advance(algo.LeaseTerm / 2)
		equal(t, "verdict", a.begin("/").Verdict, engine.Reject)
		equal(t, "verdict", b.begin("/").Verdict, engine.Reject)
		b.report(receipt, true)
		awaitLeases(t, r, clock, algo.LeaseTerm, 1)
		b.report(receipt, false)
		awaitLeases(t, r, clock, 0, 0)
		// Nothing is left of it at the node that admitted it.
		b.report(a.handOver(), false)
		awaitLeases(t, r, clock, 0, 0)
		testbed.Eventually(t, "the news of the reports", func() bool {
			_, awaited := a.Current().Default().LeaseReports()
			return !awaited
		})
	}
}

func TestAFleetThatGetsNoReportsStopsCountingAfterATerm(t *testing.T) {
	t.Parallel()
	r, clock, a, _ := startLeasing(t, rule("a", "concurrency 1"))
	a.handOver()
	clock.advance(algo.LeaseTerm)
	for range 3 {
		a.handOver()
		awaitLeases(t, r, clock, 0, 0)
	}
}

func TestARefusalByALocalRuleGivesTheLeaseBack(t *testing.T) {
	t.Parallel()
	r, clock, a, _ := startLeasing(t, rule("a", "concurrency 5")+rule("b", "sketch 1/1h"))
	for _, want := range []engine.Verdict{engine.Allow, engine.Reject, engine.Reject} {
		equal(t, "verdict", a.begin("/").Verdict, want)
	}
	awaitLeases(t, r, clock, 0, 1)
}

func TestLeasesAreLocalInAnOutageAndReachRedisAfterIt(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: strict, rules: rule("a", "concurrency 2")}
	a, b := startNode(t, s), startNode(t, s)
	r.Kill()
	a.await(false)
	b.await(false)
	a.begin("/").Place.Leave()
	for _, want := range []engine.Verdict{engine.Allow, engine.Allow, engine.Reject} {
		equal(t, "verdict", a.begin("/").Verdict, want)
	}
	r.Restart()
	b.await(true)
	testbed.Eventually(t, "the other node to refuse", func() bool { return b.decide(alice).Verdict == engine.Reject })
}

func TestAsyncLeavesConcurrencyToEachNode(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	for _, n := range startFleet(t, setup{url: r.URL(), redis: async, rules: rule("a", "concurrency 1")}) {
		equal(t, "verdict", n.begin("/").Verdict, engine.Allow)
		equal(t, "verdict", n.begin("/").Verdict, engine.Reject)
	}
}

func TestOnAClusterARefusalInAnotherSlotGivesTheLeaseBack(t *testing.T) {
	t.Parallel()
	rules := rule("a", "concurrency 2") + rule("b", "match {\npath /once\n}\nkey global\nquota 1/month")
	nodes := make([]*node, 2)
	s := setup{url: testbed.StartRedisCluster(t).URL, redis: strict, rules: rules}
	for i := range nodes {
		nodes[i] = startNode(t, s)
	}
	first := nodes[0].begin("/once")
	equal(t, "the rule that refuses", nodes[1].begin("/once").Rule, "b")
	equal(t, "verdict", nodes[1].begin("/").Verdict, engine.Allow)
	equal(t, "the rule that refuses", nodes[1].begin("/").Rule, "a")
	first.Place.Leave()
	testbed.Eventually(t, "the lease to end", func() bool { return nodes[1].begin("/").Verdict == engine.Allow })
}
