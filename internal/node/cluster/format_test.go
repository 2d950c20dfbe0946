package cluster

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var newDump = flag.Bool("new-dump", false, "write the dump of a new format, which must have none yet")

// A fleet is upgraded one node at a time, on the Redis that it has. If this test
// fails, make the change compatible, or raise format and add a dump.
func TestDumpOfThisFormatOpens(t *testing.T) {
	t.Parallel()
	path := filepath.Join(testbed.Root(t), "testdata", "formats", "redis-v"+format+".rdb")
	var rules string
	for _, algorithm := range algorithms {
		rules += rule(algorithm, "match {\npath /"+algorithm+"\n}\n"+algorithm+" 5/1h")
	}
	if *newDump {
		writeDump(t, path, rules, func(n *node) {
			for _, algorithm := range algorithms {
				for range 3 {
					n.get(alice, "/"+algorithm)
				}
			}
			n.ban("2001:db8::/64", time.Hour)
			n.Unban("", keyOf(t, address(2)))
			must(t, n.SetAttack("default", engine.On, false))
		})
	}
	r, clock := openDump(t, fixture(t, filepath.Base(path)))

	s, secret := withSecret(setup{url: r.URL(), redis: strict, rules: rules, now: clock.now, lua: clock.scripts()}, "new")
	n := loadNode(t, s)
	n.ban(address(2), time.Hour)
	n.join().await(true)
	equal(t, "secret", secret(), "old")
	equal(t, "the secret in clear", r.Int("HEXISTS", eventLogKey+"meta", "secret"), 0)
	s, secret = withSecret(s, "newer")
	startNode(t, s)
	equal(t, "the next node's secret", secret(), "old")
	equal(t, "mode", n.mode(), engine.On)
	equal(t, "a ban that was lifted", n.banned(address(2)), false)
	equal(t, "time left of a ban", n.decide(bob).Wait, 50*time.Minute)
	for algorithm, wait := range map[string]time.Duration{"sliding_window": 56 * time.Minute, "sliding_log": 50 * time.Minute, "token_bucket": 2 * time.Minute} {
		for range 2 {
			equal(t, algorithm+" verdict", n.get(alice, "/"+algorithm).Verdict, engine.Allow)
		}
		equal(t, algorithm+" wait", n.get(alice, "/"+algorithm).Wait, wait)
	}
}

func TestDumpWithAQuotaAndALeaseOpens(t *testing.T) {
	t.Parallel()
	name, rules := "redis-v"+format+"-quota.rdb", rule("a", "quota 5/day {\ntimezone Europe/Berlin\n}")+rule("b", "concurrency 5"+dearPath)
	if *newDump {
		writeDump(t, filepath.Join(testbed.Root(t), "testdata", "formats", name), rules, func(n *node) { n.begin("/expensive") })
	}
	r, clock := openDump(t, fixture(t, name))
	clock.advance(time.Second - 10*time.Minute)
	n := startNode(t, setup{url: r.URL(), redis: strict, rules: rules, now: clock.now, lua: clock.scripts()})
	equal(t, "the rule that refuses", n.get(alice, "/expensive").Rule, "b")
	n.passes(alice, 5, 4)
	equal(t, "wait", n.decide(alice).Wait, 23*time.Hour-time.Second)
}

func fixture(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join(testbed.Root(t), "testdata", "formats", name))
	must(t, err)
	return data
}

// openDump returns a server with the dump's data, ten minutes after that was written.
func openDump(t *testing.T, dump []byte) (*testbed.Redis, *stillClock) {
	dir := t.TempDir()
	testbed.WriteFile(t, filepath.Join(dir, "dump.rdb"), string(dump))
	r := testbed.StartRedis(t, "dir "+dir)
	testbed.Eventually(t, "the dump to load", func() bool { return r.Stat("loading") == 0 })
	clock := newStillClock(t, r)
	clock.advance(10 * time.Minute)
	return r, clock
}

func writeDump(t *testing.T, path, rules string, fill func(*node)) {
	s, _ := withSecret(setup{redis: strict, rules: rules}, "old")
	writeDumpOf(t, path, s, fill)
}

func writeDumpOf(t *testing.T, path string, s setup, fill func(*node)) {
	r := testbed.StartRedis(t)
	clock := newStillClock(t, r)
	s.url, s.now, s.lua = r.URL(), clock.now, clock.scripts()
	n := startNode(t, s)
	fill(n)
	n.leave()
	r.Do("DEL", "seconds", "micros")
	// The server that opens the dump goes by the real date.
	for _, name := range r.Keys("*") {
		r.Do("PERSIST", name)
	}
	r.Do("SAVE")
	if _, err := os.Stat(path); err == nil {
		t.Fatalf("%s must never change", path)
	}
	dump, err := os.ReadFile(filepath.Join(r.Home, "dump.rdb"))
	must(t, err)
	must(t, os.WriteFile(path, dump, 0o600))
}

// Counts that a release has stored are found under these names.
func TestKeyNamesAreThoseOfTheRelease(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	n := startNode(t, setup{url: r.URL(), redis: strict, rules: rule("a", "sliding_window 5/1h") +
		rule("b", "key global\ntoken_bucket 5/1h") + rule("c", "key path client_ip\nsliding_log 5/1h")})
	n.passes(bob, 1, 1)
	n.ban(alice, time.Hour)
	testbed.Eventually(t, "the ban to be written", func() bool { return len(r.Keys("*:entries")) > 0 })
	digest := n.DigestKey().Encrypt(keyOf(t, "key:db334c93ddafae0b6bb5d258091e2840"))
	want := "ccguard:1:{2001:db8::/64}:9877ccd5f80e7ed9 ccguard:1:{enc-" + digest.String() + "}:3a46bbd8739d9d7f ccguard:1:{global}:1ca61f6679ff5303 ccguard:1:{ledger}:entries ccguard:1:{ledger}:expiry ccguard:1:{ledger}:meta ccguard:1:{ledger}:order"
	if got := strings.Join(slices.Sorted(slices.Values(r.Keys("*"))), " "); got != want {
		t.Errorf("got %q", got)
	}
}
