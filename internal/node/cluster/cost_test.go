package cluster

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestLuaCountsCostsAsGoDoes(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		n := startNode(t, setup{url: r.URL(), redis: strict, rules: rule("a", algorithm+" 40/10s"), now: clock.now, lua: clock.scripts()})
		random, k, refused := rand.New(rand.NewPCG(5, 6)), keyOf(t, alice), 0
		for c := range n.Counters() {
			for range 300 {
				clock.advance(time.Duration(random.IntN(2000)) * time.Millisecond)
				charges := []engine.Charge{c.Charge(k)}
				got := &charges[0]
				got.Cost = 1 + random.IntN(1+random.IntN(40))
				equal(t, "outcome", n.Fleet().Take(charges), engine.Decided)
				want := *got
				c.With(c.Hash(k), clock.now().UnixNano(), func(ref table.Ref) {
					if want.Wait = c.Wait(ref, want.Limit, algo.Cost{N: want.Cost}); want.Wait == 0 {
						c.Add(ref, want.Limit, algo.Cost{N: want.Cost})
					} else {
						refused++
					}
					want.Used, want.Reset = c.Usage(ref, want.Limit)
				})
				equal(t, "result", *got, want)
			}
		}
		if refused < 30 || refused > 270 {
			t.Fatalf("the trace is no test: %d of 300 requests were refused", refused)
		}
	})
}

const dearPath = "\ncost 4 {\npath /expensive\n}"

func TestARefusalForOneCostLeavesTheRestToCheaperRequests(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		for _, headers := range []string{"", "quota_headers draft10\n"} {
			nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: strict, rules: headers + rule("a", algorithm+" 10/1d"+dearPath)})
			for _, n := range nodes[:2] {
				equal(t, "verdict", n.get(alice, "/expensive").Verdict, engine.Allow)
			}
			for range 2 {
				d := nodes[2].get(alice, "/expensive")
				if equal(t, "verdict", d.Verdict, engine.Reject); headers != "" {
					equal(t, "remaining", d.Quotas[0].Remaining, 2)
				}
			}
			nodes[2].passes(alice, 3, 2)
		}
	})
}

func TestAsyncSharesCosts(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: async, rules: rule("a", algorithm+" 10/1d"+dearPath)})
		nodes[0].get(alice, "/expensive")
		nodes[0].flush(nodes[1])
		nodes[1].get(alice, "/expensive")
		nodes[1].awaitUsed(alice, 8)
		equal(t, "verdict", nodes[1].get(alice, "/expensive").Verdict, engine.Reject)
		nodes[1].passes(alice, 3, 2)
	})
}
