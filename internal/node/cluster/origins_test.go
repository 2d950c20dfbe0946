package cluster

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func (n *node) origins() *protect.Origins { return n.Current().Default().Origin() }

// learn gives an origin one kind of request, of that many seconds.
func (n *node) learn(origin string, seconds float64) {
	n.origins().Named(origin)
	n.origins().Restore(origin, protect.History{Age: 60, Classes: map[uint64]protect.ClassHistory{7: {Time: seconds, Spread: 0.25, Samples: 30, Known: 4}}})
}

func (n *node) learnt(origin string) float64 { return n.origins().Histories()[origin].Classes[7].Time }

func (n *node) awaitWarm() *node {
	n.t.Helper()
	testbed.Eventually(n.t, "the node to be warm", n.cluster.Load().origins.warm.Load)
	return n
}

func awaitHistories(t *testing.T, r *testbed.Redis, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(want, " histories"), func() bool {
		names := r.Keys("*{origins:*")
		return len(names) == 1 && r.Int("HLEN", names[0]) == want
	})
}

func TestANewNodeStartsWithWhatTheOthersHaveLearntOfEachOrigin(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t)
	clock := newStillClock(t, r)
	s := setup{url: r.URL(), redis: async, rules: protecting, now: clock.now, lua: clock.scripts()}
	a := startNode(t, s).awaitWarm()
	a.learn("shop", 0.25)
	a.learn("{blog}", 0.5)
	clock.advance(shareOriginsEvery)
	awaitHistories(t, r, 2)

	b := loadNode(t, s)
	b.learn("{blog}", 0.125)
	b.join().awaitWarm()
	equal(t, "the time of an origin that it has not met", b.learnt("shop"), 0.25)
	equal(t, "the time that it has learnt itself", b.learnt("{blog}"), 0.125)

	// What is learnt just before a node leaves is not lost with it.
	b.learn("wiki", 0.75)
	b.leave()
	equal(t, "time", startNode(t, s).awaitWarm().learnt("wiki"), 0.75)
}

func TestHistoriesThatRedisLosesAreWrittenAgain(t *testing.T) {
	t.Parallel()
	r := testbed.StartRedis(t, "user guard on >word "+acl)
	n := loadNode(t, setup{url: "redis://guard:word@" + r.Addr, redis: async, rules: protecting})
	n.learn("shop", 0.25)
	n.join()
	awaitHistories(t, r, 1)
	r.Restart()
	awaitHistories(t, r, 1)
}

func TestTheDumpWithOriginsOpensAndItsHistoriesExpire(t *testing.T) {
	t.Parallel()
	name := "redis-v" + format + "-origins.rdb"
	if *newDump {
		writeDump(t, filepath.Join(testbed.Root(t), "testdata", "formats", name), protecting, func(n *node) { n.learn("shop", 0.25) })
	}
	r, clock := openDump(t, fixture(t, name))
	s := setup{url: r.URL(), redis: async, rules: protecting, now: clock.now, lua: clock.scripts()}
	key := r.Keys("*{origins:*")[0]
	r.Do("HSET", key, "damaged", `{"history": [`)
	n := startNode(t, s).awaitWarm()
	equal(t, "time", n.learnt("shop"), 0.25)
	n.leave()

	clock.advance(historyLife - 9*time.Minute)
	equal(t, "time after its life", startNode(t, s).awaitWarm().learnt("shop"), 0)
	equal(t, "whether it is kept", r.Int("HEXISTS", key, "shop"), 0)
}
