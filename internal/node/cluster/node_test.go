package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestMain(m *testing.M) {
	// The client closes connections to former members of a Cluster after a sleep of its own.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("time.Sleep"))
}

const (
	alice = "192.0.2.1"
	bob   = "2001:db8::1"
	// The timeouts are long so that a busy machine does not look like an outage.
	strict = "sync strict\ntimeout 5s"
	async  = "sync async\ntimeout 5s"
)

var (
	algorithms = []string{"sliding_window", "sliding_log", "token_bucket"}
	syncs      = map[string]string{"strict": strict, "async": async}
)

// A setup describes a node.
type setup struct {
	url, redis string // the redis line's URL and block; no URL means no fleet
	global     string
	rules      string // the lines of the default policy
	now        func() time.Time
	lua        *scripts
	options    Options
}

func rule(name, lines string) string { return fmt.Sprintf("rule %s {\n%s\n}\n", name, lines) }

func skewed(by time.Duration) func() time.Time {
	return func() time.Time { return time.Now().Add(by) }
}

// A node is an engine with its Cluster, wired as a process has them.
type node struct {
	*engine.Engine
	t       *testing.T
	setup   setup
	cluster atomic.Pointer[Cluster]
	log     *zap.Logger
	logs    *observer.ObservedLogs
}

// loadNode returns a node that has not joined yet.
func loadNode(t *testing.T, s setup) *node {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	n := &node{t: t, setup: s, log: zap.New(core), logs: logs}
	n.Engine = engine.New(engine.Options{Now: s.now, Grace: -1, OnEvent: func(e engine.Event) {
		if c := n.cluster.Load(); c != nil {
			c.Publish(e)
		}
	}, OnReputation: func(s known.Reputation) {
		if c := n.cluster.Load(); c != nil {
			c.PublishReputation(s)
		}
	}})
	n.load(s.rules)
	return n
}

func (n *node) load(rules string) {
	n.t.Helper()
	text := fmt.Sprintf("%s\npolicy default {\n%s\n}\n", n.setup.global, rules)
	if n.setup.url != "" {
		text += fmt.Sprintf("redis %q {\n%s\n}\n", n.setup.url, n.setup.redis)
	}
	cfg, err := rulefile.Parse("test.conf", []byte(text))
	must(n.t, err)
	g, err := n.Stage(cfg)
	must(n.t, err)
	g.Commit()
}

func (n *node) join() *node {
	n.t.Helper()
	lua := n.setup.lua
	if lua == nil {
		lua = new(newScripts())
	}
	c, err := start(n.Engine, *n.Current().Config().Redis, n.log, n.setup.options, *lua)
	must(n.t, err)
	n.cluster.Store(c)
	n.t.Cleanup(c.Close)
	return n
}

func (n *node) leave() { n.cluster.Swap(nil).Close() }

func (n *node) health() Health { return n.cluster.Load().Health() }

func (n *node) await(up bool) *node {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint("the breaker to say up=", up), func() bool {
		h := n.health()
		return h.Up == up && (up || h.Error != "")
	})
	return n
}

func startNode(t *testing.T, s setup) *node {
	t.Helper()
	return loadNode(t, s).join().await(true)
}

// startFleet returns three nodes whose clocks are minutes apart, and not by whole sub-windows.
func startFleet(t *testing.T, s setup) (nodes []*node) {
	t.Helper()
	for _, skew := range []time.Duration{0, time.Minute + 1234*time.Millisecond, -time.Minute - 2345*time.Millisecond} {
		s.now = skewed(skew)
		nodes = append(nodes, startNode(t, s))
	}
	return nodes
}

func (n *node) decide(client string) engine.Decision { return n.get(client, "/") }

func (n *node) get(client, target string) engine.Decision {
	return n.decideRequest(&request.Request{Peer: netip.MustParseAddr(client), Method: "GET", Target: target})
}

func (n *node) decideRequest(r *request.Request) (d engine.Decision) {
	n.Current().Default().Decide(r, &d)
	return d
}

// send returns how many of a client's requests pass.
func (n *node) send(client string, requests int) (passed int) {
	for range requests {
		if !n.decide(client).Verdict.Refuses() {
			passed++
		}
	}
	return passed
}

func (n *node) passes(client string, requests, want int) {
	n.t.Helper()
	if got := n.send(client, requests); got != want {
		n.t.Fatalf("%d of %d requests from %s passed, want %d; %+v", got, requests, client, want, n.logs.All())
	}
}

// used returns the node's own count of a client under the first rule, and counts nothing.
func (n *node) used(client string) (used int) {
	p := n.Current().Default()
	k := p.Keyer(p.Config().Rules[0].Name).Key(&request.Request{}, netip.MustParseAddr(client))
	c := slices.Collect(n.Counters())[0]
	c.With(c.Hash(k), n.Now().UnixNano(), func(r table.Ref) { used, _ = c.Usage(r, c.Charge(k).Limit) })
	return used
}

func (n *node) awaitUsed(client string, want int) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprintf("a count of %d", want), func() bool { return n.used(client) >= want })
	if got := n.used(client); got != want {
		n.t.Fatalf("the count is %d, want %d", got, want)
	}
}

// flush returns once what the node has counted is in Redis. It relies on the
// event log and the counts taking turns.
func (n *node) flush(witness *node) {
	n.t.Helper()
	for range 2 {
		client := address(int(markers.Add(1)) + 1<<23)
		n.ban(client, time.Hour)
		witness.awaitBanned(client, true)
	}
}

var markers atomic.Int64

func keyOf(t *testing.T, text string) key.Key {
	t.Helper()
	k, err := key.Parse(text)
	must(t, err)
	return k
}

func (n *node) ban(network string, d time.Duration) {
	n.t.Helper()
	_, err := n.Ban("", keyOf(n.t, network), d)
	must(n.t, err)
}

func (n *node) banned(network string) bool {
	for _, b := range n.Bans() {
		if b.Key == keyOf(n.t, network) {
			return true
		}
	}
	return false
}

func (n *node) awaitBanned(network string, want bool) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprintf("%s to be banned=%v", network, want), func() bool { return n.banned(network) == want })
}

func (n *node) logged(snippet string) int { return n.logs.FilterMessageSnippet(snippet).Len() }

// storm sends a client's requests through all nodes at once, and returns how many pass.
func storm(nodes []*node, client string, callers, each int) int {
	var passed atomic.Int64
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() { passed.Add(int64(nodes[i%len(nodes)].send(client, each))) })
	}
	wg.Wait()
	return int(passed.Load())
}

func address(i int) string {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func forEachAlgorithm(t *testing.T, test func(t *testing.T, algorithm string)) {
	for _, algorithm := range algorithms {
		t.Run(algorithm, func(t *testing.T) {
			t.Parallel()
			test(t, algorithm)
		})
	}
}

func forEachSync(t *testing.T, test func(t *testing.T, sync string)) {
	for name, sync := range syncs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, sync)
		})
	}
}
