package cluster

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// masterOf returns which master of a test Cluster has a hash tag.
func masterOf(r *testbed.Redis, tag string) int {
	return (3*r.Int("CLUSTER", "KEYSLOT", tag) + 2) / slots
}

// newClientOn returns an unused address whose keys are on one of the given masters.
func newClientOn(r *testbed.Redis, masters ...int) string {
	for {
		if client := address(int(markers.Add(1)) << 4); slices.Contains(masters, masterOf(r, client)) {
			return client
		}
	}
}

// awaitShared is checkShared for nodes whose event log may be out of reach.
func awaitShared(a, b *node, client string) {
	a.t.Helper()
	a.passes(client, 6, 6)
	if b.passes(client, 1, 1); !b.cluster.Load().strict {
		b.awaitUsed(client, 7)
	}
	b.passes(client, 10, 3)
}

func TestSlotThatIsMovingTroublesNoOther(t *testing.T) {
	t.Parallel()
	c := testbed.StartRedisCluster(t)
	from, to := c.Masters[1], c.Masters[2]
	s := setup{url: c.URL, redis: strict, rules: tenADay + rule("b", "match {\npath /b\n}\nsliding_window 10/1d")}
	a, b := startNode(t, s), startNode(t, s)
	moving := newClientOn(from, 1)
	a.passes(moving, 1, 1)

	id := func(r *testbed.Redis) string {
		text, err := r.Do("CLUSTER", "MYID").ToString()
		must(t, err)
		return text
	}
	slot := strconv.Itoa(from.Int("CLUSTER", "KEYSLOT", moving))
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", id(from))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", id(to))
	// The client has one of its two keys, so neither server can run the script.
	equal(t, "refused", a.get(moving, "/b").Verdict.Refuses(), false)
	equal(t, "unshared", a.health().Unshared, 1)
	awaitShared(a, b, newClientOn(from, 1))

	host, port, _ := net.SplitHostPort(to.Addr)
	from.Do(append([]string{"MIGRATE", host, port, "", "0", "5000", "KEYS"}, from.Keys("*{"+moving+"}*")...)...)
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", id(to))
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", id(to))
	b.passes(moving, 20, 9)
	equal(t, "trips", a.health().Trips+b.health().Trips, 0)
}

func TestLostMasterTroublesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testbed.Redis){
		"killed": func(r *testbed.Redis) { r.Kill() },
		"frozen": func(r *testbed.Redis) { r.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testbed.StartRedisCluster(t)
			witness := c.Masters[1]
			for _, r := range append(c.Masters, c.Replica) {
				r.Do("CONFIG", "SET", "cluster-require-full-coverage", "no", "cluster-replica-no-failover", "yes")
			}
			var setups []setup
			var pairs [][2]*node
			for _, sync := range []string{"strict", "async"} {
				s := setup{url: "redis://" + witness.Addr, redis: "timeout 1s\nsync " + sync + "\nprefix " + sync, rules: tenADay}
				setups, pairs = append(setups, s), append(pairs, [2]*node{startNode(t, s), startNode(t, s)})
			}
			equal(t, "the master of the event log", masterOf(witness, "ledger"), 0)
			lose(c.Masters[0])

			for i, p := range pairs {
				for _, n := range p {
					n.passes(newClientOn(witness, 0), 20, 10)
					if h := n.await(false).health(); !strings.HasPrefix(h.Error, "1 of 3 masters: ") {
						t.Fatalf("health is %+v", h)
					}
				}
				awaitShared(p[0], p[1], newClientOn(witness, 1))
				late := loadNode(t, setups[i]).join()
				testbed.Eventually(t, "a node to join without that master", func() bool { return late.cluster.Load().breaker.session.Load() != nil })
				awaitShared(p[0], late, newClientOn(witness, 2))
				p[0].ban(alice, time.Hour)
			}

			c.Replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
			for _, p := range pairs {
				awaitShared(p[0].await(true), p[1].await(true), newClientOn(witness, 0))
				p[1].awaitBanned(alice, true)
				equal(t, "trips", p[0].health().Trips, 1)
			}
		})
	}
}
