package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const customerKey = "k_only-the-customer-knows"

// byValue runs a command about the customer on a node, with the value on standard input.
// The rule is r0, unless args name another.
func byValue(t *testing.T, d *testbed.Door, command string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbed.Program(t, "ccguard"), append([]string{command, "--admin", d.Admin, "--rule", "r0", "--key", "-"}, args...)...)
	cmd.Stdin = strings.NewReader(customerKey + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", command, args, err, out)
	}
	return string(out)
}

func TestAFleetShowsResetsAndBansACustomerByValue(t *testing.T) {
	t.Parallel()
	limits := []string{"sliding_window 3/1d", "sliding_log 3/1d", "token_bucket 3/1d", "quota 3/month"}
	var policy string
	for i, limit := range limits {
		policy += fmt.Sprintf("rule r%d {\nkey header:X-Api-Key\n%s\n}\n", i, limit)
	}
	for _, sync := range []string{"strict", "async"} {
		t.Run(sync, func(t *testing.T) {
			t.Parallel()
			redis := testbed.StartRedis(t, "rdbcompression no")
			options := testbed.DoorOptions{
				Rules:     fmt.Sprintf("redis %s {\nsync %s\ntimeout 5s\n}\npolicy default {\n%s}", redis.URL(), sync, policy),
				EditEnvoy: envoyEdit(t, envoyPatient...),
			}
			busy, idle := testbed.StartDoor(t, testbed.EnvoyServe, options), testbed.StartDoor(t, testbed.Caddy, options)
			f := fleet{T: t, doors: []*testbed.Door{busy, idle}}
			f.awaitMetric("ccguard_redis_up 1")
			shows := func(d *testbed.Door, standing string, used int, ofFleet bool) {
				t.Helper()
				var why admin.Why
				text := byValue(t, d, "why", "--json")
				if err := json.Unmarshal([]byte(text), &why); err != nil || why.Policies[0].Standing != standing || len(why.Policies[0].Rules) != len(limits) {
					t.Fatalf("want %s, got %s", standing, text)
				}
				for i, r := range why.Policies[0].Rules {
					if r.Used != used || r.Remaining != 3-used || r.Fleet != ofFleet {
						t.Errorf("%s on %s: want %d used, got %+v", limits[i], d.Kind, used, r)
					}
				}
			}
			call := testbed.Request{Header: http.Header{"X-Api-Key": {customerKey}}}

			busy.Do(call)
			busy.Do(call)
			shows(busy, "clear", 2, true) // which has it send what it has counted
			shows(idle, "clear", 2, true)
			busy.Do(call)
			shows(busy, "limited", 3, true)
			shows(idle, "limited", 3, true)

			if out := byValue(t, idle, "unban"); !strings.Contains(out, "Quota r3 of policy default stays at 3 used") {
				t.Errorf("an unban that names no quota said %s", out)
			}
			if out := byValue(t, idle, "unban", "--rule", "r3"); strings.Contains(out, "Still") {
				t.Errorf("unban said %s", out)
			}
			shows(idle, "clear", 0, true)
			testbed.Eventually(t, "the reset", func() bool { return strings.Contains(byValue(t, busy, "why"), "is clear") })
			if got := busy.Do(call).Verdict; got != "allow" {
				t.Errorf("after the reset: %s", got)
			}
			shows(busy, "clear", 1, true)

			byValue(t, busy, "ban", "1h")
			testbed.Eventually(t, "the ban", func() bool { return strings.Contains(byValue(t, idle, "why"), "is banned") })
			f.awaitVerdict(call, "banned")
			if got := idle.Do(testbed.Request{Header: http.Header{"X-Api-Key": {"another"}}}).Verdict; got != "allow" {
				t.Errorf("another customer got %s", got)
			}

			var kept string
			for _, name := range redis.Keys("*") {
				kept += name + redis.Do("DUMP", name).String()
			}
			kept += busy.Guard.Log() + idle.Guard.Log() + filesIn(t, busy.StateDir) + filesIn(t, idle.StateDir)
			if !strings.Contains(kept, "key:") || strings.Contains(kept, customerKey) {
				t.Error("Redis, the logs and the state files should have the digest, and not the value")
			}
			redis.Kill()
			shows(busy, "banned", 1, false)
		})
	}
}

func TestAFleetShowsACustomersRequestsInFlight(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	options := testbed.DoorOptions{
		Rules: "redis " + testbed.StartRedis(t).URL() + " {\nsync strict\ntimeout 5s\n}\npolicy default {\nrule r0 {\nkey header:X-Api-Key\nconcurrency 1\n}\n}",
		Origin: testbed.StartOrigin(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			close(arrived)
			<-release
		})),
		EditEnvoy: envoyEdit(t, envoyPatient...),
	}
	busy, idle := testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.EnvoyServe, options)
	fleet{T: t, doors: []*testbed.Door{busy, idle}}.awaitMetric("ccguard_redis_up 1")
	defer close(release)
	go func() { _, _ = busy.Try(testbed.Request{Header: http.Header{"X-Api-Key": {customerKey}}}) }() // only its place matters
	<-arrived
	if out := byValue(t, idle, "why"); !strings.Contains(out, "is limited") || !strings.Contains(out, "1 of 1 in flight; the fleet's count") {
		t.Errorf("during the request: %s", out)
	}
	byValue(t, idle, "unban")
	if out := byValue(t, idle, "why"); !strings.Contains(out, "0 of 1 in flight; the fleet's count") {
		t.Errorf("after an unban: %s", out)
	}
}

func filesIn(t *testing.T, dir string) (all string) {
	t.Helper()
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		all += string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}
