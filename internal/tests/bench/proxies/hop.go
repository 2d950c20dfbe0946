package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// benchHop runs the manual's nginx before an origin that does nothing, so that nothing dilutes the difference.
func benchHop(t testbed.T, e effort) {
	origin := testbed.FreeAddr(t)
	testbed.StartNginx(t, fmt.Sprintf("keepalive_requests 1000000; server { listen %s; return 200 ok; }", origin), origin)
	start := func(name, rules string) *subject {
		s, addr, next := &subject{name: name}, testbed.FreeAddr(t), origin
		if rules != "" {
			next = testbed.FreeAddr(t)
			file := testbed.WriteFile(t, filepath.Join(t.TempDir(), "ccguard.conf"), rules)
			s.server = testbed.StartHop(t, "", append(oneCore, "CCGUARD_LISTEN="+next, "CCGUARD_UPSTREAM="+origin, "CCGUARD_RULES="+file)...).Process
		}
		// The fallback leads nowhere, so that a request which goes around the hop spoils the run.
		steps := testbed.Snippets(t, "nginx", next, testbed.FreeAddr(t))
		nginx := testbed.StartNginx(t, fmt.Sprintf("%s keepalive_requests 1000000; server { listen %s; location / { %s } }", steps[0], addr, strings.Join(steps[1:], "")), addr)
		if rules == "" {
			s.server = nginx
		}
		s.run = wrk(t, addr, manyClients)
		return s
	}
	subjects := []*subject{
		start("nginx alone", ""),
		start("The hop, with no rules", "policy default {\n}\n"),
		start("The hop, with `recommended.conf`", testbed.Example(t, "recommended.conf")),
	}
	interleave(t, e, subjects)

	printHead("The hop", fmt.Sprintf("One nginx worker and the hop on one core, wrk on %d connections, %d clients. "+
		"CPU is nginx's in the first row, and the hop's in the others. %v", inFlight, manyClients, e),
		"Before the origin", "CPU µs a request", "Requests a second", "× alone", "p99, ms")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %.0f | %s | %.1f |\n", s.name,
			s.median(sample.cpuMicros), s.median(sample.perSecond), s.ratio(subjects[0], sample.perSecond), s.median(sample.p99Millis))
	}
}
