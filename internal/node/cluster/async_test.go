package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestAsyncNodesAgreeOnTheCount(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: async, rules: rule("a", algorithm+" 30/1d")})
		for round := 1; round <= 3; round++ {
			for _, n := range nodes {
				n.passes(alice, 3, 3)
			}
			// The node that wrote first learns of the others only by reading again.
			for _, n := range nodes {
				n.awaitUsed(alice, 9*round)
			}
		}
		nodes[0].passes(alice, 10, 3)
		for _, n := range nodes {
			n.awaitUsed(alice, 30)
			n.passes(alice, 1, 0)
		}
	})
}

func TestAsyncStaysWithinFivePercent(t *testing.T) {
	t.Parallel()
	var rules string
	for _, algorithm := range algorithms {
		rules += rule(algorithm, "match {\npath /"+algorithm+"\n}\n"+algorithm+" 200/1d")
	}
	r := testbed.StartRedis(t)
	nodes := startFleet(t, setup{url: r.URL(), redis: async, rules: rules})
	passed := map[string]int{}
	for i := range 230 {
		for _, algorithm := range algorithms {
			if !nodes[i%len(nodes)].get(alice, "/"+algorithm).Verdict.Refuses() {
				passed[algorithm]++
			}
		}
		// A third of the limit a second. If the machine holds Redis up, it holds this up too.
		time.Sleep(15 * time.Millisecond)
		r.Do("PING")
	}
	for _, algorithm := range algorithms {
		if n := passed[algorithm]; n < 200 || n > 210 {
			t.Errorf("%s: %d passed a limit of 200", algorithm, n)
		}
	}
}

func TestAsyncBurstGetsAtMostTheLimitOnEachNode(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: async, rules: rule("a", algorithm+" 100/1d")})
		if passed := storm(nodes, alice, 30, 100); passed < 100 || passed > 300 {
			t.Fatalf("%d passed", passed)
		}
	})
}

func TestAsyncBucketOwesItsOvershoot(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: rule("a", "token_bucket 10/10h")}
	first, second := startNode(t, s), startNode(t, s)
	first.passes(alice, 10, 10)
	first.flush(second)
	second.passes(alice, 4, 4)
	testbed.Eventually(t, "a wait for five tokens", func() bool { return second.used(alice) == 10 })
	if wait := second.decide(alice).Wait; wait < 4*time.Hour+50*time.Minute || wait > 5*time.Hour {
		t.Fatalf("the wait is %v, want five tokens' worth", wait)
	}
}

func TestAsyncQuotaReturnsAtOneTimeOnSkewedNodes(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		nodes := startFleet(t, setup{url: testbed.StartRedis(t).URL(), redis: async, rules: rule("a", algorithm+" 3/10m")})
		for _, n := range nodes {
			n.passes(alice, 1, 1)
		}
		var first time.Time
		for i, n := range nodes {
			n.awaitUsed(alice, 3)
			returns := time.Now().Add(n.decide(alice).Wait)
			if i == 0 {
				first = returns
			}
			if gap := returns.Sub(first).Abs(); gap > time.Second {
				t.Fatalf("quota returns %v apart", gap)
			}
		}
	})
}

// A log is read only from a little before the last read on.
func TestAsyncLogKeepsWhatItNoLongerReads(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	clock := newStillClock(t, r)
	s := setup{url: r.URL(), redis: async, rules: rule("a", "sliding_log 30/1h"), now: clock.now, lua: clock.scripts()}
	nodes := []*node{startNode(t, s), startNode(t, s)}
	for round := 1; round <= 4; round++ {
		for _, n := range nodes {
			n.passes(alice, 3, 3)
		}
		for _, n := range nodes {
			n.awaitUsed(alice, 6*round)
		}
		clock.advance(maxLateness * 2 / 3)
	}
}

func TestAsyncTrafficFollowsKeys(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: rule("a", "sliding_window 1000000/1d")}
	n, other := startNode(t, s), startNode(t, s)
	before, began := n.health().Calls, time.Now()
	n.passes(alice, 50_000, 50_000)
	if calls, rounds := int(n.health().Calls-before), int(time.Since(began)/syncEvery)+2; calls > rounds+polls(began) {
		t.Fatalf("%d calls in %d rounds", calls, rounds)
	}
	n.flush(other)
	other.passes(alice, 1, 1)
	other.awaitUsed(alice, 50_001-int(n.health().Unshared))
}

func TestCloseSendsWhatIsUnsent(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: rule("a", "sliding_window 10/1d")}
	n, other := startNode(t, s), startNode(t, s)
	n.passes(alice, 4, 4)
	n.ban(bob, time.Hour)
	n.leave()
	other.awaitBanned(bob, true)
	other.passes(alice, 1, 1)
	other.awaitUsed(alice, 5)
}

func TestUnsentCountsAreBounded(t *testing.T) {
	t.Parallel()
	n := loadNode(t, setup{rules: rule("a", "sliding_window 10/1d")})
	var counter *engine.Counter
	for counter = range n.Unbanned(engine.Event{Key: keyOf(t, alice)}) {
		break
	}
	s := (&Cluster{engine: n.Engine}).newSession(t.Context())
	s.breaker.session.Store(s)
	const room, counts = stripes * stripeLength, stripes*stripeLength + 1000
	for i := range counts {
		s.Counted(counter, keyOf(t, address(i)), uint64(i), 0, 1)
	}
	equal(t, "counts that there was no room for", s.unshared.Load(), counts-room)
	s.absorb()
	equal(t, "watches", len(s.watches), maxWatches)
	equal(t, "counts dropped", s.unshared.Load(), counts-maxWatches)

	// Counts of one sub-window share a line, and those of the next do not.
	for _, now := range []time.Duration{0, time.Hour, 3 * time.Hour} {
		s.Counted(counter, keyOf(t, alice), 0, int64(now), 1)
	}
	var lines []int
	s.pending.drain(func(l line) { lines = append(lines, l.n) })
	equal(t, "lines", fmt.Sprint(lines), "[2 1]")

	// A key that keeps coming goes before the flood.
	for of := range s.watches {
		s.Counted(counter, of.key, 0, 0, 1)
		s.absorb()
		due, backlog := s.dueWatches()
		if due[0].subject != of || len(due) != roundKeys || !backlog {
			t.Fatalf("a round has %d keys, starts with %v rather than %v, backlog %v", len(due), due[0].key, of.key, backlog)
		}
		break
	}
}
