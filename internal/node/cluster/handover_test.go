package cluster

import (
	"encoding/hex"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const byPassword = "key header:Authorization\n"

var passwordRules = "protect\n" + rule("a", byPassword+"quota 10/day") +
	rule("b", byPassword+"match {\npath /log\n}\nsliding_log 3/1h") + rule("c", byPassword+"match {\npath /window\n}\nsliding_window 3/1h")

const someoneKnown = known.ID(0x0123456789abcdef)

func login(user, target string) *request.Request {
	return &request.Request{Peer: netip.MustParseAddr(alice), Method: "GET", Target: target, Headers: http.Header{"Authorization": {"Basic " + user}}}
}

func (n *node) digest(user string) key.Key {
	return n.Current().Default().Keyer("a").Key(login(user, "/"), netip.Addr{})
}

func (n *node) logsIn(user, target string, requests, want int) {
	n.t.Helper()
	passed := 0
	for range requests {
		if !n.decideRequest(login(user, target)).Verdict.Refuses() {
			passed++
		}
	}
	equal(n.t, "admitted of "+user+" at "+target, passed, want)
}

// fillByPassword is what redis-v1-digests.rdb and redis-v1-encrypted.rdb were made by.
func fillByPassword(n *node) {
	n.logsIn("ann", "/log", 2, 2)
	n.logsIn("ann", "/window", 2, 2)
	for _, user := range []string{"banned", "pardoned"} {
		_, err := n.Ban("", n.digest(user), time.Hour)
		must(n.t, err)
	}
	n.Unban("", n.digest("pardoned"))
	now := uint32(n.Now().Unix())
	n.cluster.Load().PublishReputation(known.Reputation{ID: someoneKnown, Since: now - 60, Seen: now})
}

func (n *node) expectFilled() {
	n.t.Helper()
	n.logsIn("ann", "/log", 2, 1)
	n.logsIn("ann", "/window", 2, 1)
	n.logsIn("ann", "/", 5, 4)
	n.logsIn("banned", "/", 1, 0)
	n.logsIn("pardoned", "/", 1, 1)
	testbed.Eventually(n.t, "the known client", func() bool { return n.Known().Look(someoneKnown, n.Now().UnixNano()).KnownFor > 0 })
}

// readable reports whether a dump of Redis has a plain digest, or the key to one.
func (n *node) readable(r *testbed.Redis) bool {
	r.Do("CONFIG", "SET", "rdbcompression", "no")
	r.Do("SAVE")
	dir, err := r.Do("CONFIG", "GET", "dir").AsStrMap()
	must(n.t, err)
	dump, err := os.ReadFile(filepath.Join(dir["dir"], "dump.rdb"))
	must(n.t, err)
	secret := n.DigestKey().Secret()
	for _, text := range []string{
		n.digest("ann").String(), n.digest("banned").String(), n.digest("pardoned").String(),
		string(known.Reputation{ID: someoneKnown}.Append(nil)[:8]), string(secret), hex.EncodeToString(secret),
	} {
		if strings.Contains(string(dump), text) {
			return true
		}
	}
	return false
}

func withConfigured(s setup, secret string) setup {
	s.options.Configured = func() string { return secret }
	return s
}

func TestAFleetWithoutASecretSharesDigestsThatRedisCannotRead(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: strict, rules: passwordRules}
	first := startNode(t, s)
	fillByPassword(first)
	second := startNode(t, s)
	first.leave()
	startNode(t, s).expectFilled()
	equal(t, "readable", second.readable(r), false)
}

func TestASecretBringsTheKeyBackWhenNoNodeHasIt(t *testing.T) {
	t.Parallel()
	name := "redis-v" + format + "-encrypted.rdb"
	s := withConfigured(setup{redis: strict, rules: passwordRules}, "a secret of the operator's")
	if *newDump {
		writeDumpOf(t, filepath.Join(testbed.Root(t), "testdata", "formats", name), s, fillByPassword)
	}
	r, clock := openDump(t, fixture(t, name))
	s.url, s.now, s.lua = r.URL(), clock.now, clock.scripts()
	n := startNode(t, s)
	n.expectFilled()
	equal(t, "readable", n.readable(r), false)

	// A node with the next secret gets the key from this one, and leaves it for its like.
	s = withConfigured(s, "the next secret")
	next := startNode(t, s)
	n.leave()
	next.leave()
	startNode(t, s).logsIn("ann", "/", 1, 0)
}

func TestTheOlderKeyWinsWhenItsNodeReturns(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	s := setup{url: r.URL(), redis: strict, rules: passwordRules}
	old := startNode(t, s)
	old.logsIn("ann", "/", 4, 4)
	old.leave()
	fresh := startNode(t, s)
	equal(t, "warnings", fresh.logged("no node has the key"), 1)
	fresh.logsIn("ann", "/", 3, 3)
	id := old.DigestKey().ID()
	old.join().await(true)
	testbed.Eventually(t, "both counts under the older key", func() bool {
		p := old.Current().Default()
		return fresh.DigestKey().ID() == id && p.ExplainKey(p.Keyer("a"), old.digest("ann")).Rules[0].Used == 7
	})
}

// Release ac09fdc wrote the dump.
func TestPlainDigestsAreMovedAndLeaveRedis(t *testing.T) {
	t.Parallel()
	r, clock := openDump(t, fixture(t, "redis-v1-digests.rdb"))
	s := setup{url: r.URL(), redis: strict, rules: passwordRules, now: clock.now, lua: clock.scripts()}
	n := loadNode(t, s)
	equal(t, "readable before", n.readable(r), true)
	n.join().await(true)
	testbed.Eventually(t, "the plain digests to go", func() bool { return !n.readable(r) })
	late := loadNode(t, s)
	_, err := late.Ban("", late.digest("pardoned"), time.Hour)
	must(t, err)
	late.join().await(true).expectFilled()
}

func TestPlainDigestsAreMovedOnACluster(t *testing.T) {
	t.Parallel()
	servers := testbed.StartRedisCluster(t).Masters
	s := setup{url: servers[0].URL(), redis: strict, rules: passwordRules}
	n := loadNode(t, s)
	set := func(command ...string) {
		for _, server := range servers {
			_, _ = server.Try(command...) // all but one refuse
		}
	}
	set("HSET", eventLogKey+"meta", "epoch", "old")
	for id, c := range n.Quotas().ByID {
		end := c.Periodic.End(n.Now().UnixNano())
		for i := range 20 {
			set("EVAL", "redis.call('SET', KEYS[1], cmsgpack.pack({tonumber(ARGV[1]), 7}))", "1",
				"ccguard:1:{"+n.digest(address(i)).String()+"}:"+id, strconv.Itoa(int(end)))
		}
	}
	n.join().await(true)
	testbed.Eventually(t, "the counts to move", func() bool {
		moved := 0
		for _, server := range servers {
			moved += len(server.Keys("*enc-key*"))
		}
		return moved >= 20
	})
	for i := range 20 {
		n.logsIn(address(i), "/", 4, 3)
	}
}

func TestAnInlineRulesCountsMoveToItsNewID(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	start := func(id, former string) *node {
		n := loadNode(t, setup{url: r.URL(), redis: strict, rules: tenADay})
		cfg := n.Current().Config()
		cfg.Policies[0].Rules[0].ID, cfg.Policies[0].Rules[0].FormerID = id, former
		g, err := n.Stage(cfg)
		must(t, err)
		g.Commit()
		return n.join().await(true)
	}
	old := start("with its limit", "")
	old.passes(alice, 4, 4)
	old.leave()
	r.Do("HDEL", eventLogKey+"meta", "key")
	start("without", "with its limit").passes(alice, 10, 6)
}

func TestKnownAddressesOutlastTheLossOfTheKey(t *testing.T) {
	t.Parallel()
	s := setup{url: testbed.StartRedis(t).URL(), redis: async, rules: protecting}
	first := startNode(t, s)
	first.visit(0, 3, time.Minute)
	first.leave()
	next := startNode(t, s)
	next.awaitKnown(3)
	equal(t, "reputation", next.Known().Look(1, next.Now().UnixNano()).KnownFor, time.Minute)
}
