package cluster

import (
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var hundredAMonth = rule("a", "quota 100/month")

// A link is a way to Redis whose answers can be delayed or lost, and which can be cut.
type link struct {
	url        string
	delay      atomic.Int64
	deaf, down atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func newLink(t *testing.T, r *testbed.Redis) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{url: "redis://" + listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); l.cut() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", r.Addr)
			if err != nil {
				near.Close()
				continue
			}
			l.mu.Lock()
			l.conns = append(l.conns, near, far)
			l.mu.Unlock()
			if l.down.Load() {
				l.cut()
			}
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { _, _ = io.Copy(answers{l, near}, far); near.Close() }()
		}
	}()
	return l
}

func (l *link) cut() {
	l.down.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		c.Close()
	}
	l.conns = nil
}

type answers struct {
	*link
	to net.Conn
}

func (a answers) Write(b []byte) (int, error) {
	if time.Sleep(time.Duration(a.delay.Swap(0))); a.deaf.Load() {
		return len(b), nil
	}
	return a.to.Write(b)
}

// fleetUsed returns the count in Redis of the only quota there.
func fleetUsed(r *testbed.Redis) int {
	return r.Int("EVAL", `local name = redis.call('KEYS', '*192.0.2.1*')[1]
		return name and cmsgpack.unpack(redis.call('GET', name))[2] or 0`, "0")
}

// awaitFleetUsed also sees that the count stays after the nodes have written theirs once more.
func awaitFleetUsed(t *testing.T, r *testbed.Redis, want int, nodes ...*node) {
	t.Helper()
	testbed.Eventually(t, "the count in Redis", func() bool { return fleetUsed(r) >= want })
	for _, n := range nodes {
		n.await(true).cluster.Load().quotas.markAll()
		n.cluster.Load().breaker.session.Load().settle()
	}
	equal(t, "the count in Redis", fleetUsed(r), want)
}

func TestAQuotaOutlastsRedisBeingAwayOrEmpty(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		l := newLink(t, r)
		s := setup{url: l.url, redis: sync, rules: hundredAMonth}
		a, b := startNode(t, s), startNode(t, s)
		used := 0
		for _, emptied := range []bool{false, true, true} {
			a.passes(alice, 10, 10)
			b.passes(alice, 5, 5)
			awaitFleetUsed(t, r, used+15)
			l.cut()
			a.await(false).passes(alice, 7, 7)
			b.await(false).passes(alice, 3, 3)
			if emptied {
				r.Do("FLUSHALL")
			}
			l.down.Store(false)
			used += 25
			awaitFleetUsed(t, r, used, a, b)
		}
		r.Do("FLUSHALL")
		awaitFleetUsed(t, r, used, a, b)
		if sync == strict {
			equal(t, "admitted of the rest", storm([]*node{a, b}, alice, 4, 20), 100-used)
		}
	})
}

func TestAnEvictedQuotaIsWrittenBack(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		s := setup{url: r.URL(), redis: sync, rules: hundredAMonth}
		a, b := startNode(t, s), startNode(t, s)
		b.passes(alice, 30, 30)
		awaitFleetUsed(t, r, 30)
		a.passes(alice, 1, 1)
		a.awaitUsed(alice, 31)
		r.Do("DEL", r.Keys("*192.0.2.1*")[0])
		a.passes(alice, 4, 4)
		awaitFleetUsed(t, r, 35, a, b)
	})
}

func TestACallWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	for _, sync := range []string{"sync strict\ntimeout 200ms", "sync async"} {
		r := testbed.StartRedis(t)
		l := newLink(t, r)
		n := startNode(t, setup{url: l.url, redis: sync, rules: hundredAMonth})
		n.passes(alice, 10, 10)
		awaitFleetUsed(t, r, 10)
		l.deaf.Store(true)
		equal(t, "admitted", storm([]*node{n}, alice, 4, 5), 20)
		n.await(false)
		l.deaf.Store(false)
		awaitFleetUsed(t, r, 30, n)
	}
}

func TestOneSlowAnswerIsNoOutageAndLosesNoCount(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	l := newLink(t, r)
	// On a busy machine every answer may miss the default timeout, and that is an outage.
	const timeout = 300 * time.Millisecond
	n := startNode(t, setup{url: l.url, redis: fmt.Sprint("sync strict\ntimeout ", timeout), rules: rule("a", "quota 1000/month") + rule("b", "key global\nsliding_window 1000/1h")})
	for range 5 {
		l.delay.Store(int64(timeout + 120*time.Millisecond))
		equal(t, "admitted", storm([]*node{n}, alice, 3, 20), 60)
	}
	awaitFleetUsed(t, r, 300, n)
	if h := n.health(); h.Trips > 0 || h.Unshared == 0 {
		t.Fatalf("Redis was down, or never late: %+v", h)
	}
	witness := startNode(t, setup{url: r.URL(), redis: strict, rules: n.setup.rules})
	equal(t, "the window's count", witness.Current().Default().Explain(witness.decide(bob).Client).Rules[1].Used, 301)
}

func TestAResetQuotaIsNotWrittenBack(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		s := setup{url: r.URL(), redis: sync, rules: hundredAMonth}
		a, b := startNode(t, s), startNode(t, s)
		b.passes(alice, 50, 50)
		awaitFleetUsed(t, r, 50)
		a.Lift(engine.Event{Rule: "a", Key: keyOf(t, alice)})
		testbed.Eventually(t, "the reset", func() bool { return fleetUsed(r) == 0 })
		b.passes(alice, 1, 1) // perhaps before it has heard
		a.flush(b)
		b.flush(a)
		before := fleetUsed(r)
		b.passes(alice, 2, 2)
		if awaitFleetUsed(t, r, before+2, a, b); before > 1 {
			t.Errorf("the count is back at %d", before)
		}
	})
}

func TestAFloodAtTheKeyLimitLeavesNewQuotasShared(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	n := startNode(t, setup{url: r.URL(), redis: async, global: "memory 1MiB", rules: rule("a", "match {\nclient_ip "+alice+"\n}\nquota 100/month") + rule("b", "sliding_window 5/1h")})
	for i := range n.health().MaxKeys + 100 {
		n.decide(address(i))
	}
	testbed.Eventually(t, "the key limit", func() bool { return n.logged("key limit reached") > 0 })
	n.passes(alice, 3, 3)
	awaitFleetUsed(t, r, 3, n)
}

func TestAWrongDateInRedisLosesNoCall(t *testing.T) {
	t.Parallel()
	forEachSync(t, func(t *testing.T, sync string) {
		r := testbed.StartRedis(t)
		clock := newStillClock(t, r)
		clock.advance(20 * config.Day)
		now := clock.now()
		n := startNode(t, setup{url: r.URL(), redis: sync, rules: hundredAMonth, now: func() time.Time { return now }, lua: clock.scripts()})
		n.passes(alice, 40, 40)
		awaitFleetUsed(t, r, 40)
		clock.advance(30 * config.Day)
		testbed.Eventually(t, "the node to follow", func() bool { return n.used(alice) == 0 })
		n.passes(alice, 2, 2)
		testbed.Eventually(t, "the wrong month's count", func() bool { return fleetUsed(r) == 2 })
		clock.advance(-30 * config.Day)
		awaitFleetUsed(t, r, 42, n)
	})
}
