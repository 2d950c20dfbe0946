package cluster

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const protecting = "protect\n"

// visit gives some clients a reputation of the given length, up to now.
func (n *node) visit(from, to int, reputation time.Duration) {
	now := n.Now()
	for i := from; i < to; i++ {
		n.Known().Succeed(known.ID(i+1), now.Add(-reputation).UnixNano())
		n.Known().Succeed(known.ID(i+1), now.UnixNano())
	}
}

func (n *node) knownClients() (all []known.Reputation) {
	n.Known().Each(n.Now().UnixNano(), func(s known.Reputation) { all = append(all, s) })
	return all
}

func (n *node) awaitKnown(want int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint(want, " known clients"), func() bool { return len(n.knownClients()) == want })
}

func TestReputationReachesEveryNodeOnItsOwnClock(t *testing.T) {
	t.Parallel()
	var heard atomic.Int64
	s := setup{url: testbed.StartRedis(t).URL(), redis: async, rules: protecting}
	s.options.OnReputation = func(known.Reputation) { heard.Add(1) }
	nodes := startFleet(t, s)
	nodes[1].visit(0, 1, time.Hour)
	nodes[2].visit(0, 1, time.Minute)
	for _, n := range append(nodes, startNode(t, s)) {
		testbed.Eventually(t, "the longer reputation", func() bool { return n.Known().Look(1, n.Now().UnixNano()).KnownFor >= time.Hour })
		got := n.knownClients()[0]
		if age := n.Now().Sub(time.Unix(int64(got.Seen), 0)); age < -2*time.Second || age > 30*time.Second || got.Seen-got.Since > 3630 {
			t.Errorf("got %+v, last seen %v ago", got, age)
		}
	}
	testbed.Eventually(t, "three nodes to hear of it", func() bool { return heard.Load() >= 3 })
}

func TestMoreKnownClientsThanTheQueueHoldsAllArrive(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t, "user guard on >word "+acl)
	s := setup{url: "redis://guard:word@" + r.Addr, redis: async, rules: protecting}
	a := loadNode(t, s)
	a.visit(0, 10, time.Minute) // as from its state file
	a.join()
	b := startNode(t, s)
	b.awaitKnown(10)

	r.Do("ACL", "SETUSER", "guard", "-@scripting")
	a.await(false)
	const clients = maxReputations + 100
	a.visit(0, clients, time.Minute)
	equal(t, "queued", len(a.cluster.Load().known.inbox), maxReputations)
	r.Do("ACL", "SETUSER", "guard", "+@scripting")
	b.awaitKnown(clients)
	startNode(t, s).awaitKnown(clients)
}

func TestKnownClientsThatRedisLosesAreWrittenAgain(t *testing.T) {
	t.Parallel()
	for _, lost := range [][]string{{"standings"}, {"changes"}, {"standings", "changes"}} {
		r := testbed.StartRedis(t)
		s := setup{url: r.URL(), redis: async, rules: protecting}
		startNode(t, s).visit(0, 300, time.Minute)
		testbed.Eventually(t, "the clients to be written", func() bool { return r.Int("ZCARD", "ccguard:1:{known}:changes") == 300 })
		for _, name := range lost {
			equal(t, "deleted", r.Int("DEL", "ccguard:1:{known}:"+name), 1)
		}
		startNode(t, s).awaitKnown(300)
	}
}

func TestKnownClientsInRedisAreBoundedAndExpire(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	clock := newStillClock(t, r)
	write := func(ids ...known.ID) {
		var row []byte
		for _, id := range ids {
			row = known.Reputation{ID: id, Since: uint32(clock.now().Unix() - 60), Seen: uint32(clock.now().Unix())}.Append(row)
		}
		r.Do("EVAL", clock.scripts().known.source, "2", "standings", "changes", "", "0", "10", "2", strconv.FormatInt(known.Life.Milliseconds(), 10), string(row))
	}
	write('a', 'b', 'c')
	ids, err := r.Do("ZRANGE", "changes", "0", "-1").AsStrSlice()
	must(t, err)
	equal(t, "the clients kept", fmt.Sprintf("%x", ids), "[0000000000000061 0000000000000063]")
	for _, name := range []string{"standings", "changes"} {
		if ttl := time.Duration(r.Int("TTL", name)) * time.Second; ttl <= 0 || ttl > known.Life {
			t.Errorf("%s expires in %v", name, ttl)
		}
	}
	clock.advance(known.Life + time.Second)
	write()
	equal(t, "clients after their life", r.Int("ZCARD", "changes"), 0)
	equal(t, "fields, which are the epoch and the head", r.Int("HLEN", "standings"), 2)
}

// The dump must never change: ccguard has written it, and every later version must open it.
func TestDumpWithKnownClientsOpens(t *testing.T) {
	t.Parallel()
	r, clock := openDump(t, fixture(t, "redis-v1-known.rdb"))
	n := startNode(t, setup{url: r.URL(), redis: async, rules: protecting, now: clock.now, lua: clock.scripts()})
	n.awaitKnown(1)
	seen := uint32(testbed.Epoch.Unix())
	equal(t, "reputation", n.knownClients()[0], known.Reputation{ID: 1 << 63, Since: seen - 3600, Seen: seen, Usual: 1.5})
}
