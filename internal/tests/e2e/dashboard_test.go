package e2e

import (
	"net/http"
	"strings"
	"testing"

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
	for range 10 {
		envoy.Do(guess)
	}
	envoy.Do(testbed.Request{Client: "198.51.100.1", Header: http.Header{testbed.StatusHeader: {"500"}}})
	b.Resize(browser.Phone)
	b.Go("http://" + envoy.Admin + "#by=asn")
	b.Sees("#site", "33% of its answers")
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
