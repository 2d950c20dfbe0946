package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestNothingKeptOrShownLetsAPasswordBeGuessed(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t, "rdbcompression no")
	options := testbed.DoorOptions{
		Rules: "redis " + redis.URL() + " {\nsync strict\ntimeout 5s\n}\npolicy default {\nrule plan {\nkey header:Authorization\nquota 2/month\nban 1h {\nafter 1\n}\n}\n}",
	}
	a, b := testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.Caddy, options)
	f := fleet{T: t, doors: []*testbed.Door{a, b}}
	f.awaitMetric("ccguard_redis_up 1")
	login := testbed.Request{Client: "192.0.2.1", Header: http.Header{"Authorization": {"Basic YW5uOmh1bnRlcjI="}}}
	if got := []string{a.Do(login).Verdict, b.Do(login).Verdict, a.Do(login).Verdict}; fmt.Sprint(got) != "[allow allow banned]" {
		t.Fatalf("got %v", got)
	}
	a.Guard.WaitLog(`"banned"`)
	logged := regexp.MustCompile(`key:[0-9a-f]{32}`).FindString(a.Guard.Log())
	other := operator{Door: b, t: t}
	testbed.Eventually(t, "the other node to list the ban under the logged key", func() bool {
		bans, _, _ := other.try("bans")
		return logged != "" && strings.Contains(bans, logged)
	})

	keyer, _ := request.NewKeyer([]string{"header:Authorization"}, 32, 64)
	plain := keyer.Key(&request.Request{Headers: login.Header}, netip.Addr{})
	packed := plain.Pack()
	var kept string
	for _, name := range redis.Keys("*") {
		dump, _ := redis.Do("DUMP", name).ToString()
		kept += name + dump
	}
	other.sees("Lifted 1 ban of "+logged, "unban", logged)
	b.Guard.WaitLog("unbanned")
	if err := a.Guard.Stop(); err != nil {
		t.Fatal(err)
	}
	kept += a.Guard.Log() + b.Guard.Log() + filesIn(t, a.StateDir)
	if strings.Contains(kept, plain.String()) || strings.Contains(kept, string(packed[:16])) {
		t.Error("Redis, a log or a state file has the digest that anybody can compute")
	}
}

func TestAttackOnSurvivesARestart(t *testing.T) {
	t.Parallel()
	o := operate(t, testbed.Caddy, "policy default {\nrule shut {\nwhen under_attack\naction deny\n}\n}")
	o.gets("192.0.2.1", "allow")
	o.sees("", "attack", "on")
	if err := o.Guard.Stop(); err != nil {
		t.Fatal(err)
	}
	o.Restart()
	o.gets("192.0.2.1", "denied")
}

func TestEditingAnInlineLimitKeepsItsCounts(t *testing.T) {
	t.Parallel()
	const sites = `http://a.test:PORT { ccguard %d/1h }
http://b.test:PORT { ccguard { %s; rule r { token_bucket %[1]d/1d } } }`
	b := caddyStart(t, "", fmt.Sprintf(sites, 2, "allow 192.0.2.1"))
	b.get("a.test/", 200, 200, 429)
	b.get("b.test/", 200, 200, 429)
	b.reload("", fmt.Sprintf(sites, 3, "allow 192.0.2.2"))
	b.get("a.test/", 200, 429)
	b.get("b.test/", 200, 429)
}

func TestTopShowsNoToken(t *testing.T) {
	t.Parallel()
	o := operate(t, testbed.Caddy, operatingRules)
	o.Do(testbed.Request{Client: "192.0.2.1", Path: "/hook/9f86d081884c7d659a2f/run;jsessionid=hunter2?hunter2"})
	for _, by := range []string{"client", "path"} {
		if out, _, err := o.try("top", "--by", by, "--json"); err != nil || !strings.Contains(out, `"/hook/…/run;…"`) || strings.Contains(out, "hunter2") {
			t.Errorf("by %s: %v, %s", by, err, out)
		}
	}
}
