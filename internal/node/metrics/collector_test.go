package metrics

import (
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const rules = `
policy default {
	deny 203.0.113.0/24
	rule limit {
		sliding_window 3/1m
	}
	rule trial {
		sketch 1/1m
		shadow
	}
}
policy site {
	protect {
		max_concurrency 1
	}
}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T) (*engine.Engine, *engine.Generation) {
	e := engine.New(engine.Options{Now: func() time.Time { return testbed.Epoch }})
	cfg, err := rulefile.Parse("rules.conf", []byte(rules))
	must(t, err)
	g, err := e.Stage(cfg)
	must(t, err)
	g.Commit()
	return e, g
}

func send(p *engine.Policy, client netip.Addr, n int) {
	var d engine.Decision
	for range n {
		p.Decide(&request.Request{Peer: client, Method: "GET", Target: "/"}, &d)
	}
}

// page gathers through a pedantic registry, as Caddy does.
func page(t *testing.T, e *engine.Engine) string {
	registry := prometheus.NewPedanticRegistry()
	must(t, registry.Register(NewCollector(e, func() Health { return Health{Redis: &cluster.Health{Up: true, Trips: 2}} })))
	families, err := registry.Gather()
	must(t, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		must(t, err)
	}
	return text.String()
}

func expectLines(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, page)
		}
	}
}

var someone = netip.MustParseAddr("192.0.2.1")

func TestEachRequestIsCountedOnce(t *testing.T) {
	e, g := load(t)
	send(g.Default(), someone, 7)
	send(g.Default(), netip.MustParseAddr("203.0.113.1"), 5)
	expectLines(t, page(t, e),
		`ccguard_requests_total{policy="default",rule="",verdict="allow"} 1`,
		`ccguard_requests_total{policy="default",rule="trial",verdict="allow"} 2`,
		`ccguard_requests_total{policy="default",rule="limit",verdict="reject"} 4`,
		`ccguard_requests_total{policy="default",rule="",verdict="denied"} 5`,
		`ccguard_shadow_requests_total{policy="default",rule="trial",verdict="reject"} 2`,
		`ccguard_rule_limit{policy="default",rule="limit"} 3`,
		`ccguard_redis_trips_total 2`,
	)
}

func TestProtectIsCountedWithTheRulesAndByRank(t *testing.T) {
	e, g := load(t)
	for range 3 { // the first takes the only place
		r, d := request.Request{Peer: someone, Method: "GET", Target: "/", MaxWait: time.Nanosecond}, engine.Decision{Place: new(engine.Place)}
		g.Policy("site").Decide(&r, &d)
		must(t, g.Policy("site").Hold(t.Context(), &r, &d))
	}
	expectLines(t, page(t, e),
		`ccguard_requests_total{policy="site",rule="",verdict="allow"} 1`,
		`ccguard_requests_total{policy="site",rule="protect",verdict="shed"} 2`,
		`ccguard_requests_total{policy="site",rule="protect",verdict="challenge"} 0`,
		`ccguard_protect_requests_total{outcome="served",policy="site",rank="stranger"} 1`,
		`ccguard_protect_requests_total{outcome="shed",policy="site",rank="stranger"} 2`,
		`ccguard_protect_held_total{policy="site",rank="stranger"} 2`,
		`ccguard_protect_requests_under_way{policy="site"} 1`,
		`ccguard_protect_reports_missing{policy="site"} 0`,
	)
}

func TestClientsAddNoSeries(t *testing.T) {
	e, g := load(t)
	before := strings.Count(page(t, e), "\n")
	send(g.Default(), someone, 7)
	for client, i := netip.MustParseAddr("10.0.0.0"), 0; i < 50_000; client, i = client.Next(), i+1 {
		send(g.Default(), client, 1)
	}
	if after := page(t, e); strings.Count(after, "\n") != before {
		t.Errorf("%d lines became\n%s", before, after)
	}
}

func TestInlinePoliciesOfOneNameAreOneSetOfSeries(t *testing.T) {
	e, g := load(t)
	for _, id := range []string{"a", "b"} {
		rate := config.Rate{Count: 1, Window: time.Minute}
		p, err := g.Add(config.Policy{Name: `example.com "/x"`, ID: id, Rules: []config.Rule{
			{Name: "both", Algorithm: config.SlidingLog, Rate: rate},
			{Name: id, Algorithm: config.SlidingLog, Rate: rate, Match: []config.Match{{Path: []string{"/other"}}}},
		}})
		must(t, err)
		send(p, someone, 3)
	}
	expectLines(t, page(t, e),
		`ccguard_requests_total{policy="example.com \"/x\"",rule="both",verdict="reject"} 4`,
		`ccguard_requests_total{policy="example.com \"/x\"",rule="b",verdict="reject"} 0`,
	)
}

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	e, _ := load(t)
	exported := page(t, e)
	for _, args := range [][]string{{"metrics"}, {"rules", filepath.Join(testbed.Root(t), "testdata", "examples", "alerts.yml")}} {
		check := exec.Command(testbed.Program(t, "promtool"), append([]string{"check"}, args...)...)
		check.Stdin = strings.NewReader(exported)
		if output, err := check.CombinedOutput(); err != nil {
			t.Errorf("check %s: %v\n%s", args[0], err, output)
		}
	}
	names := regexp.MustCompile(`ccguard_\w+`).FindAllString(testbed.Example(t, "alerts.yml"), -1)
	if len(names) == 0 {
		t.Fatal("the alerts name no metric")
	}
	for _, name := range names {
		if !strings.Contains(exported, "# TYPE "+name+" ") {
			t.Errorf("an alert names %s, which is not exported", name)
		}
	}
}

func TestIdleSitesTakeFewSeriesAndLittleMemory(t *testing.T) {
	const sites = 200
	var text strings.Builder
	for i := range sites {
		fmt.Fprintf(&text, "policy site%d {\nprotect\n}\n", i)
	}
	cfg, err := rulefile.Parse("rules.conf", []byte(text.String()))
	must(t, err)
	now := testbed.Epoch
	e := engine.New(engine.Options{Now: func() time.Time { return now }})
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := heap()
	g, err := e.Stage(cfg)
	must(t, err)
	g.Commit()
	if got := page(t, e); strings.Contains(got, "site0") || !strings.Contains(got, "ccguard_bans 0") {
		t.Errorf("without traffic: %.2000s", got)
	}
	for _, p := range g.Policies() {
		for i := range 50 {
			p.Decide(&request.Request{Peer: netip.MustParseAddr("192.0.2.1"), Method: "GET", Target: fmt.Sprint("/page", i)}, new(engine.Decision))
		}
	}
	if got := page(t, e); !strings.Contains(got, `ccguard_requests_total{policy="site0",rule="",verdict="allow"} 50`) || strings.Count(got, `"site0"`) > 5 {
		t.Errorf("with traffic: %.2000s", got)
	}
	busy := (heap() - before) / sites
	now = now.Add(3 * time.Minute)
	e.Maintain()
	if idle := (heap() - before) / sites; busy > 32<<10 || idle > 12<<10 {
		t.Errorf("a site takes %d bytes after its requests, and %d when it has been idle", busy, idle)
	} else {
		t.Log(busy, idle)
	}
	runtime.KeepAlive(e)
}
