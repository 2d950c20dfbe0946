package main

import (
	"fmt"
	"net/http"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	protectAlone = "policy default {\nprotect\n}\n"
	onePlainRule = "policy default {\nrule r {\nsliding_window 1000000/1m\n}\n}\n"
)

// benchProtect measures what `protect` costs in peace.
func benchProtect(t testbed.T, e effort) {
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	benchProtectInCaddy(t, e, "answering by itself", "respond ok")
	benchProtectInCaddy(t, e, "as a reverse proxy", "reverse_proxy "+origin.Addr)
	benchProtectBehindEnvoy(t, e, origin)
}

func benchProtectInCaddy(t testbed.T, e effort, role, handler string) {
	var subjects []*subject
	for _, row := range []struct{ name, directive, rules string }{
		{"Bare", "", protectAlone},
		{"`protect`", "ccguard default", protectAlone},
		{"`recommended.conf`", "ccguard default", testbed.Example(t, "recommended.conf")},
	} {
		addr := testbed.FreeAddr(t)
		caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
			Global: "ccguard {\ntrusted_proxies 127.0.0.1\n" + row.rules + "}",
			Sites:  fmt.Sprintf("http://%s {\n%s\n%s\n}\n", addr, row.directive, handler),
			Env:    oneCore,
		})
		defer caddy.Kill()
		subjects = append(subjects, &subject{name: row.name, server: caddy.Process, run: wrk(t, addr, regulars)})
	}
	together(t, e, subjects)
	printHead("Caddy in peace, "+role,
		fmt.Sprintf("A Caddy on one core and a wrk on %d connections for each row, all at once. %d clients. %v", inFlight, regulars, e),
		"Site", "CPU µs a request", "× bare")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %s |\n", s.name, s.median(sample.cpuMicros), s.ratio(subjects[0], sample.cpuMicros))
	}
}

// regulars is a crowd whose members come back often enough to be known.
const regulars crowd = 10_000

func benchProtectBehindEnvoy(t testbed.T, e effort, origin *testbed.Origin) {
	var subjects []*subject
	for _, row := range []struct{ name, rules string }{
		{"One plain rule", onePlainRule},
		{"`protect`", protectAlone},
		{"`recommended.conf`", testbed.Example(t, "recommended.conf")},
	} {
		door := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: row.rules, Origin: origin, Env: oneCore, Unreported: true})
		subjects = append(subjects, &subject{name: row.name, run: wrk(t, door.Addr, regulars)})
	}
	interleave(t, e, subjects)
	printHead("Envoy in peace",
		fmt.Sprintf("The shipped config, with one worker at full load before an origin that does nothing. %d clients. %v", regulars, e),
		"Rules", "Requests a second", "× one plain rule")
	for _, s := range subjects {
		fmt.Printf("| %s | %.0f | %s |\n", s.name, s.median(sample.perSecond), s.ratio(subjects[0], sample.perSecond))
	}
}
