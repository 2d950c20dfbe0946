package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func standingAt(t *testing.T, d *testbed.Door, client string) int {
	t.Helper()
	var why admin.Why
	body := d.Ask(testbed.Request{Path: "/ccguard/why?address=" + client}).Body
	if err := json.Unmarshal([]byte(body), &why); err != nil || len(why.Policies) != 1 || why.Policies[0].Protect == nil {
		t.Fatalf("why answered %s", body)
	}
	return why.Policies[0].Protect.StandingSeconds
}

func TestStandingReachesAnotherNodeAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	const visitor, stranger = "192.0.2.1", "192.0.2.2"
	redis, clock := testbed.StartRedis(t), testbed.NewClock(t)
	options := testbed.DoorOptions{Rules: "redis " + redis.URL() + "\npolicy default {\nprotect\n}", Clock: clock}
	caddy, envoy := testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.EnvoyServe, options)

	testbed.Eventually(t, "the visitor to be known", func() bool {
		caddy.Do(testbed.Request{Client: visitor})
		clock.Advance(250 * time.Millisecond)
		return standingAt(t, caddy, visitor) > 0
	})
	testbed.Eventually(t, "the other node to know it", func() bool { return standingAt(t, envoy, visitor) > 0 })

	redis.Kill()
	// Standing is promised to be on disk after a second.
	time.Sleep(time.Second)
	for _, d := range []*testbed.Door{caddy, envoy} {
		d.Restart()
		if known, unknown := standingAt(t, d, visitor), standingAt(t, d, stranger); known == 0 || unknown != 0 {
			t.Errorf("%s: after a restart the visitor has a standing of %d s, and a stranger of %d s", d.Kind, known, unknown)
		}
	}
}
