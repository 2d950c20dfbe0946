package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A fleet is three real nodes: Caddy, Envoy with ccguard serve, and Envoy with a Caddy.
type fleet []*testbed.Door

// startFleet gives each rule the path of its index.
func startFleet(t testbed.T, r *testbed.Redis, sync string, rules ...string) (f fleet) {
	text := redisLine(r, sync) + "policy default {\n"
	for i, rule := range rules {
		text += fmt.Sprintf("rule r%d {\nmatch {\npath /%[1]d\n}\n%s\n}\n", i, rule)
	}
	for _, kind := range testbed.Kinds {
		f = append(f, testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: text + "}"}))
	}
	f.await(t, "ccguard_redis_up 1")
	return f
}

func (f fleet) await(t testbed.T, metric string) {
	for _, d := range f {
		testbed.Eventually(t, metric, func() bool { return strings.Contains(d.Ask(testbed.Request{Path: "/metrics"}).Body, "\n"+metric) })
	}
}

// admits sends the nth request of a client to the nodes in turn.
func (f fleet) admits(t testbed.T, n, rule, client int) bool {
	r, err := f[n%len(f)].Try(testbed.Request{Path: "/" + strconv.Itoa(rule), Client: address(client).String()})
	must(t, err)
	if r.Status != http.StatusOK && r.Status != http.StatusTooManyRequests {
		t.Fatalf("status %d", r.Status)
	}
	return r.Status == http.StatusOK
}

// burst sends requests as fast as the nodes answer, and returns how many pass.
func (f fleet) burst(t testbed.T, rule, client, requests int) int {
	const callers = 30
	var passed atomic.Int64
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for range requests / callers {
				if f.admits(t, caller, rule, client) {
					passed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(passed.Load())
}

func overshoot(t testbed.T) {
	var rules []string
	limits := []int{30, 300}
	for _, limit := range limits {
		for _, algorithm := range algorithms {
			rules = append(rules, fmt.Sprintf("%s %d/1d", algorithm, limit))
		}
	}
	f := startFleet(t, testbed.StartRedis(t), "async", rules...)
	limitOf := func(rule int) int { return limits[rule/len(algorithms)] }
	paced := make([]int, len(rules))
	var wg sync.WaitGroup
	for rule := range rules {
		wg.Go(func() {
			pace := time.NewTicker(3 * time.Second / time.Duration(limitOf(rule)))
			defer pace.Stop()
			for n := range limitOf(rule) * 4 / 3 {
				if <-pace.C; f.admits(t, n, rule, 1) {
					paced[rule]++
				}
			}
		})
	}
	wg.Wait()
	header("Rule", "Passed, at a third of the limit a second", "Passed, in an all-out burst", "Burst, requests/s", "Bound for that burst")
	for rule, text := range rules {
		const requests, staleness = 1800, 0.1
		limit, began := limitOf(rule), time.Now()
		passed := f.burst(t, rule, 2, requests)
		rate := requests / time.Since(began).Seconds()
		share := func(n int) string { return fmt.Sprintf("%d (%.2f×)", n, float64(n)/float64(limit)) }
		row("`"+text+"`", share(paced[rule]), share(passed), fmt.Sprintf("%.0f", rate), share(min(len(f)*limit, limit+len(f)+int(rate*staleness))))
	}
}

func scriptCalls(r *testbed.Redis) int { return r.Stat("cmdstat_evalsha") + r.Stat("cmdstat_eval") }

// flood includes the nodes' polling, which goes on without any requests too.
func flood(t testbed.T) {
	header("Mode", "Refusals", "Commands sent per 100 refusals", "With those inside scripts")
	for _, sync := range []string{"strict", "async"} {
		must(t, testbed.Run(func(t testbed.T) {
			r := testbed.StartRedis(t)
			f := startFleet(t, r, sync, "sliding_window 10/1m")
			const requests = 30_000
			all, sent := r.Stat("total_commands_processed"), scriptCalls(r)
			refused := requests - f.burst(t, 0, 1, requests)
			share := func(n int) string { return fmt.Sprintf("%.2f", 100*float64(n)/float64(refused)) }
			row(sync, strconv.Itoa(refused), share(scriptCalls(r)-sent), share(r.Stat("total_commands_processed")-all))
		}))
	}
}

func news(t testbed.T) {
	r := testbed.StartRedis(t)
	f := startFleet(t, r, "async", "sliding_window 1000000/1m")
	header("From", "To", "Times", "Median, ms", "Longest, ms")
	report := func(from, to string, times int, measure func(i int) time.Time) {
		var ms []float64
		for i := range times {
			ms = append(ms, float64(time.Since(measure(i)).Milliseconds()))
		}
		row(from, to, strconv.Itoa(times), fmt.Sprint(median(ms)), fmt.Sprint(slices.Max(ms)))
	}
	report("A ban on one node", "Refused by all", 12, func(i int) time.Time {
		began := time.Now()
		f[i%len(f)].Ask(testbed.Request{
			Method: http.MethodPost, Path: "/ccguard/ban", Header: http.Header{"Content-Type": {"application/json"}},
			Body: fmt.Sprintf(`{"key":"%s","duration":"1h"}`, address(i+1)),
		})
		for n := range f {
			testbed.Eventually(t, "the ban", func() bool { return !f.admits(t, n, 0, i+1) })
		}
		return began
	})
	// Outages in quick succession bring the pause before reconnecting to its longest.
	report("Redis restarted", "Limits shared on all", 6, func(int) time.Time {
		r.Kill()
		f.await(t, "ccguard_redis_up 0")
		r.Restart()
		began := time.Now()
		f.await(t, "ccguard_redis_up 1")
		return began
	})
}
