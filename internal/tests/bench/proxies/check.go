package main

import (
	"bytes"
	"encoding/binary"
	"fmt"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// benchCheck calls the servers directly, with no Envoy to compete for the cores.
func benchCheck(t testbed.T, e effort) {
	idle, ours := startIdle(t), startCcguard(t)
	subjects := []*subject{
		{name: "Stock grpc-go, doing nothing", server: idle.process, run: calls(t, idle.addr, manyClients)},
		{name: "ccguard, admitting", server: ours.process, run: calls(t, ours.addr, manyClients)},
		{name: "ccguard, refusing", server: ours.process, run: calls(t, ours.addr, oneClient), refuses: true},
	}
	interleave(t, e, subjects)

	printHead("ext_authz calls",
		fmt.Sprintf("A %d-byte CheckRequest on %d streams, the server on one core, %d clients or one refused. %v",
			len(newCheckMessage(t).bytes)-grpcPrefix, inFlight, manyClients, e),
		"Server", "CPU µs a call", "Calls a CPU second", "× stock")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %.0f | %s |\n", s.name, s.median(sample.cpuMicros), s.median(sample.perCPUSecond), s.ratio(subjects[0], sample.perCPUSecond))
	}
}

// grpcPrefix is the flag and length before each gRPC message.
const grpcPrefix = 5

// checkMessage is an encoded CheckRequest whose client can be changed in place.
type checkMessage struct {
	bytes  []byte
	client []byte
}

func newCheckMessage(t testbed.T) checkMessage {
	const client, host = "10.100.100.100", "www.example.com"
	headers := &core.HeaderMap{}
	for _, h := range append([][2]string{
		{":authority", host}, {":path", target}, {":method", "GET"}, {":scheme", "https"},
		{"x-forwarded-for", client}, {"x-forwarded-proto", "https"}, {"x-request-id", "0b6f1c52-7d0e-4c1b-9a55-3f2e8d7c6b5a"},
	}, browserHeaders...) {
		headers.Headers = append(headers.Headers, &core.HeaderValue{Key: h[0], RawValue: []byte(h[1])})
	}
	peer := func(port uint32) *auth.AttributeContext_Peer {
		socket := &core.SocketAddress{Address: "127.0.0.1", PortSpecifier: &core.SocketAddress_PortValue{PortValue: port}}
		return &auth.AttributeContext_Peer{Address: &core.Address{Address: &core.Address_SocketAddress{SocketAddress: socket}}}
	}
	body, err := proto.Marshal(&auth.CheckRequest{Attributes: &auth.AttributeContext{
		Source: peer(51234), Destination: peer(10000),
		Request: &auth.AttributeContext_Request{Time: timestamppb.Now(), Http: &auth.AttributeContext_HttpRequest{
			Id: "14086537221968437011", Method: "GET", Path: target, Host: host, Scheme: "https", Protocol: "HTTP/1.1", HeaderMap: headers,
		}},
		MetadataContext: &core.Metadata{}, RouteMetadataContext: &core.Metadata{},
	}})
	must(t, err)
	message := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
	return checkMessage{message, message[bytes.Index(message, []byte(client)):][:len(client)]}
}

// setClient numbers up to a million clients with addresses of one length.
func (m checkMessage) setClient(n int) {
	copy(m.client, fmt.Sprintf("10.1%02d.1%02d.1%02d", n/10000%100, n/100%100, n%100))
}
