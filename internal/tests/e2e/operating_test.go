package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// operatingRules bans a client at its second request in a minute.
const operatingRules = `policy default {
	rule strict {
		sliding_log 1/1m
		ban 10m {
			after 1
		}
	}
}
`

// operator is a person at the terminal of a door's machine.
type operator struct {
	*testbed.Door
	t     *testing.T
	clock *testbed.Clock
}

func operate(t *testing.T, kind testbed.Kind, rules string) operator {
	clock := testbed.NewClock(t)
	return operator{testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Clock: clock}), t, clock}
}

func operateBoth(t *testing.T, test func(*testing.T, operator)) {
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, operate(t, kind, operatingRules))
		})
	}
}

// try runs `ccguard …` or, with no --admin, `caddy ccguard …`.
func (o operator) try(args ...string) (stdout, stderr string, err error) {
	cmd := exec.Command(testbed.Program(o.t, "ccguard"), append(args, "--admin", o.Admin)...)
	if o.Caddy != nil {
		cmd = exec.Command(testbed.Program(o.t, "caddy"), append([]string{"ccguard"}, args...)...)
		cmd.Env = append(os.Environ(), "CADDY_ADMIN="+o.Caddy.Admin)
	}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	return string(out), complaints.String(), err
}

func (o operator) sees(want string, args ...string) {
	o.t.Helper()
	if stdout, stderr, err := o.try(args...); err != nil || !regexp.MustCompile(want).MatchString(stdout) {
		o.t.Fatalf("%v: want %q, got %v\n%s%s", args, want, err, stdout, stderr)
	}
}

func (o operator) gets(client string, verdicts ...string) (last testbed.Response) {
	o.t.Helper()
	for i, want := range verdicts {
		if last = o.Do(testbed.Request{Client: client}); last.Verdict != want {
			o.t.Fatalf("request %d of %s: got %s (%d), want %s", i+1, client, last.Verdict, last.Status, want)
		}
	}
	return last
}

// earnsBan returns the seconds for which the client is then banned.
func (o operator) earnsBan(client string) int {
	o.t.Helper()
	o.gets(client, "allow")
	o.Do(testbed.Request{Client: client})
	return o.gets(client, "banned").RetryAfter
}

// restart waits for Envoy, which fails open until it has reconnected.
func (o operator) restart() {
	o.t.Helper()
	o.Restart()
	testbed.Eventually(o.t, "the guard to be asked again", func() bool {
		return o.Do(testbed.Request{Client: "203.0.113.250"}).Status == http.StatusTooManyRequests
	})
}

func (o operator) stateFile() string { return filepath.Join(o.StateDir, "state.db") }

func TestBansSurviveStopAndKill(t *testing.T) {
	t.Parallel()
	operateBoth(t, func(t *testing.T, o operator) {
		o.earnsBan("192.0.2.1")
		if err := o.Guard.Stop(); err != nil {
			t.Fatalf("SIGTERM: %v", err)
		}
		o.clock.Advance(4 * time.Minute)
		o.restart()
		if left := o.gets("192.0.2.1", "banned").RetryAfter; left != 360 {
			t.Errorf("%d s of the ban are left, want 360", left)
		}

		o.clock.Advance(7 * time.Minute)       // ended, but remembered
		o.sees("", "ban", "203.0.113.1", "1h") // which returns when all before it is on disk
		before, _ := os.ReadFile(o.stateFile())
		o.earnsBan("192.0.2.2")
		testbed.Eventually(t, "the automatic ban to be written", func() bool {
			data, _ := os.ReadFile(o.stateFile())
			return !bytes.Equal(data, before)
		})
		o.earnsBan("192.0.2.3")
		o.sees("192.0.2.3", "unban", "192.0.2.3")
		o.sees("198.51.100.0/24", "ban", "198.51.100.0/24", "1h")
		o.Guard.Kill()
		o.restart()
		o.gets("192.0.2.2", "banned")
		o.gets("192.0.2.3", "allow")
		o.gets("198.51.100.77", "banned")
		if second := o.earnsBan("192.0.2.1"); second != 1200 {
			t.Errorf("the second ban lasts %d s, want 1200", second)
		}
	})
}

func TestDamagedStateLeavesTrafficLimited(t *testing.T) {
	t.Parallel()
	operateBoth(t, func(t *testing.T, o operator) {
		o.sees("192.0.2.9", "ban", "192.0.2.9", "1h")
		o.Guard.Kill()
		data, err := os.ReadFile(o.stateFile())
		if err != nil {
			t.Fatal(err)
		}
		damaged := string(data[:3*os.Getpagesize()])
		testbed.WriteFile(t, o.stateFile(), damaged)
		o.restart()

		o.earnsBan("192.0.2.1")
		if _, stderr, err := o.try("ban", "192.0.2.2", "1h"); err == nil || !strings.Contains(stderr, "damaged") {
			t.Errorf("a ban that is not on disk was acknowledged: %v, %s", err, stderr)
		}
		o.gets("192.0.2.2", "banned")
		o.sees("damaged", "status")
		if kept, _ := os.ReadFile(o.stateFile()); string(kept) != damaged {
			t.Error("the damaged file was changed")
		}
		if n := strings.Count(o.Guard.Log(), "not being saved"); n != 1 {
			t.Errorf("the log says so %d times", n)
		}
	})
}

func TestCommandsSteerARunningGuard(t *testing.T) {
	t.Parallel()
	operateBoth(t, func(t *testing.T, o operator) {
		o.earnsBan("192.0.2.1")
		o.sees(`strict +sliding_log 1/1m`, "status")
		o.sees(`"refused": 2`, "status", "--json")
		o.sees(`192\.0\.2\.1 `, "top")
		o.sees(`192\.0\.2\.1 +default +strict +10m`, "bans")
		o.sees(`banned`, "why", "192.0.2.1")
		o.sees(`192\.0\.2\.1`, "unban", "192.0.2.1")
		o.gets("192.0.2.1", "allow")
		o.sees(`on`, "attack", "on", "--policy", "default")
		if page := o.Ask(testbed.Request{Path: "/metrics"}).Body; !strings.Contains(page, `ccguard_under_attack{policy="default"} 1`) {
			t.Errorf("the attack state is not in the metrics:\n%s", page)
		}
		if stdout, stderr, err := o.try("status", "--policy", "typo"); err == nil || stdout != "" || !strings.Contains(stderr, "default") {
			t.Errorf("an unknown policy gives %v, %q, %q", err, stdout, stderr)
		}

		endpoints := []string{o.Admin}
		if o.Caddy != nil {
			endpoints = append(endpoints, o.Caddy.Admin)
		}
		client := testbed.NewClient()
		defer client.Close()
		for _, endpoint := range endpoints {
			for _, r := range []testbed.Request{
				{Path: "/ccguard/status", Host: "rebound.example"},
				{Path: "/ccguard/ban", Method: "POST", Body: `{"key":"192.0.2.5","duration":"1h"}`, Header: http.Header{"Origin": {"https://other.example"}}},
			} {
				if resp, err := client.Do(endpoint, r); err != nil || resp.Status != http.StatusForbidden {
					t.Errorf("%s%s from another site: %d, %v", endpoint, r.Path, resp.Status, err)
				}
			}
		}
		o.gets("192.0.2.5", "allow")
	})
}

func TestManyClientsAddNoSeriesAndOnlyBansToTheLog(t *testing.T) {
	t.Parallel()
	operateBoth(t, func(t *testing.T, o operator) {
		metrics := func() string {
			if o.Caddy == nil {
				return o.Ask(testbed.Request{Path: "/metrics"}).Body
			}
			client := testbed.NewClient()
			defer client.Close()
			resp, _ := client.Do(o.Caddy.Admin, testbed.Request{Path: "/metrics"})
			return resp.Body
		}
		const clients = 300
		series, lines := strings.Count(metrics(), "\nccguard_"), strings.Count(o.Guard.Log(), "\n")
		client := netip.MustParseAddr("10.0.0.0")
		for range clients {
			client = client.Next()
			o.clock.Advance(time.Second)
			o.earnsBan(client.String())
		}
		page := metrics()
		admitted := fmt.Sprintf(`ccguard_requests_total{policy="default",rule="",verdict="allow"} %d`, clients)
		if after := strings.Count(page, "\nccguard_"); after != series || !strings.Contains(page, admitted+"\n") {
			t.Errorf("%d series became %d:\n%s", series, after, page)
		}

		o.Guard.WaitLog(`"msg":"banned","client":"` + client.String() + `"`)
		log := o.Guard.Log()
		bans := len(regexp.MustCompile(`"ts":\d+.*"msg":"banned","client":"10\.0\.\d+\.\d+"`).FindAllString(log, -1))
		if others := strings.Count(log, "\n") - lines - bans; bans != clients || others > 30 {
			t.Errorf("the log has %d bans and %d other new lines", bans, others)
		}
	})
}

func TestServeReloadsOnSIGHUP(t *testing.T) {
	t.Parallel()
	limit := func(rate string) string { return "policy default {\nrule r {\nsliding_log " + rate + "\n}\n}" }
	o := operate(t, testbed.EnvoyServe, limit("1/1m"))
	o.gets("192.0.2.1", "allow", "reject")
	if err := o.Reload(limit("many/1m")); err == nil || !strings.Contains(err.Error(), "ccguard.conf:3") {
		t.Errorf("a bad file gives %v", err)
	}
	if err := o.Reload(limit("9/1m") + "\nadmin " + o.Addr); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a port that is taken gives %v", err)
	}
	o.gets("192.0.2.1", "reject")
	if err := o.Reload(limit("2/1m")); err != nil {
		t.Fatal(err)
	}
	o.gets("192.0.2.1", "allow", "reject")
	o.sees(`"refused": 3`, "status", "--json")
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	const rules = "policy default {\nrule r {\nleaky_bucket 1/50s {\nqueue 1m\n}\n}\n}"
	patient := func(config string) string {
		return regexp.MustCompile(`(\s)timeout: [\d.]+s`).ReplaceAllString(config, "${1}timeout: 120s")
	}
	o := operator{Door: testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: rules, EditEnvoy: patient}), t: t}
	conn, err := grpc.NewClient(o.ExtAuthz, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	health, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	expectHealth := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := health.Recv(); got.GetStatus() != want {
			t.Errorf("health is %v (%v), want %v", got.GetStatus(), err, want)
		}
	}
	expectHealth(grpc_health_v1.HealthCheckResponse_SERVING)

	o.gets("192.0.2.1", "allow")
	held := make(chan testbed.Response)
	go func() {
		resp, _ := o.Try(testbed.Request{Client: "192.0.2.1"})
		held <- resp
	}()
	testbed.Eventually(t, "the request to be held", func() bool {
		return strings.Contains(o.Ask(testbed.Request{Path: "/metrics"}).Body, "\nccguard_held_requests 1\n")
	})
	o.Guard.Signal(syscall.SIGTERM)
	expectHealth(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	// Only an answer names a verdict. A call that was cut off would fail open without one.
	if resp := <-held; resp.Status != http.StatusOK || resp.Verdict != "delay" {
		t.Errorf("the held request got %d, %s", resp.Status, resp.Verdict)
	}
	if err := o.Guard.Wait(); err != nil {
		t.Errorf("exit: %v", err)
	}
}
