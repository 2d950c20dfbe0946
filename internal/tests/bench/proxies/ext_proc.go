package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// benchExtProc compares the two shipped Envoy configs, by the CPU time of Envoy and ccguard together.
func benchExtProc(t testbed.T, e effort) {
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	printHead("ext_proc and ext_authz",
		fmt.Sprintf("The shipped configs, each with one worker, a ccguard on one core and a wrk on %d connections, both at once. %v", inFlight, e),
		"Request", "Filter", "Envoy, CPU µs", "ccguard, CPU µs", "Together, × ext_authz")
	for _, row := range []struct {
		name, rules string
		clients     crowd
	}{
		// `protect` needs the same reports, but would refuse some of this load on a busy machine.
		{"Admitted, and its response reported", "policy default {\nrule r {\ncount_status 404\nsliding_window 1/1h\n}\n}\n", regulars},
		{"Refused", "policy default {\nrule r {\nsliding_window 1/1h\n}\n}\n", oneClient},
	} {
		var subjects []*subject
		var guardTurns [2][]time.Duration
		for i, kind := range []testbed.Kind{testbed.EnvoyServe, testbed.ExtProcServe} {
			addr, guard := testbed.FreeAddr(t), testbed.StartReplicas(t, 1, row.rules, oneCore...)
			envoy := testbed.StartEnvoy(t, testbed.FleetEnvoyConfig(t, kind, addr, guard, origin), addr)
			load := wrk(t, addr, row.clients)
			subjects = append(subjects, &subject{name: []string{"ext_authz", "ext_proc"}[i], server: envoy, refuses: row.clients == oneClient,
				run: func(d time.Duration) sample {
					before := guard[0].Usage().CPU
					defer func() { guardTurns[i] = append(guardTurns[i], guard[0].Usage().CPU-before) }()
					return load(d)
				}})
		}
		if together(t, e, subjects); t.Failed() {
			return
		}
		var both [2]subject
		for i, s := range subjects {
			guard := subject{}
			for round, turn := range s.samples {
				took := guardTurns[i][1+round] // the first was to warm up
				guard.samples = append(guard.samples, sample{requests: turn.requests, cpu: took})
				both[i].samples = append(both[i].samples, sample{requests: turn.requests, cpu: turn.cpu + took})
			}
			fmt.Printf("| %s | %s | %.0f | %.0f | %s |\n", row.name, s.name,
				s.median(sample.cpuMicros), guard.median(sample.cpuMicros), both[i].ratio(&both[0], sample.cpuMicros))
		}
	}
}
