//go:build !race

package sim

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// running has the node of each play, which a restart closes.
var running sync.Map

// recommended runs the shipped rules behind a front door. Only a scenario with a restart needs a whole node.
func recommended(s *load.Scenario, door func(*testing.T, *core.Guard, http.Handler) http.Handler) Guard {
	return func(t *testing.T, stateDir string, origin http.Handler) http.Handler {
		cfg, err := rulefile.Parse("recommended.conf", []byte("trusted_proxies 127.0.0.1\n"+load.Rules(testbed.Example(t, "recommended.conf"))))
		if err != nil {
			t.Fatal(err)
		}
		var guard *core.Guard
		if s.Restarts() {
			n := node.New(node.Options{DefaultStateDir: stateDir, Now: time.Now})
			stop := sync.OnceFunc(func() { n.Close(context.Background()) })
			if old, ok := running.Swap(t, stop); ok {
				old.(func())()
			}
			t.Cleanup(stop)
			_, err = n.Replace(nil, cfg)
			guard = n.Guard("")
		} else {
			chooser := selector.Owning(engine.New(engine.Options{Now: time.Now}))
			guard, err = (*core.Guard)(chooser), chooser.Reload(cfg)
		}
		if err != nil {
			t.Fatal(err)
		}
		return guarded{door(t, guard, origin), guard}
	}
}

type guarded struct {
	http.Handler
	guard *core.Guard
}

func (g guarded) String() string {
	p := (*selector.Selector)(g.guard).Policy()
	if p == nil || !*timeline {
		return ""
	}
	s := p.Origin().Status()
	return fmt.Sprintf("limiting %t, overloaded %t, limit %.2f, in flight %d, waiting %d, %v", s.Limiting, s.Overloaded, s.Limit, s.InFlight, s.Waiting, s.Ranks)
}

func middleware(_ *testing.T, g *core.Guard, origin http.Handler) http.Handler {
	return g.Middleware(origin)
}

// The shipped Envoy config reports on a request so often, for so long, and at its end.
const progressEvery, progressFor = 250 * time.Millisecond, time.Minute

// It lets a body of under so many bytes arrive first.
const smallBodies = 100_000

// losses picks the requests that are not reported on. n is their number.
type losses func(n int64, r *http.Request) bool

// envoy is a proxy that reports by receipt, after a delay.
func envoy(delay time.Duration, lost losses) func(*testing.T, *core.Guard, http.Handler) http.Handler {
	return func(t *testing.T, g *core.Guard, origin http.Handler) http.Handler {
		return reporting(t, g, g, origin, delay, lost)
	}
}

// reporting has g check the requests, and tells listener of their responses.
func reporting(t *testing.T, g, listener *core.Guard, origin http.Handler, delay time.Duration, lost losses) http.Handler {
	var requests atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 0 && r.ContentLength < smallBodies {
			body, err := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil {
				return
			}
		}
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
					if err := listener.Report(policy, receipt, response); err != nil {
						t.Error(err)
					}
				})
			}
		}
		over, began := make(chan struct{}), time.Now()
		var progress func()
		progress = func() {
			select {
			case <-over:
			default:
				if report(true); time.Since(began) < progressFor {
					time.AfterFunc(progressEvery, progress)
				}
			}
		}
		defer time.AfterFunc(progressEvery, progress).Stop()
		defer close(over)
		defer report(false)
		origin.ServeHTTP(e, r)
	})
}

// exchange notes what Envoy's access log would.
type exchange struct {
	http.ResponseWriter
	io.ReadCloser
	mu             sync.Mutex
	sent, answered time.Time
	status         int
	stream         bool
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
	e.status, e.answered, e.stream = status, time.Now(), e.Header().Get("Content-Type") == "text/event-stream"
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
		r.Latency, r.Stream = e.answered.Sub(e.sent), e.stream
		if !pending {
			r.Duration = time.Since(e.sent)
		}
	}
	return r
}

func never(int64, *http.Request) bool { return false }

// holdToTargets plays a scenario once for each seed, and judges the plays together. Where the guard has to
// guess, after a start or without reports, a figure swings with goroutines' order. So that takes the mean of three such rounds.
func holdToTargets(t *testing.T, s *load.Scenario, door load.Door, guard Guard, excused ...load.Target) {
	t.Parallel()
	rounds := make([][]load.Miss, 1)
	if s.Restarts() || door == load.Replicated {
		rounds = make([][]load.Miss, 3)
	}
	for round := range rounds {
		var plays []*load.Result
		for i := range *seeds {
			plays = append(plays, Run(t, s, *seed+i, guard))
			if *timeline {
				fmt.Fprint(t.Output(), plays[len(plays)-1].Timeline())
			}
		}
		result := load.Merge(plays)
		fmt.Fprintln(t.Output(), result)
		rounds[round] = result.Misses()
	}
	for _, miss := range load.Mean(rounds) {
		switch {
		case slices.Contains(excused, miss.Target):
		case miss.Regressed(s.Name, door):
			t.Error("missed:", miss)
		default:
			t.Log("missed, as listed or within noise:", miss)
		}
	}
}

func TestInProcess(t *testing.T) {
	for _, s := range scenarios(atLength) {
		t.Run(s.Name, func(t *testing.T) { holdToTargets(t, s, load.InProcess, recommended(s, middleware)) })
	}
}

func TestByReceipt(t *testing.T) {
	for _, s := range scenarios(briefly) {
		t.Run(s.Name, func(t *testing.T) {
			holdToTargets(t, s, load.ByReceipt, recommended(s, envoy(5*time.Millisecond, never)))
		})
	}
}

// Two Envoys balance their checks over three replicas, and each reports to one. So the third hears nothing.
func TestReplicasThatGetEachOthersReports(t *testing.T) {
	for _, name := range []string{"peace", "search", "slow botnet"} {
		s := named(t, name)
		t.Run(name, func(t *testing.T) {
			holdToTargets(t, s, load.Replicated, func(t *testing.T, dir string, origin http.Handler) http.Handler {
				var replicas [3]guarded
				var ways []http.Handler
				for i := range replicas {
					replicas[i] = recommended(s, middleware)(t, dir, origin).(guarded)
					(*selector.Selector)(replicas[i].guard).Engine().SetSecret([]byte("that of the fleet"))
				}
				for way := range 2 * len(replicas) {
					ways = append(ways, reporting(t, replicas[way%3].guard, replicas[way%2].guard, origin, 5*time.Millisecond, never))
				}
				var turn atomic.Int64
				replicas[2].Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { ways[int(turn.Add(1))%len(ways)].ServeHTTP(w, r) })
				return replicas[2]
			})
		})
	}
}

// It takes up the history of the one before, and Envoy's reports go elsewhere.
func TestAReplicaThatStartsUnderAttackAndGetsNoReports(t *testing.T) {
	s, starts := named(t, "restart"), 0
	holdToTargets(t, s, load.Replicated, recommended(s, func(t *testing.T, g *core.Guard, origin http.Handler) http.Handler {
		starts++
		deaf := starts%2 == 0
		return envoy(5*time.Millisecond, func(int64, *http.Request) bool { return deaf })(t, g, origin)
	}))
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
				holdToTargets(t, named(t, scenario), load.ByReceipt, recommended(named(t, scenario), envoy(c.delay, c.lost)), c.excused...)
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
