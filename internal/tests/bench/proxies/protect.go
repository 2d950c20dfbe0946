package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"

	process "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"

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

// benchProtectBehindEnvoy also prices ext_proc, the other channel by which Envoy could report responses.
func benchProtectBehindEnvoy(t testbed.T, e effort, origin *testbed.Origin) {
	var subjects []*subject
	for _, row := range []struct {
		name, rules string
		edit        func(string) string
	}{
		{"One plain rule", onePlainRule, nil},
		{"`protect`", protectAlone, nil},
		{"`recommended.conf`", testbed.Example(t, "recommended.conf"), nil},
		{"One plain rule, and ext_proc to a server that does nothing", onePlainRule, withIdleProcessor(t)},
	} {
		door := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: row.rules, Origin: origin, EditEnvoy: row.edit, Env: oneCore, Unreported: true})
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

type idleProcessor struct{}

func (idleProcessor) Process(stream process.ExternalProcessor_ProcessServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return nil //nolint:nilerr // Envoy has ended the stream.
		}
	}
}

// withIdleProcessor returns an edit that has Envoy send each response's header, without waiting for an answer.
func withIdleProcessor(t testbed.T) func(string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	process.RegisterExternalProcessorServer(server, idleProcessor{})
	go func() { _ = server.Serve(listener) }() // until Stop
	t.Cleanup(server.Stop)
	_, port, _ := strings.Cut(listener.Addr().String(), ":")
	return func(config string) string {
		config = testbed.InsertYAML(t, config, "http_filters", `- name: envoy.filters.http.ext_proc
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
    grpc_service: { envoy_grpc: { cluster_name: guard`+port+` } }
    observability_mode: true
    deferred_close_timeout: 0.01s
    processing_mode: { request_header_mode: SKIP, response_header_mode: SEND }`)
		return strings.Replace(config, "\n  clusters:", "\n  clusters:"+strings.ReplaceAll(fmt.Sprintf(envoyCluster, port), "\n", "\n  "), 1)
	}
}
