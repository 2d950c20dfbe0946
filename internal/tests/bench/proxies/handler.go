package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	_ "github.com/caddyserver/caddy/v2/modules/filestorage"

	_ "github.com/ccguard/ccguard"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// benchHandler calls Caddy's servers in this process, where no network hides a
// difference of a few hundred nanoseconds.
func benchHandler(t testbed.T, e effort, bareMicros float64) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// A collection would land on whichever subject's turn it happened to be.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	addrs := []string{testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)}
	app := loadCaddy(t, site(addrs[0], "")+site(addrs[1], "ccguard 1000000000/1m")+site(addrs[2], "ccguard 100/1m"))
	subjects := []*subject{
		{name: "Bare `respond`", run: callServer(t, app, addrs[0])},
		{name: "Admitted", run: callServer(t, app, addrs[1])},
		{name: "Refused", run: callServer(t, app, addrs[2]), refuses: true},
	}
	// Many short rounds keep the subjects close in time.
	e.rounds, e.each = 15*e.rounds, e.each/200
	interleave(t, e, subjects)

	printHead("Caddy, time in the handler",
		fmt.Sprintf("`ccguard <rate>` and one client, on one core with no network, garbage collection left out. Medians of %d interleaved rounds of %v.", e.rounds, e.each),
		"Site", "CPU ns a request", "ns beyond `respond`", "Share of bare Caddy's CPU a request")
	for _, s := range subjects {
		beyond := s.overRounds(func(round int) float64 { return s.samples[round].nanos() - subjects[0].samples[round].nanos() })[e.rounds/2]
		fmt.Printf("| %s | %.0f | %.0f | %.1f%% |\n", s.name, s.median(sample.nanos), beyond, 100*beyond/(1e3*bareMicros))
	}
}

func loadCaddy(t testbed.T, sites string) *caddyhttp.App {
	dir := t.TempDir()
	must(t, os.Setenv("XDG_DATA_HOME", dir))
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(fmt.Appendf(nil, `{
		admin off
		persist_config off
		default_bind 127.0.0.1
		storage file_system %q
		log {
			output discard
		}
	}
	%s`, dir, sites), nil)
	must(t, err)
	must(t, caddy.Load(config, true))
	t.Cleanup(func() { must(t, caddy.Stop()) })
	app, err := caddy.ActiveContext().App("http")
	must(t, err)
	return app.(*caddyhttp.App)
}

func callServer(t testbed.T, app *caddyhttp.App, addr string) func(time.Duration) sample {
	var server *caddyhttp.Server
	for _, s := range app.Servers {
		if slices.Contains(s.Listen, addr) {
			server = s
		}
	}
	if server == nil {
		t.Fatalf("Caddy has no server on %s", addr)
	}
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.Host = addr
	for _, h := range browserHeaders {
		r.Header.Set(h[0], h[1])
	}
	w := &discard{header: http.Header{}}
	return func(d time.Duration) (s sample) {
		runtime.GC()
		// By CPU time, like the figure that this is a share of.
		for start := cpuTime(t); s.elapsed < d; s.elapsed = cpuTime(t) - start {
			for range 200 {
				clear(w.header)
				server.ServeHTTP(w, r)
				if s.requests++; w.status != http.StatusOK {
					s.refused++
				}
			}
		}
		return s
	}
}

func cpuTime(t testbed.T) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// discard is a response that goes nowhere.
type discard struct {
	header http.Header
	status int
}

func (d *discard) Header() http.Header         { return d.header }
func (d *discard) WriteHeader(status int)      { d.status = status }
func (d *discard) Write(p []byte) (int, error) { return len(p), nil }
