//go:build !race

package sim

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// running has the node of each state folder, which a restart must close first.
var running sync.Map

// recommended runs the shipped rules behind a front door.
func recommended(door func(*testing.T, *core.Guard, http.Handler) http.Handler) Guard {
	return func(t *testing.T, stateDir string, origin http.Handler) http.Handler {
		cfg, err := rulefile.Parse("recommended.conf", []byte("trusted_proxies 127.0.0.1\n"+load.Rules(testbed.Example(t, "recommended.conf"))))
		if err != nil {
			t.Fatal(err)
		}
		n := node.New(node.Options{DefaultStateDir: stateDir, Now: time.Now})
		stop := sync.OnceFunc(func() { n.Close(context.Background()) })
		if old, ok := running.Swap(stateDir, stop); ok {
			old.(func())()
		}
		t.Cleanup(stop)
		if _, err := n.Replace(nil, cfg); err != nil {
			t.Fatal(err)
		}
		return guarded{door(t, n.Guard(""), origin), n.Guard("")}
	}
}

type guarded struct {
	http.Handler
	guard *core.Guard
}

func (g guarded) String() string {
	p := (*selector.Selector)(g.guard).Policy()
	if p == nil {
		return ""
	}
	s := p.Origin().Status()
	return fmt.Sprintf("limiting %t, overloaded %t, limit %.2f, under way %d, waiting %d, %v", s.Limiting, s.Overloaded, s.Limit, s.UnderWay, s.Waiting, s.Ranks)
}

func middleware(_ *testing.T, g *core.Guard, origin http.Handler) http.Handler {
	return g.Middleware(origin)
}

// The shipped Envoy config reports on a request so often, for so long, and at its end.
const progressEvery, progressFor = 250 * time.Millisecond, 3 * time.Second

// losses picks the requests that are not reported on. n is their number.
type losses func(n int64, r *http.Request) bool

// envoy reports on a request in progress too.
func envoy(delay time.Duration, lost losses) func(*testing.T, *core.Guard, http.Handler) http.Handler {
	return reporting(progressFor, delay, lost)
}

// nginx reports on a request only at its end.
var nginx = reporting(0, time.Millisecond, never)

// reporting is a proxy that reports by receipt, after a delay.
func reporting(progressFor, delay time.Duration, lost losses) func(*testing.T, *core.Guard, http.Handler) http.Handler {
	return func(t *testing.T, g *core.Guard, origin http.Handler) http.Handler {
		var requests atomic.Int64
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ticket := g.Admit(&core.Request{Peer: netip.MustParseAddrPort(r.RemoteAddr).Addr(), Method: r.Method, Host: r.Host, URL: r.URL, Headers: r.Header})
			_ = ticket.Wait(r.Context()) // a wait that fails is a refusal
			if !ticket.Decision().Allowed() {
				ticket.Serve(w, r, nil)
				ticket.Finish()
				return
			}
			policy, receipt := ticket.Policy(), string(ticket.AppendReceipt(nil))
			ticket.Finish()
			e, silent := &exchange{ResponseWriter: w, ReadCloser: r.Body}, lost(requests.Add(1), r)
			if r.Body = e; r.ContentLength == 0 {
				e.sent = time.Now()
			}
			report := func(pending bool) {
				if response := e.response(pending); !silent {
					time.AfterFunc(delay, func() {
						if err := g.Report(policy, receipt, response); err != nil {
							t.Error(err)
						}
					})
				}
			}
			for at := progressEvery; at <= progressFor; at += progressEvery {
				defer time.AfterFunc(at, func() { report(true) }).Stop()
			}
			defer report(false)
			origin.ServeHTTP(e, r)
		})
	}
}

// exchange notes what Envoy's access log would.
type exchange struct {
	http.ResponseWriter
	io.ReadCloser
	mu             sync.Mutex
	sent, answered time.Time
	status         int
}

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == io.EOF && e.sent.IsZero() {
		e.sent = time.Now()
	}
	return n, err
}

func (e *exchange) answer(status int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status, e.answered = status, time.Now()
}

func (e *exchange) WriteHeader(status int) {
	e.answer(status)
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	e.answer(http.StatusSwitchingProtocols)
	return http.NewResponseController(e.ResponseWriter).Hijack()
}

func (e *exchange) response(pending bool) core.Response {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := core.Response{Status: e.status, Latency: -1, Pending: pending}
	switch {
	case e.sent.IsZero():
	case e.status == 0 && pending:
		r.Latency = 0
	case e.status == 0:
		r.Latency = time.Since(e.sent)
	default:
		r.Latency = e.answered.Sub(e.sent)
	}
	return r
}

func never(int64, *http.Request) bool { return false }

// plays is how often a scenario may be played to meet its targets. The traffic is
// seeded, but the order of goroutines that wake at one instant is not, and on a
// small origin one action is several points.
const plays = 4

// holdToTargets fails if no play meets all targets but the known limits and the excused.
func holdToTargets(t *testing.T, s *load.Scenario, guard Guard, excused ...load.Target) {
	t.Parallel()
	var misses []load.Miss
	for range plays {
		result := Run(t, s, *seed, guard)
		if fmt.Fprintln(t.Output(), result); *timeline {
			fmt.Fprint(t.Output(), result.Timeline())
		}
		misses = slices.DeleteFunc(result.Misses(), func(m load.Miss) bool { return m.Known || slices.Contains(excused, m.Target) })
		if len(misses) == 0 {
			return
		}
	}
	t.Error("missed:", misses)
}

func TestTheRecommendedRulesMeetTheTargets(t *testing.T) {
	for _, s := range load.Scenarios {
		t.Run(s.Name, func(t *testing.T) { holdToTargets(t, s, recommended(middleware)) })
	}
}

func TestTheTargetsAreMetByReceiptsToo(t *testing.T) {
	for _, s := range load.Scenarios {
		t.Run(s.Name, func(t *testing.T) { holdToTargets(t, s, recommended(envoy(5*time.Millisecond, never))) })
	}
}

// These are the scenarios in which it matters that nothing is heard of a request until its end.
func TestTheTargetsAreMetWithReportsOnlyAtTheEnd(t *testing.T) {
	for _, name := range []string{
		"peace, small", "slow origin", "churn", "every route", "reading slowly", "sending slowly", "restart",
		"300 behave first, then pages", "search as a cheap call, small", "hanging up, as a cheap call",
	} {
		t.Run(name, func(t *testing.T) { holdToTargets(t, named(t, name), recommended(nginx)) })
	}
}

// With these seeds, the first long polls outlast their guessed time together, while rates are still rough.
func TestANewGuardTakesNoPeaceForAnOverload(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{2, 6, 2, 6} {
		for _, m := range Run(t, named(t, "peace, large"), seed, recommended(middleware)).Misses() {
			if m.Target != load.HeldInPeace { // a few are, in the first second
				t.Errorf("seed %d: %v", seed, m)
			}
		}
	}
}

func TestAssetsThatNginxDoesNotLogHurtNobody(t *testing.T) {
	unlogged := reporting(0, time.Millisecond, func(_ int64, r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/static/") })
	for _, name := range []string{"peace, small", "peace, large", "search", "search as an asset"} {
		t.Run(name, func(t *testing.T) { holdToTargets(t, named(t, name), recommended(unlogged)) })
	}
}

func TestReportsThatAreLostOrLateLeaveTheSiteServed(t *testing.T) {
	calm := []string{"peace, small", "peace, large", "slow origin"}
	for name, c := range map[string]struct {
		delay     time.Duration
		lost      losses
		scenarios []string
		excused   []load.Target
	}{
		"all lost": {0, func(int64, *http.Request) bool { return true }, calm, nil},
		"4 s late": {4 * time.Second, never, calm, nil},
		// In these two, places end late, so a few requests wait. With half lost, a long poll may be shed.
		"50 ms late": {50 * time.Millisecond, never, []string{"peace, large", "search", "1,000 solvers"}, []load.Target{load.HeldInPeace}},
		"half lost":  {0, func(n int64, _ *http.Request) bool { return n%2 == 0 }, append([]string{"search"}, calm...), []load.Target{load.HeldInPeace, load.LongServed}},
	} {
		for _, scenario := range c.scenarios {
			t.Run(name+"/"+scenario, func(t *testing.T) {
				holdToTargets(t, named(t, scenario), recommended(envoy(c.delay, c.lost)), c.excused...)
			})
		}
	}
}

func named(t *testing.T, name string) *load.Scenario {
	for _, s := range load.Scenarios {
		if s.Name == name {
			return s
		}
	}
	t.Fatalf("there is no scenario %q", name)
	return nil
}
