package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/scenario"
)

// scenarioDoor is a way to put a scenario's requests to ccguard.
type scenarioDoor interface {
	// reset forgets the last scenario's policy.
	reset() error
	load(*scenario.Load) error
	try(testbed.Request) (testbed.Response, error)
	// settle returns once ccguard knows how the origin answered every request so far.
	settle()
}

// scenarioGap lies between two scenarios. It outlasts every window and ban in them.
const scenarioGap = 3 * 24 * time.Hour

func TestScenarios(t *testing.T) {
	t.Parallel()
	scenarios := scenario.All(t)
	doors := map[string]func(*testing.T, *testbed.Clock) scenarioDoor{
		"core":                       openCoreDoor,
		"caddy":                      openProxyDoor(testbed.Caddy, true),
		"envoy+serve":                openProxyDoor(testbed.EnvoyServe, true),
		"envoy+serve,joined_headers": openProxyDoor(testbed.EnvoyServe, false),
		"ext_proc+serve":             openExtProcDoor,
		"envoy+caddy":                openProxyDoor(testbed.EnvoyCaddy, true),
		"nginx+hop":                  openProxyDoor(testbed.NginxHop, true),
	}
	if testbed.HasProgram(t, "traefik") {
		doors["traefik+serve"] = openProxyDoor(testbed.TraefikServe, true)
	}
	for name, open := range doors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clock := testbed.NewClock(t)
			door := open(t, clock)
			for _, s := range scenarios {
				if beyond := beyondDoor[name]; beyond == nil || !slices.ContainsFunc(s.Steps, beyond) {
					t.Run(s.Name, func(t *testing.T) { playScenario(t, door, clock, s) })
				}
			}
		})
	}
}

func playScenario(t *testing.T, door scenarioDoor, clock *testbed.Clock, s scenario.Scenario) {
	start := clock.Now().Truncate(24 * time.Hour).Add(scenarioGap)
	clock.Set(start)
	if err := door.reset(); err != nil {
		t.Fatal(err)
	}
	passes := map[string]string{}
	for _, step := range s.Steps {
		if step.Load != nil {
			if err := door.load(step.Load); (err != nil) != step.Load.Broken {
				t.Fatalf("%s: loading gave the error %v", step.Pos, err)
			}
			continue
		}
		send := step.Send
		responses, errs := make([]testbed.Response, send.Count), make([]error, send.Count)
		var together sync.WaitGroup
		for i := range send.Count {
			r, at := send.Request(i)
			if send.Pass != "" {
				r.Header.Add("Cookie", passes[send.Pass])
			}
			clock.Set(start.Add(at))
			together.Go(func() { responses[i], errs[i] = door.try(r) })
			if !send.Together || i == send.Count-1 {
				together.Wait()
				door.settle()
			}
		}
		if err := cmp.Or(cmp.Or(errs...), send.Check(responses)); err != nil {
			t.Fatalf("%s: %v", step.Pos, err)
		}
		if send.Solve != "" {
			cookie, err := challenge.Solve([]byte(responses[send.Count-1].Body))
			if err != nil {
				t.Fatalf("%s: %v", step.Pos, err)
			}
			passes[send.Solve] = cookie.String()
		}
	}
}

// coreDoor takes requests through core's life cycle, with no proxy in between.
type coreDoor struct {
	t        *testing.T
	dir      string
	selector *selector.Selector
}

func openCoreDoor(t *testing.T, clock *testbed.Clock) scenarioDoor {
	return &coreDoor{t: t, dir: t.TempDir(), selector: selector.Owning(engine.New(engine.Options{Now: clock.Now}))}
}

func (d *coreDoor) reset() error { return d.load(&scenario.Load{Rules: scenarioIdleRules}) }

func (d *coreDoor) load(l *scenario.Load) error {
	for name, text := range l.Files {
		testbed.WriteFile(d.t, filepath.Join(d.dir, name), text)
	}
	cfg, err := rulefile.Load(testbed.WriteFile(d.t, filepath.Join(d.dir, "ccguard.conf"), l.Rules))
	if err != nil {
		return err
	}
	return d.selector.Reload(cfg)
}

func (d *coreDoor) try(r testbed.Request) (testbed.Response, error) {
	if r.Client != "" {
		r.Header.Set("X-Forwarded-For", r.Client)
	}
	ticket := (*core.Guard)(d.selector).Admit(&core.Request{
		Peer:   netip.MustParseAddr(cmp.Or(r.Peer, "127.0.0.1")),
		Method: r.Method, Host: r.Host, Target: r.Path, Headers: r.Header,
	})
	defer ticket.Finish()
	if err := ticket.Wait(context.Background()); err != nil {
		return testbed.Response{}, err
	}
	w := httptest.NewRecorder()
	ticket.Serve(w, httptest.NewRequest(http.MethodGet, "/", nil), func(w http.ResponseWriter) int {
		status, latency := testbed.AskedAnswer(r.Header)
		ticket.Report(core.Response{Status: status, Latency: latency}) // which spares most scenarios the wait
		if d.selector.Policy().Leases() {
			time.Sleep(latency)
		}
		w.WriteHeader(status)
		return status
	})
	decision := ticket.Decision()
	response := testbed.Response{Status: w.Code, Header: w.Header(), Body: w.Body.String(), Verdict: decision.Verdict.String(), Rule: decision.Rule}
	response.RetryAfter, _ = strconv.Atoi(w.Header().Get("Retry-After")) // 0 if there is none
	if ticket.Shadow() != core.Allow {
		response.Shadow = ticket.Shadow().String()
	}
	return response, nil
}

func (d *coreDoor) settle() {}

const scenarioIdleRules = "policy idle {\nallow 192.0.2.1\n}\n"

// Envoy reports responses later, but in order. So once this policy, which
// its config gives to /api/, has counted a response, all before it count too.
const scenarioReportPolicy = `
policy api {
	rule reported {
		key path
		sliding_log 1/1m
		count_status 200
	}
}
`

var scenarioNeedsReports = regexp.MustCompile(`(?m)^\s*(count_status|concurrency|latency|errors) `)

var scenarioAddsHeaders = regexp.MustCompile(`(?m)^\s*(quota_headers|cors) `)

var beyondDoor = map[string]func(scenario.Step) bool{"traefik+serve": beyondTraefik, "nginx+hop": beyondTheHop}

// beyondTheHop is for rules that take the client from another header of the peer. The hop's proxy writes only X-Forwarded-For.
func beyondTheHop(step scenario.Step) bool {
	return step.Load != nil && strings.Contains(step.Load.Rules, "client_ip_header")
}

// beyondTraefik is for rules that need to see responses, or to add to them.
func beyondTraefik(step scenario.Step) bool {
	return step.Load != nil && (scenarioNeedsReports.MatchString(step.Load.Rules) || scenarioAddsHeaders.MatchString(step.Load.Rules))
}

// proxyDoor sends requests through real programs.
type proxyDoor struct {
	t *testing.T
	*testbed.Door
	awaitReports bool
	reports      int
}

func openProxyDoor(kind testbed.Kind, rawHeaders bool) func(*testing.T, *testbed.Clock) scenarioDoor {
	return func(t *testing.T, clock *testbed.Clock) scenarioDoor {
		edit := func(config string) string {
			for old, edited := range map[string]string{
				"encode_raw_headers: true": fmt.Sprint("encode_raw_headers: ", rawHeaders),
				// Report each response at once.
				"buffer_flush_interval: 0.005s": "buffer_size_bytes: 0",
				// A busy machine must not make a check fail open.
				"timeout: 1.25s": "timeout: 30s",
			} {
				if !strings.Contains(config, old) {
					t.Fatalf("envoy.yaml lacks %q", old)
				}
				config = strings.Replace(config, old, edited, 1)
			}
			return config
		}
		return &proxyDoor{t: t, Door: testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: scenarioIdleRules, Clock: clock, EditEnvoy: edit, Patient: true})}
	}
}

func (d *proxyDoor) reset() error { return d.Reload(scenarioIdleRules) }

func (d *proxyDoor) load(l *scenario.Load) error {
	for name, text := range l.Files {
		testbed.WriteFile(d.t, filepath.Join(d.Dir, name), text)
	}
	if err := d.Reload(l.Rules + scenarioReportPolicy); err != nil {
		return err
	}
	d.awaitReports = d.Envoy != nil && scenarioNeedsReports.MatchString(l.Rules)
	return nil
}

func (d *proxyDoor) try(r testbed.Request) (testbed.Response, error) { return d.Try(r) }

func (d *proxyDoor) settle() {
	if !d.awaitReports {
		return
	}
	d.reports++
	marker := testbed.Request{Path: fmt.Sprint("/api/", d.reports)}
	testbed.Eventually(d.t, "the proxy to report a response", func() bool { return d.Do(marker).Rule == "reported" })
}
