package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const tenADay = "rule a {\nsliding_window 10/1d\n}\n"

// checkShared proves that what one node admits counts on the other, once.
func checkShared(t *testing.T, a, b *node, client string) {
	t.Helper()
	a.passes(client, 6, 6)
	if !a.cluster.Load().strict {
		a.flush(b)
		b.passes(client, 1, 1)
		b.awaitUsed(client, 7)
		b.passes(client, 10, 3)
		return
	}
	b.passes(client, 10, 4)
}

func TestRedisAbsentAtStart(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		r.Kill()
		s := setup{url: r.URL(), redis: sync, rules: tenADay}
		a, b := loadNode(t, s).join(), loadNode(t, s).join()
		a.passes(alice, 20, 10)
		a.await(false)
		r.Restart()
		checkShared(t, a.await(true), b.await(true), bob)
		a.passes(alice, 1, 0)
	})
}

func TestOutages(t *testing.T) {
	t.Parallel()
	command := func(words string) func(*testbed.Redis) {
		return func(r *testbed.Redis) { r.Do(strings.Fields(words)...) }
	}
	for name, c := range map[string]struct {
		begin, end func(*testbed.Redis)
		cause      string
	}{
		"killed and restarted empty": {func(r *testbed.Redis) { r.Kill() }, func(r *testbed.Redis) { r.Restart() }, ""},
		"out of memory":              {command("CONFIG SET maxmemory 1"), command("CONFIG SET maxmemory 0"), "OOM"},
		"refusing writes":            {command("CONFIG SET min-replicas-to-write 1"), command("CONFIG SET min-replicas-to-write 0"), "NOREPLICAS"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachSync(t, func(t *testing.T, sync string) {
				r := testbed.StartRedis(t)
				s := setup{url: r.URL(), redis: sync, rules: tenADay}
				a, b := startNode(t, s), startNode(t, s)
				a.passes(alice, 4, 4)

				c.begin(r)
				a.passes(alice, 20, 6)
				if h := a.await(false).health(); h.Trips != 1 || !strings.Contains(h.Error, c.cause) {
					t.Fatalf("health is %+v", h)
				}
				b.await(false).passes(address(1), 20, 10)

				c.end(r)
				checkShared(t, a.await(true), b.await(true), bob)
				a.passes(alice, 5, 0)
				equal(t, "lines about going down", a.logged("redis is down"), 1)
				equal(t, "lines about coming up", a.logged("redis is up"), 2)
				equal(t, "counts that were not shared", b.health().Unshared >= 10, true)
			})
		})
	}
}

func TestFrozenRedisHoldsUpFewRequestsAndCountsNoneTwice(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	r := testbed.StartRedis(t)
	a := startNode(t, setup{url: r.URL(), redis: fmt.Sprint("sync strict\ntimeout ", timeout), rules: tenADay})
	// After calls side by side the client pipelines, and writes one without waiting for the answer to the last.
	storm([]*node{a}, bob, 8, 1)
	a.await(true)
	r.Signal(syscall.SIGSTOP)
	var held int
	for ; a.health().Up; held++ {
		if held == leastLate {
			t.Fatalf("%d requests had no answer, and the next would wait too", held)
		}
		a.passes(address(held), 1, 1)
	}
	equal(t, "cause", a.health().Error, "no answer in time")
	began := time.Now()
	a.passes(alice, 100, 10)
	// The margin is for a busy machine. A wait for each admission would be far beyond it.
	if took := time.Since(began); took > 4*timeout {
		t.Fatalf("100 decisions took %v", took)
	}

	// The calls that timed out may be in the server's socket, and run now.
	r.Signal(syscall.SIGCONT)
	a.await(true)
	b := startNode(t, setup{url: r.URL(), redis: strict, rules: tenADay})
	for client := range held {
		if counted := 10 - b.send(address(client), 20); counted > 1 {
			t.Errorf("request %d was counted %d times", client+1, counted)
		}
	}
	b.passes(alice, 20, 10)
}

func TestFrozenRedisHoldsUpNeitherStartNorAsyncNorClose(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: async, rules: tenADay}
	connected := startNode(t, s)
	r.Signal(syscall.SIGSTOP)
	began := time.Now()
	for _, n := range []*node{connected, loadNode(t, s).join()} {
		n.passes(alice, 100, 10)
		n.leave()
	}
	if took := time.Since(began); took > 4*time.Second {
		t.Fatalf("that took %v, with a timeout of 5s", took)
	}
}

func TestLateCallCountsNothing(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	clock := newStillClock(t, r)
	// The node's clock stays behind, as if its call had been on the way all that time.
	n := startNode(t, setup{url: r.URL(), redis: strict, rules: tenADay, lua: clock.scripts(), now: func() time.Time { return testbed.Epoch }})
	testbed.Eventually(t, "a late call", func() bool {
		before := len(counterKeys(r))
		clock.advance(time.Minute)
		n.passes(address(int(markers.Add(1))), 1, 1)
		if !strings.Contains(fmt.Sprint(n.logs.All()), "LATE") {
			return false // the node read the clock in between
		}
		equal(t, "counters", len(counterKeys(r)), before)
		return true
	})
}

func TestOutageLongerThanTheWindowLeavesNoDebt(t *testing.T) {
	t.Parallel()
	forEachAlgorithm(t, func(t *testing.T, algorithm string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		s := setup{url: r.URL(), redis: async, rules: rule("a", algorithm+" 10/1m"), now: clock.now, lua: clock.scripts()}
		a, b := startNode(t, s), startNode(t, s)
		r.Do("ACL", "SETUSER", "default", "-@scripting")
		for range 3 {
			a.passes(alice, 20, 10)
			a.await(false)
			b.await(false)
			clock.advance(2 * time.Minute)
		}
		r.Do("ACL", "SETUSER", "default", "+@scripting")
		checkShared(t, a.await(true), b.await(true), alice)
	})
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		s := setup{url: r.URL(), redis: sync, rules: tenADay}
		a, b := startNode(t, s), startNode(t, s)
		checkShared(t, a, b, alice)
		r.Do("SCRIPT", "FLUSH")
		checkShared(t, a, b, bob)
		equal(t, "trips", a.health().Trips+b.health().Trips, 0)
	})
}

func TestOnErrorReject(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		n := startNode(t, setup{url: r.URL(), redis: sync + "\non_error reject", rules: rule("a", "match {\npath /\n}\nsliding_window 10/1d")})
		n.passes(alice, 2, 2)
		r.Kill()
		if d := n.await(false).decide(alice); d.Verdict != engine.Reject || d.RetryAfter() != 1 {
			t.Fatalf("got %+v", d)
		}
		equal(t, "verdict where no shared rule matches", n.get(alice, "/other").Verdict, engine.Allow)
		r.Restart()
		n.await(true).passes(alice, 20, 8)
	})
}
