package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const fleetPolicy = `
policy default {
	challenge {
		difficulty 8
	}
	rule window {
		match {
			path /window
		}
		sliding_window 40/1d
	}
	rule log {
		match {
			path /log
		}
		sliding_log 40/1d
	}
	rule bucket {
		match {
			path /bucket
		}
		token_bucket 40/1d
	}
	rule guessing {
		match {
			path /login
		}
		count_status 401
		sliding_log 3/1d
	}
	rule banning {
		match {
			path /ban
		}
		sliding_window 1/1d
		ban 1h {
			after 1
		}
	}
	rule gate {
		match {
			path /gate
		}
		action challenge
		when under_attack
	}
}`

// A fleet is one door of each kind on one Redis, with clocks a minute apart.
type fleet struct {
	*testing.T
	doors []*testbed.Door
	redis *testbed.Redis
}

const fleetPassword = "only-redis-knows"

func fleetRules(sync string) string {
	return "redis {env.REDIS_URL} {\nsync " + sync + "\ntimeout 5s\n}" + fleetPolicy
}

func startFleet(t *testing.T) fleet {
	f := fleet{T: t, redis: testbed.StartRedis(t, "requirepass "+fleetPassword)}
	for i, kind := range testbed.Kinds {
		clock := testbed.NewClock(t)
		clock.Advance(time.Duration(i) * time.Minute)
		f.doors = append(f.doors, testbed.StartDoor(t, kind, testbed.DoorOptions{
			Rules: fleetRules("strict"), Clock: clock, EditEnvoy: envoyEdit(t, envoyPatient...),
			Env: []string{"REDIS_URL=redis://:" + fleetPassword + "@" + f.redis.Addr},
		}))
	}
	f.awaitMetric("ccguard_redis_up 1")
	return f
}

func (f fleet) awaitMetric(line string) {
	f.Helper()
	for _, d := range f.doors {
		testbed.Eventually(f, line, func() bool { return strings.Contains(d.Ask(testbed.Request{Path: "/metrics"}).Body, "\n"+line+"\n") })
	}
}

func (f fleet) awaitVerdict(r testbed.Request, verdict string) {
	f.Helper()
	for _, d := range f.doors {
		testbed.Eventually(f, fmt.Sprint(verdict, " from ", d.Kind), func() bool { return d.Do(r).Verdict == verdict })
	}
}

// storm sends 60 requests to each door, all doors at once, and returns how many pass.
func (f fleet) storm(path, client string) int {
	var passed atomic.Int64
	var wg sync.WaitGroup
	for i := range 10 * len(f.doors) {
		wg.Go(func() {
			for range 6 {
				switch r, err := f.doors[i%len(f.doors)].Try(testbed.Request{Path: path, Client: client}); {
				case err == nil && r.Status == http.StatusOK:
					passed.Add(1)
				case err != nil || r.Status != http.StatusTooManyRequests:
					f.Errorf("a request failed: %v, %d", err, r.Status)
				}
			}
		})
	}
	wg.Wait()
	return int(passed.Load())
}

func (f fleet) order(door int, command, body string) {
	f.Helper()
	r := f.doors[door].Ask(testbed.Request{
		Method: http.MethodPost, Path: "/ccguard/" + command, Body: body, Header: http.Header{"Content-Type": {"application/json"}},
	})
	if r.Status != http.StatusOK {
		f.Fatalf("%s: %d %s", command, r.Status, r.Body)
	}
}

func TestFleet(t *testing.T) {
	t.Parallel()
	started := startFleet(t)
	step := func(name string, test func(f fleet)) {
		t.Run(name, func(t *testing.T) { test(fleet{t, started.doors, started.redis}) })
	}

	step("strict admits exactly the limit", func(f fleet) {
		for _, path := range []string{"/window", "/log", "/bucket"} {
			if passed := f.storm(path, "192.0.2.1"); passed != 40 {
				f.Errorf("%s: %d passed", path, passed)
			}
		}
	})

	step("failures on each node add up", func(f fleet) {
		for _, d := range f.doors {
			if r := d.Do(testbed.Request{Path: "/login", Client: "192.0.2.2", Header: http.Header{testbed.StatusHeader: {"401"}}}); r.Status != 401 {
				f.Fatalf("%s: %d", d.Kind, r.Status)
			}
		}
		f.awaitVerdict(testbed.Request{Path: "/login", Client: "192.0.2.2"}, "reject")
	})

	step("an unban outlasts a node that was down for it", func(f fleet) {
		visit := testbed.Request{Client: "192.0.2.3"}
		f.doors[0].Do(testbed.Request{Path: "/ban", Client: visit.Client})
		f.doors[1].Do(testbed.Request{Path: "/ban", Client: visit.Client})
		f.awaitVerdict(visit, "banned")
		if err := f.doors[1].Guard.Stop(); err != nil {
			f.Fatal(err)
		}
		f.order(2, "unban", `{"key":"192.0.2.3"}`)
		f.doors[1].Restart()
		// Envoy lets all pass until it has reconnected, so wait for a later ban to be in force.
		f.order(2, "ban", `{"key":"198.51.100.0/24","duration":"1h"}`)
		f.awaitVerdict(testbed.Request{Client: "198.51.100.7"}, "banned")
		for _, d := range f.doors {
			if r := d.Do(visit); r.Verdict != "allow" {
				f.Errorf("%s: %s", d.Kind, r.Verdict)
			}
		}
		if r := f.doors[0].Do(testbed.Request{Path: "/ban", Client: visit.Client}); r.Verdict != "allow" {
			f.Errorf("the count was not cleared: %s", r.Verdict)
		}
	})

	step("the attack mode and passes hold on every node", func(f fleet) {
		f.order(1, "attack", `{"mode":"on"}`)
		visit := testbed.Request{Host: "a.test", Path: "/gate", Client: "192.0.2.4", Header: http.Header{"Accept": {"text/html"}}}
		f.awaitVerdict(visit, "challenge")
		pass, err := challenge.Solve([]byte(f.doors[0].Do(visit).Body))
		if err != nil {
			f.Fatal(err)
		}
		visit.Header.Set("Cookie", pass.Name+"="+pass.Value)
		f.awaitVerdict(visit, "allow")
	})

	step("without Redis each node limits alone", func(f fleet) {
		f.redis.Kill()
		if passed := f.storm("/window", "192.0.2.5"); passed != 3*40 {
			f.Errorf("%d passed", passed)
		}
		f.awaitMetric("ccguard_redis_up 0")
		f.redis.Restart()
		f.awaitMetric("ccguard_redis_up 1")
		if passed := f.storm("/window", "192.0.2.6"); passed != 40 {
			f.Errorf("%d passed afterwards", passed)
		}
		for _, d := range f.doors {
			if log := d.Guard.Log(); strings.Count(log, "redis is down") != 1 || strings.Contains(log, fleetPassword) {
				f.Errorf("%s logged:\n%s", d.Kind, log)
			}
		}
	})

	step("a reload switches to async", func(f fleet) {
		for _, d := range f.doors {
			if err := d.Reload(fleetRules("async")); err != nil {
				f.Fatal(err)
			}
		}
		f.awaitMetric("ccguard_redis_up 1")
		passed := 0
		for i := range 60 {
			if f.doors[i%len(f.doors)].Do(testbed.Request{Path: "/window", Client: "192.0.2.7"}).Status == http.StatusOK {
				passed++
			}
			time.Sleep(25 * time.Millisecond)
		}
		// At this pace the documented bound is 47.
		if passed < 40 || passed > 47 {
			f.Errorf("%d passed", passed)
		}
	})
}
