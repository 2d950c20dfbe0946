package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// watchedEnvoy is a door whose Envoy tells what passed unchecked.
type watchedEnvoy struct {
	*testbed.Door
	t     *testing.T
	admin string
}

func startWatchedEnvoy(t *testing.T, o testbed.DoorOptions, edits ...string) *watchedEnvoy {
	s := &watchedEnvoy{t: t}
	o.EditEnvoy = func(config string) string {
		s.admin = "127.0.0.1:" + regexp.MustCompile(`(?s)\nadmin:.*?port_value: (\d+)`).FindStringSubmatch(config)[1]
		return envoyEdit(t, append(edits, "stream.v3.StdoutAccessLog", "file.v3.FileAccessLog\n                      path: /dev/null")...)(config)
	}
	s.Door = testbed.StartDoor(t, testbed.EnvoyServe, o)
	return s
}

// unchecked returns the series that counts the requests that passed unchecked, and its value.
func (s *watchedEnvoy) unchecked() (series, value string) {
	s.t.Helper()
	client := testbed.NewClient()
	defer client.Close()
	stats, err := client.Do(s.admin, testbed.Request{Path: "/stats/prometheus"})
	found := regexp.MustCompile(`(?m)^(envoy_http_\w*failure_mode_allowed\{.*\}) (\d+)$`).FindStringSubmatch(stats.Body)
	if err != nil || found == nil {
		s.t.Fatalf("Envoy's statistics: status %d, %v", stats.Status, err)
	}
	return found[1], found[2]
}

func TestSoakLongRequestsDoNotSwitchTheGuardOff(t *testing.T) {
	// The second regexp has too many states for a table, and so is as slow as they come.
	s := startWatchedEnvoy(t, testbed.DoorOptions{Rules: `policy default {
		rule bots {
			match {
				header_regexp User-Agent (?i)gptbot|claudebot|ccbot|bytespider|petalbot
			}
			match {
				header_regexp Referer a.{30}b
			}
			match {
				path_regexp (?i)/(blame|commits?|compare|archive)/
			}
			action deny
		}
	}`}, "timeout: 1.25s", fmt.Sprintf("timeout: %gs", float64(soakSize(10_000, 1250))/1000)) // the short run may share its machine
	floods := []testbed.Request{
		{Header: http.Header{"User-Agent": {strings.Repeat("gptbo,", 58<<10/6)}}},
		{Path: strings.Repeat("/commi", 58<<10/6)},
		{Header: http.Header{"User-Agent": {strings.Repeat("gptbo,", 16<<10/6-1) + "ccbot"}}},
		{Header: http.Header{"Referer": {strings.Repeat("a", 16<<10-1) + "b"}}},
	}
	var flooders sync.WaitGroup
	var left atomic.Int64
	left.Store(int64(soakSize(400, 20_000)))
	for i := range soakSize(128, 512) {
		flooders.Go(func() {
			for left.Add(-1) >= 0 {
				if r, err := s.Try(floods[i%len(floods)]); err != nil || r.Status < 400 || r.Status > 499 {
					t.Errorf("flood %d: status %d, %v", i%len(floods), r.Status, err)
					return
				}
			}
		})
	}
	defer flooders.Wait()
	for more := true; more; more = left.Load() > 0 && !t.Failed() {
		envoyExpect(t, s.Door, testbed.Request{}, 200)
		envoyExpect(t, s.Door, testbed.Request{Path: "/blame/x"}, 403)
	}
	flooders.Wait()
	if _, n := s.unchecked(); n != "0" {
		t.Errorf("%s requests passed unchecked", n)
	}
}

func TestSoakWhatPassesUncheckedRaisesTheAlert(t *testing.T) {
	const checked = 1100 // over Envoy's default breaker
	var held, served atomic.Int64
	release := make(chan struct{})
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			held.Add(1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	}))
	s := startWatchedEnvoy(t, testbed.DoorOptions{Rules: "policy default {\n}", Origin: origin}, "timeout: 1.25s", "timeout: 3s")
	send := func(n int) {
		for range n {
			go func() {
				if r, _ := s.Try(testbed.Request{Path: "/hold"}); r.Status == http.StatusOK {
					served.Add(1)
				}
			}()
		}
	}
	await := func(what string, count *atomic.Int64, n int) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprint(n, " requests ", what), func() bool { return count.Load() >= int64(n) })
	}
	for sent := 100; sent <= checked; sent += 100 { // in steps, since the origin's backlog of connections is short
		send(100)
		await("checked and at the origin", &held, sent)
	}
	close(release)
	await("served", &served, checked)
	series, before := s.unchecked()

	s.Guard.Signal(syscall.SIGSTOP) // as good as having no CPU
	envoyExpect(t, s.Door, testbed.Request{}, 200)
	s.Guard.Signal(syscall.SIGCONT)

	_, after := s.unchecked()
	test := testbed.WriteFile(t, filepath.Join(t.TempDir(), "test.yml"), fmt.Sprintf(`rule_files: [%q]
tests:
  - interval: 30s
    input_series: [{series: '%s', values: '%sx4 %sx4'}]
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 2m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="CCGuardFailsOpen",alertstate="firing"})', eval_time: 3m, exp_samples: [{labels: '{}', value: 1}]}
`, filepath.Join(testbed.Root(t), "testdata", "examples", "alerts.yml"), series, before, after))
	if out, err := exec.CommandContext(t.Context(), testbed.Program(t, "promtool"), "test", "rules", test).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
