package cluster

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A stillClock is a time that Redis and the nodes share, and that only the test moves.
type stillClock struct {
	t      *testing.T
	client rueidis.Client
	mu     sync.Mutex
	time   time.Time
}

func newStillClock(t *testing.T, r *testbed.Redis) *stillClock {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{r.Addr}})
	must(t, err)
	t.Cleanup(client.Close)
	c := &stillClock{t: t, client: client, time: testbed.Epoch}
	c.advance(0)
	return c
}

func (c *stillClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.time
}

func (c *stillClock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.time = c.time.Add(d)
	set := c.client.B().Mset().KeyValue().
		KeyValue("seconds", strconv.FormatInt(c.time.Unix(), 10)).KeyValue("micros", strconv.Itoa(c.time.Nanosecond()/1000))
	must(c.t, c.client.Do(c.t.Context(), set.Build()).Error())
}

// scripts returns the real ones, but on this clock. Keys expire by the server's
// own, so they get an hour more.
func (c *stillClock) scripts() *scripts {
	swap := func(source, old, with string) string {
		if !strings.Contains(source, old) {
			c.t.Fatalf("the script no longer has %q", old)
		}
		return strings.Replace(source, old, with, 1)
	}
	const read = "call('MGET', 'seconds', 'micros')"
	counters := swap(swap(countersLua, "call('TIME')", read), "local life =", "local life = 3600000 +")
	return &scripts{
		newScript(counters + takeLua), newScript(counters + mergeLua), newScript(counters + renewLua),
		newScript(swap(eventsLua, "call('TIME')", read)), newScript(swap(knownLua, "call('TIME')", read)),
		newScript(swap(handoverLua, "call('TIME')", read)), newScript(moveLua),
	}
}

func TestStrictFleetDecidesAsOneEngine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rules string
		pace  time.Duration // the typical gap between requests
	}{
		"window":             {rule("a", "sliding_window 10/1m"), 2 * time.Second},
		"uneven sub-windows": {rule("a", "sliding_window 7/1s {\nbuckets 7\n}"), 40 * time.Millisecond},
		"many sub-windows":   {rule("a", "sliding_window 20/31d {\nbuckets 120\n}"), 8 * time.Hour},
		"log":                {rule("a", "sliding_log 5/10s"), 500 * time.Millisecond},
		"bucket":             {rule("a", "token_bucket 7/3s {\nburst 4\n}"), 100 * time.Millisecond},
		"slow bucket":        {rule("a", "token_bucket 7/31d {\nburst 9\n}"), 20 * time.Hour},
		"huge bucket":        {rule("a", "token_bucket 999999937/31d {\nburst 3\n}"), 700 * time.Microsecond},
		"quota":              {rule("a", "quota 7/hour {\ntimezone Asia/Kathmandu\n}"), 2 * time.Minute},
		"costly quota":       {rule("a", "quota 20/month {\ntimezone America/Santiago\n}\ncost 3"), 36 * time.Hour},
		"costly window":      {rule("a", "sliding_window 10/1m\ncost 3"), 5 * time.Second},
		"layers": {
			rule("a", "sliding_log 3/s") + rule("b", "sliding_window 20/10s") + rule("c", "key global\ntoken_bucket 5/s") +
				rule("d", "sliding_window 4/2s\nshadow") + rule("e", "token_bucket 1/s\nwhen under_attack"),
			100 * time.Millisecond,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testbed.StartRedis(t)
			clock := newStillClock(t, r)
			rules := "quota_headers draft10\n" + c.rules
			single := loadNode(t, setup{rules: rules, now: clock.now})
			var nodes []*node
			for _, skew := range []time.Duration{0, 61_234 * time.Millisecond, -62_345 * time.Millisecond} {
				now := func() time.Time { return clock.now().Add(skew) }
				nodes = append(nodes, startNode(t, setup{url: r.URL(), redis: strict, rules: rules, now: now, lua: clock.scripts()}))
			}

			random, refused := rand.New(rand.NewPCG(1, uint64(c.pace))), 0
			const steps = 500
			for step := range steps {
				// Bursts at one instant, whole seconds that land on edges, pauses, and odd times.
				gaps := []time.Duration{0, 0, c.pace.Truncate(time.Second), time.Duration(random.ExpFloat64() * float64(2*c.pace))}
				gap := gaps[random.IntN(len(gaps))]
				if step%100 == 99 {
					gap = 50 * c.pace
				}
				clock.advance(gap.Truncate(time.Microsecond))
				client := []string{alice, bob}[random.IntN(2)]
				got, want := nodes[random.IntN(len(nodes))].decide(client), single.decide(client)
				if want.Verdict.Refuses() {
					refused++
				}
				// A refusal from memory knows only the rules that refused the last time.
				whole := name != "layers" || !want.Verdict.Refuses() && want.Shadow == 0
				if got.Verdict != want.Verdict || got.Shadow != want.Shadow ||
					whole && (got.Rule != want.Rule || got.Wait != want.Wait || !slices.Equal(got.Quotas, want.Quotas)) {
					t.Fatalf("step %d:\n got %+v\nwant %+v", step, got, want)
				}
			}
			if refused < steps/20 || refused > steps*9/10 {
				t.Fatalf("the trace is no test: %d of %d requests were refused", refused, steps)
			}
		})
	}
}
