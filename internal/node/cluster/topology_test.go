package cluster

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// acl is the least that a node needs, as docs/cluster.md gives it.
const acl = "~ccguard:* +@scripting +@connection +@read +@write -@dangerous +time +role +cluster|slots +cluster|shards"

func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	r, cert, key := testbed.StartRedisTLS(t, "user guard on >p@ss/word "+acl)
	files := fmt.Sprintf("?tls_ca=%s&tls_cert=%s&tls_key=%s", cert, cert, key)
	s := setup{url: "rediss://guard:p%40ss%2Fword@" + r.Addr + "/3" + files, redis: strict, rules: tenADay}
	a, b := startNode(t, s), startNode(t, s)
	checkShared(t, a, b, alice)
	a.flush(b)
	for _, command := range []string{"FLUSHALL", "CLIENT KILL ID 0", "KEYS *"} {
		if reply := r.Do(strings.Fields("ACL DRYRUN guard " + command)...).String(); !strings.Contains(reply, "no permissions") {
			t.Errorf("%s: %s", command, reply)
		}
	}
	equal(t, "keys in database 0", r.Int("DBSIZE"), 0)

	for cause, url := range map[string]string{
		"WRONGPASS":         "rediss://guard:hunter2@" + r.Addr + files,
		"unknown authority": "rediss://guard:hunter2@" + r.Addr,
		"refused":           "redis://guard:hunter2@" + testbed.FreeAddr(t),
	} {
		s.url = url
		n := loadNode(t, s).join().await(false)
		n.passes(bob, 20, 10)
		testbed.Eventually(t, cause, func() bool { return strings.Contains(n.health().Error, cause) })
		if output := fmt.Sprint(n.health(), n.logs.All()); strings.Contains(output, "hunter2") || strings.Contains(output, "127.0.0.1") {
			t.Errorf("the URL shows in %s", output)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "r")
	testbed.StartRedis(t, "unixsocket "+socket)
	s := setup{url: "unix://" + socket, redis: strict, rules: tenADay}
	checkShared(t, startNode(t, s), startNode(t, s), alice)
}

// checkFailover kills a master under load.
func checkFailover(t *testing.T, url string, master, replica *testbed.Redis) {
	t.Helper()
	var pairs [][2]*node
	for name, sync := range syncs {
		s := setup{url: url, redis: sync + "\nprefix " + name, rules: tenADay}
		pairs = append(pairs, [2]*node{startNode(t, s), startNode(t, s)})
	}
	// Enough clients to be on every master.
	const clients = 12
	for _, p := range pairs {
		for i := range clients {
			p[0].passes(address(i), 4, 4)
		}
		p[0].flush(p[1])
	}
	written := master.Stat("master_repl_offset")
	testbed.Eventually(t, "replication", func() bool { return replica.Stat("master_repl_offset") >= written })

	master.Kill()
	var load sync.WaitGroup
	for _, p := range pairs {
		for _, n := range p {
			load.Go(func() {
				for i := clients; n.health().Trips == 0 || !n.health().Up; i++ {
					if passed := n.send(address(i+int(markers.Add(1))<<8), 15); passed != 10 {
						t.Errorf("%d passed during the failover", passed)
						return
					}
					time.Sleep(20 * time.Millisecond)
				}
			})
		}
	}
	load.Wait()
	equal(t, "replicas that are masters now", strings.Contains(replica.Do("ROLE").String(), "master"), true)

	for _, p := range pairs {
		for i := range clients {
			p[1].passes(address(i), 1, 1)
		}
		for i := range clients {
			if !p[1].cluster.Load().strict {
				p[1].awaitUsed(address(i), 5)
			}
			p[1].passes(address(i), 10, 5)
		}
		checkShared(t, p[0], p[1], bob)
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	s := testbed.StartRedisSentinel(t)
	checkFailover(t, s.URL, s.Master, s.Replica)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := testbed.StartRedisCluster(t)
	for _, algorithm := range algorithms {
		t.Run("a refusal uses no quota in another slot/"+algorithm, func(t *testing.T) {
			checkRefusalUsesNoQuota(t, c.URL, algorithm)
		})
	}
	t.Run("clients are spread over the masters", func(t *testing.T) {
		for _, r := range append(c.Masters, c.Replica) {
			r.Do(strings.Fields("ACL SETUSER guard on >word " + acl)...)
		}
		n := startNode(t, setup{url: "redis://guard:word@" + c.Masters[0].Addr, redis: strict + "\nprefix ccguard:spread", rules: tenADay})
		for i := range 60 {
			n.passes(address(i), 1, 1)
		}
		for _, m := range c.Masters {
			if keys := len(m.Keys("ccguard:spread:1:{10.*")); keys < 10 {
				t.Errorf("a master has %d of 60 clients", keys)
			}
		}
	})
	t.Run("the master that the URL names is lost", func(t *testing.T) {
		checkFailover(t, c.URL, c.Masters[0], c.Replica)
	})
}
