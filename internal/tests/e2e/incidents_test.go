package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func incidentsAt(t *testing.T, d *testbed.Door) []admin.Incident {
	t.Helper()
	var list admin.Incidents
	if body := d.Ask(testbed.Request{Path: "/ccguard/incidents"}).Body; json.Unmarshal([]byte(body), &list) != nil {
		t.Fatalf("incidents answered %s", body)
	}
	return list.Incidents
}

func TestAFleetPostsAnAttackOnceAndEachNodeKeepsItsAccount(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var posts string
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		posts += string(body)
	}))
	defer webhook.Close()
	posted := func(event string) int {
		mu.Lock()
		defer mu.Unlock()
		return strings.Count(posts, event)
	}
	redis, clock := testbed.StartRedis(t), testbed.NewClock(t)
	options := testbed.DoorOptions{
		Rules: "redis " + redis.URL() + "\nnotify {env.WEBHOOK}\npolicy default {\nunder_attack {\nrequests 50/s\ncalm 10s\n}\nrule r {\nsliding_window 1000/s\nwhen under_attack\n}\n}",
		Clock: clock, Env: []string{"WEBHOOK=" + webhook.URL},
	}
	doors := []*testbed.Door{testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.EnvoyServe, options)}
	for _, d := range doors {
		d.Guard.WaitLog("redis is up")
		for n := range 100 {
			d.Do(testbed.Request{Client: fmt.Sprintf("10.0.%d.1", n), Path: "/search"})
		}
		testbed.Eventually(t, "an incident", func() bool { return len(incidentsAt(t, d)) == 1 })
	}
	testbed.Eventually(t, "the end", func() bool {
		clock.Advance(time.Second)
		return incidentsAt(t, doors[0])[0].State == incidents.Ended && incidentsAt(t, doors[1])[0].State == incidents.Ended && posted("attack_ended") > 0
	})
	for _, d := range doors {
		d.Restart()
		list := incidentsAt(t, d)
		if len(list) != 1 || list[0].Admitted != 100 || list[0].Signal != "requests" {
			t.Fatalf("%s: after a restart %+v", d.Kind, list)
		}
		for _, args := range [][]string{{}, {list[0].ID}} {
			out, err := exec.CommandContext(t.Context(), testbed.Program(t, "ccguard"), append([]string{"incidents", "--admin", d.Admin}, args...)...).CombinedOutput()
			if want := []string{list[0].ID, "100 requests were admitted"}[len(args)]; err != nil || !strings.Contains(string(out), want) {
				t.Errorf("incidents %s: %v\n%s", args, err, out)
			}
		}
	}
	if starts, ends := posted("attack_started"), posted("attack_ended"); starts != 1 || ends != 1 {
		t.Errorf("%d starts and %d ends were posted", starts, ends)
	}
}

func TestCaddyEmitsTheStartAndTheEndOfAnAttack(t *testing.T) {
	t.Parallel()
	b := caddyStart(t, "debug", `http://shop.test:PORT { ccguard { under_attack { requests 2/s; calm 1s }; rule r { sliding_log 100/s; when under_attack } } }`)
	b.get("shop.test/", 200, 200, 200)
	b.WaitLog(`"name":"ccguard_attack_started"`) // at level debug, Caddy logs each event
	b.clock.Advance(time.Minute)
	b.WaitLog(`"name":"ccguard_attack_ended"`)
}
