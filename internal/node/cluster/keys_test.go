package cluster

import (
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func counterKeys(r *testbed.Redis) []string {
	return slices.DeleteFunc(r.Keys("ccguard:*"), func(name string) bool { return strings.Contains(name, "{ledger}") })
}

func TestKeysExpireAndHoldNoClientText(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		var rules string
		for _, algorithm := range algorithms {
			rules += rule(algorithm, "key header:X-Key\n"+algorithm+" 2/1h\nban 1h {\nafter 1\n}")
		}
		nodes := startFleet(t, setup{url: r.URL(), redis: sync, rules: rules})
		for range 3 {
			nodes[1].decideRequest(&request.Request{Peer: netip.MustParseAddr(alice), Headers: http.Header{"X-Key": {"{}private}"}}})
		}
		nodes[1].flush(nodes[2])
		equal(t, "counters", len(counterKeys(r)), 3)
		for _, name := range counterKeys(r) {
			// A key must outlive its counts, and by no more than a sub-window.
			life := time.Duration(r.Int("PTTL", name)) * time.Millisecond
			if !regexp.MustCompile(`^ccguard:1:\{enc-key:[0-9a-f]{32}\}:[0-9a-f]{16}$`).MatchString(name) || life < 59*time.Minute || life > 67*time.Minute {
				t.Errorf("%s lives for %v", name, life)
			}
		}
		for _, name := range r.Keys("*") {
			if r.Int("PTTL", name) <= 0 {
				t.Errorf("%s never expires", name)
			}
		}
		if entries := r.Do("HGETALL", "ccguard:1:{ledger}:entries").String(); strings.Contains(entries, "private") || !strings.Contains(entries, "key:") {
			t.Errorf("the event log holds %s", entries)
		}
	})
}

func TestFloodOfAddressesCreatesBoundedKeys(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		s := setup{url: r.URL(), redis: sync, global: "memory 1MiB", rules: tenADay, now: clock.now, lua: clock.scripts()}
		n, other := startNode(t, s), startNode(t, s)
		const bound = 1 << 20 / keyBytes
		n.passes(alice, 1, 1)
		n.flush(other)
		flood(n, bound+500)
		testbed.Eventually(t, "the bound", func() bool { return n.health().Unshared > 500 })
		// Calls that run side by side reserve more than they use, so the last places may fill later.
		next := 1 << 20
		testbed.Eventually(t, "the last places to fill", func() bool {
			for range bound - n.health().Keys {
				n.passes(address(next), 1, 1)
				next++
			}
			n.flush(other)
			return n.health().Keys >= bound
		})
		if h := n.health(); h.Keys != bound || h.MaxKeys != bound || len(counterKeys(r)) != bound {
			t.Fatalf("Redis has %d keys, and health is %+v", len(counterKeys(r)), h)
		}
		equal(t, "log lines", n.logged("key limit reached"), 1)

		// A newcomer is limited here, and a client that has a key is still limited everywhere.
		n.passes(bob, 20, 10)
		n.passes(alice, 5, 5)
		n.flush(other)
		other.passes(alice, 1, 1)
		if sync == async {
			other.awaitUsed(alice, 7)
		}
		other.passes(alice, 10, 3)
		equal(t, "keys", len(counterKeys(r)), bound)

		clock.advance(30 * time.Hour)
		testbed.Eventually(t, "the keys to be let go", func() bool { return n.health().Keys == 0 })
		checkShared(t, n.await(true), other.await(true), address(1<<21))
	})
}

// flood sends one request from each of many addresses.
func flood(n *node, addresses int) {
	const callers = 64
	done := make(chan struct{})
	for caller := range callers {
		go func() {
			for i := caller; i < addresses; i += callers {
				n.decide(address(i))
			}
			done <- struct{}{}
		}()
	}
	for range callers {
		<-done
	}
}
