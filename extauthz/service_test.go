package extauthz

import (
	"bytes"
	"context"
	"net"
	"testing"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// startOnCallersServer is start, with the client connected to a stock gRPC server that also has a health service.
func startOnCallersServer(t *testing.T, rules string, options ...grpc.ServerOption) *guard {
	t.Helper()
	own := start(t, rules)
	server := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	Register(server, own.service.guard, nil)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	own.must(err)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	own.must(err)
	t.Cleanup(func() { _ = conn.Close() })
	return &guard{t: t, conn: conn}
}

func TestTheCallersServerChecksAndCountsBesideItsOwnServices(t *testing.T) {
	g := startOnCallersServer(t, rule("count_status 404\nsliding_log 1/1m"))
	g.report(g.expect(0, ask{}).GetDynamicMetadata(), 200)
	g.report(g.expect(0, ask{}).GetDynamicMetadata(), 404)
	if r := g.expect(429, ask{}); r.GetDeniedResponse().GetBody() != "Too Many Requests. Try again in 60 seconds.\n" {
		t.Errorf("refused with %v", r)
	}
	_, err := grpc_health_v1.NewHealthClient(g.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	g.must(err)
}

func TestTheCallersServerLimitsARequestThatIsNotUTF8(t *testing.T) {
	g := startOnCallersServer(t, rule("sliding_log 1/1m"))
	message, err := proto.Marshal(ask{path: "/@@"}.message())
	g.must(err)
	message = bytes.ReplaceAll(message, []byte("@@"), []byte("\xff\xc0"))
	for _, want := range []int{0, 429} {
		var r authv3.CheckResponse
		if err := g.conn.Invoke(t.Context(), authv3.Authorization_Check_FullMethodName, opaque(message), &r); err != nil || refusal(&r) != want {
			t.Errorf("status %d, error %v; want %d", refusal(&r), err, want)
		}
	}
}

func TestTheCallersInterceptorHasItsSay(t *testing.T) {
	calls := 0
	refuseFirst := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if calls++; calls == 1 && info.FullMethod == authv3.Authorization_Check_FullMethodName {
			return nil, status.Error(codes.Unauthenticated, "who is calling?")
		}
		return next(ctx, request)
	}
	g := startOnCallersServer(t, rule("sliding_log 1/1m"), grpc.UnaryInterceptor(refuseFirst))
	if _, err := g.try(t.Context(), ask{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %v", err)
	}
	g.expect(0, ask{})
	g.expect(429, ask{})
	g.expect(0, ask{peer: "192.0.2.2"})
}
