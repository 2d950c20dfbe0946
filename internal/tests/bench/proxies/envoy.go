package main

import (
	"fmt"
	"net"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Envoy answers by itself, so that no origin dilutes the difference, and fails
// closed, so that a check which is not answered spoils the run.
const (
	envoyListener = `
  - address: { socket_address: { address: 127.0.0.1, port_value: %s } }
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: site
          route_config:
            virtual_hosts:
            - name: site
              domains: ["*"]
              routes: [{ match: { prefix: / }, direct_response: { status: 200, body: { inline_string: ok } } }]
          http_filters:%s
          - name: envoy.filters.http.router
            typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router }`
	envoyFilter = `
          - name: envoy.filters.http.ext_authz
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              transport_api_version: V3
              encode_raw_headers: true
              grpc_service: { envoy_grpc: { cluster_name: guard%s }, timeout: 1.25s }`
	envoyCluster = `
  - name: guard%[1]s
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: { http2_protocol_options: {} }
    load_assignment:
      cluster_name: guard%[1]s
      endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: %[1]s } } } }] }]`
)

// benchEnvoy compares three listeners of one Envoy.
func benchEnvoy(t testbed.T, e effort) {
	port := func(addr string) string {
		_, p, err := net.SplitHostPort(addr)
		must(t, err)
		return p
	}
	addrs := []string{testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)}
	listeners, clusters := fmt.Sprintf(envoyListener, port(addrs[0]), ""), ""
	for i, g := range []guard{startIdle(t), startCcguard(t)} {
		listeners += fmt.Sprintf(envoyListener, port(addrs[1+i]), fmt.Sprintf(envoyFilter, port(g.addr)))
		clusters += fmt.Sprintf(envoyCluster, port(g.addr))
	}
	testbed.StartEnvoy(t, "static_resources:\n  listeners:"+listeners+"\n  clusters:"+clusters+"\n", addrs...)

	subjects := []*subject{
		{name: "Alone", run: wrk(t, addrs[0], manyClients)},
		{name: "With a server that does nothing", run: wrk(t, addrs[1], manyClients)},
		{name: "With ccguard", run: wrk(t, addrs[2], manyClients)},
	}
	interleave(t, e, subjects)
	printProxy("Envoy", e, subjects)
}

// printProxy takes a proxy alone, with a server that does nothing, and with ccguard.
func printProxy(name string, e effort, subjects []*subject) {
	alone, idle := subjects[0], subjects[1]
	printHead(name+", end to end",
		fmt.Sprintf("One %s worker answering by itself at full load, the server on one core, wrk on %d connections, %d clients, all admitted. %v", name, inFlight, manyClients, e),
		name, "Requests a second", "× alone", "× do-nothing", "p99, ms", "× alone", "× do-nothing")
	for _, s := range subjects {
		fmt.Printf("| %s | %.0f | %s | %s | %.2f | %s | %s |\n", s.name,
			s.median(sample.perSecond), s.ratio(alone, sample.perSecond), s.ratio(idle, sample.perSecond),
			s.median(sample.p99Millis), s.ratio(alone, sample.p99Millis), s.ratio(idle, sample.p99Millis))
	}
}
