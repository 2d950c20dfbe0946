package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

func TestDashboardsOfTwoNodes(t *testing.T) {
	t.Parallel()
	rules := "redis redis://" + testbed.StartRedis(t).Addr + `
geo_db geo.mmdb
policy default {
	protect
	rule login {
		match {
			path /login
		}
		sliding_log 2/1h
		ban 1h {
			after 1
		}
	}
}`
	files := map[string]string{"geo.mmdb": geodb.Must(geodb.IPinfo, "192.0.2.0/24 NZ 64500")}
	caddy := testbed.StartDoor(t, testbed.Caddy, testbed.DoorOptions{Rules: rules, Files: files, Site: "ccguard 300/1m\nccguard default"})
	envoy := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: rules, Files: files, EditEnvoy: envoyEdit(t, envoyPatient...)})
	f := fleet{T: t, doors: []*testbed.Door{caddy, envoy}}
	f.awaitMetric("ccguard_redis_up 1")
	b := browser.Open(t)

	b.Resize(browser.Desktop)
	for range 21 {
		caddy.Do(testbed.Request{Client: "198.51.100.1"})
	}
	b.Go("http://" + caddy.Admin)
	b.Sees("#refusals", "0 refused and 21 admitted")
	if got := b.Eval(`[...document.querySelectorAll("#top tbody .key")].map(e => e.innerText)`); got != "198.51.100.1" {
		t.Errorf("behind two directives, the clients are %s", got)
	}

	guess := testbed.Request{Client: "192.0.2.1", Path: "/login"}
	for range 60 {
		envoy.Do(guess)
	}
	envoy.Do(testbed.Request{Client: "198.51.100.1", Header: http.Header{testbed.StatusHeader: {"500"}}})
	b.Resize(browser.Phone)
	b.Go("http://" + envoy.Admin + "#by=asn")
	b.Sees("#users", "1 failed")
	b.Sees("#attackers", "100% of refusals come from 192.0.2.1")
	b.Sees("#top tbody tr", "64500")
	b.Sees("#node", "all figures are this node's")

	b.Go("http://" + caddy.Admin)
	b.Click(`#bans [aria-label="Unban… 192.0.2.1"]`)
	b.ClickUntilGone("#question .primary")
	b.Sees("#notice", "Lifted 1 ban")
	visit := testbed.Request{Client: guess.Client}
	f.awaitVerdict(visit, "allow")
	b.ClickUntil("#notice button", "#notice", "Restored 1 ban")
	f.awaitVerdict(visit, "banned")
	if bans := envoy.Ask(testbed.Request{Path: "/ccguard/bans"}).Body; !strings.Contains(bans, `"rule":"login"`) {
		t.Errorf("the other node has %s", bans)
	}
}

func TestDashboardShowsEachStateOfHealthBehindEnvoy(t *testing.T) {
	t.Parallel()
	b := browser.Open(t)
	for _, kind := range []testbed.Kind{testbed.EnvoyServe, testbed.ExtProcServe} {
		t.Run(string(kind), func(t *testing.T) { showsEachStateOfHealth(t, b.For(t), kind) })
	}
}

// Each node judges by what it sees, so one is taken through the five states while the other stays fine.
func showsEachStateOfHealth(t *testing.T, b browser.Tab, kind testbed.Kind) {
	rules := "redis redis://" + testbed.StartRedis(t).Addr + `
policy default {
	protect
	deny 203.0.113.0/24
	rule wide {
		match {
			path /export
		}
		action deny
	}
}`
	clock := testbed.NewClock(t)
	options := testbed.DoorOptions{Rules: rules, Clock: clock}
	caddy := testbed.StartDoor(t, testbed.Caddy, options)
	options.EditEnvoy = testbed.PatientEnvoy
	envoy := testbed.StartDoor(t, kind, options)
	fleet{T: t, doors: []*testbed.Door{caddy, envoy}}.awaitMetric("ccguard_redis_up 1")
	visit := testbed.Request{Client: "192.0.2.1"}
	ended := func(n int) {
		testbed.Eventually(t, "the reports", func() bool {
			var s admin.Status
			return json.Unmarshal([]byte(envoy.Ask(testbed.Request{Path: "/ccguard/status"}).Body), &s) == nil &&
				s.Outcomes.SinceStart.Known.Total()+s.Outcomes.SinceStart.Others.Total() == uint64(n)
		})
	}
	sent := 0
	send := func(n int, r testbed.Request) {
		for range n {
			envoy.Do(r)
		}
		sent += n
		ended(sent)
	}
	for range 6 {
		send(1, visit)
		clock.Advance(time.Second)
	}
	b.Go("http://" + envoy.Admin)
	b.Sees("#site", "Fine")
	b.Sees("#users", "from known users")
	send(60, testbed.Request{Client: "203.0.113.1"})
	b.Sees("#site", "Busy, but protected")
	send(5, testbed.Request{Client: visit.Client, Path: "/export"})
	b.Sees("#site", "Users are suffering")
	clock.Advance(10 * time.Second)
	send(5, testbed.Request{Client: visit.Client, Header: http.Header{testbed.StatusHeader: {"502"}}})
	b.Sees("#site", "The origin is down")
	b.Sees("#users", "5 failed, 5 refused")

	caddy.Do(visit)
	b.Go("http://" + caddy.Admin)
	b.Sees("#site", "Fine")

	clock.Advance(2 * time.Minute)
	if err := envoy.Reload(strings.Replace(rules, "protect", "protect\nshadow", 1)); err != nil {
		t.Fatal(err)
	}
	b.Go("http://" + envoy.Admin)
	b.Sees("#site", "Not guarded")
}
