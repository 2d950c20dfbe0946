package main

import (
	"fmt"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// oneCore is the environment of a server whose CPU time is compared.
var oneCore = []string{"GOMAXPROCS=1"}

// site returns a Caddy site that answers by itself, after the given directive.
func site(addr, directive string) string {
	return fmt.Sprintf("http://%s {\n%s\nrespond ok\n}\n", addr, directive)
}

// benchCaddy compares sites of one Caddy process with and without the directive.
func benchCaddy(t testbed.T, e effort) {
	addrs := []string{testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)}
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\ntrusted_proxies 127.0.0.1\n" + rules + "}",
		Sites: site(addrs[0], "") + site(addrs[1], "ccguard default") + site(addrs[2], "ccguard default") +
			site(addrs[3], "vars checked yes") + site(addrs[4], "ccguard 1000000000/1m"),
		Env: oneCore,
	})
	subjects := []*subject{
		{name: "Bare `respond`", server: caddy.Process, run: wrk(t, addrs[0], manyClients)},
		{name: "Caddy's own `vars` before it", server: caddy.Process, run: wrk(t, addrs[3], manyClients)},
		{name: "`ccguard <rate>`, one client admitted", server: caddy.Process, run: wrk(t, addrs[4], oneClient)},
		{name: "Two rules, all admitted", server: caddy.Process, run: wrk(t, addrs[1], manyClients)},
		{name: "Two rules, one client refused", server: caddy.Process, run: wrk(t, addrs[2], oneClient), refuses: true},
	}
	interleave(t, e, subjects)
	caddy.Kill()

	bare := subjects[0]
	printHead("Caddy, end to end",
		fmt.Sprintf("Caddy on one core, wrk on %d connections, %d clients behind a trusted proxy or one refused. %v", inFlight, manyClients, e),
		"Site", "CPU µs a request", "× bare", "Requests a second", "× bare")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %s | %.0f | %s |\n", s.name,
			s.median(sample.cpuMicros), s.ratio(bare, sample.cpuMicros), s.median(sample.perSecond), s.ratio(bare, sample.perSecond))
	}
	benchHandler(t, e, bare.median(sample.cpuMicros))
}

// benchMemory sends Caddy a new address with every request.
func benchMemory(t testbed.T, e effort) {
	guarded, bare := testbed.FreeAddr(t), testbed.FreeAddr(t)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\nmemory 8MiB\ntrusted_proxies 127.0.0.1\n" + rules + "}",
		Sites:  site(guarded, "ccguard default") + site(bare, ""),
	})
	// What Caddy itself takes under this load is not growth.
	wrk(t, bare, manyClients)(e.each)
	before := caddy.Usage().Resident

	flood := subject{name: "new addresses", run: wrk(t, guarded, newClients)}
	sent, peak := 0, 0
	for sent < e.addresses {
		sent += flood.turn(t, time.Second).requests
		peak = max(peak, caddy.Usage().Resident)
	}
	const mib = 1 << 20
	printHead("Caddy's memory under new addresses",
		"`memory 8MiB`. Resident size after the same load on a bare site, and the highest of a reading a second. None was refused.",
		"New addresses", "Before, MiB", "Highest, MiB", "Growth, MiB", "× before")
	fmt.Printf("| %d | %.1f | %.1f | %.1f | %.2f |\n", sent, float64(before)/mib, float64(peak)/mib, float64(peak-before)/mib, float64(peak)/float64(before))
}
