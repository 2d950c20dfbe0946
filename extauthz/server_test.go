package extauthz

import (
	"cmp"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// guard is a server on a clock that stands still, and a stock client of it.
type guard struct {
	*Server
	t      *testing.T
	engine *engine.Engine
	conn   *grpc.ClientConn
	logs   *observer.ObservedLogs
	// elapsed moves the clock, and broken makes it panic.
	elapsed atomic.Int64
	broken  atomic.Bool
}

func start(t *testing.T, rules string) *guard {
	t.Helper()
	g := &guard{t: t}
	g.engine = engine.New(engine.Options{Now: func() time.Time {
		if g.broken.Load() {
			panic("a bug")
		}
		return testbed.Epoch.Add(time.Duration(g.elapsed.Load()))
	}})
	sink, logs := observer.New(zap.InfoLevel)
	g.Server, g.logs = NewServer((*core.Guard)(selector.Named(g.engine, "")), zap.New(sink), nil), logs
	if rules != "" {
		g.load(rules)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	g.must(err)
	served := make(chan error)
	go func() { served <- g.Serve(l) }()
	g.conn, err = grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	g.must(err)
	t.Cleanup(func() {
		g.must(g.conn.Close())
		g.Shutdown(context.Background())
		g.must(<-served)
	})
	return g
}

func (g *guard) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guard) load(rules string) {
	g.t.Helper()
	cfg, err := rulefile.Parse("test.conf", []byte(rules))
	g.must(err)
	generation, err := g.engine.Stage(cfg)
	g.must(err)
	generation.Commit()
	g.t.Cleanup(generation.Release)
}

// ask is a request that Envoy asks about.
type ask struct {
	peer, policy, path, body string
	headers                  map[string]string
}

func (a ask) message() *authv3.CheckRequest {
	return &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source: &authv3.AttributeContext_Peer{Address: &corev3.Address{Address: &corev3.Address_SocketAddress{
			SocketAddress: &corev3.SocketAddress{Address: cmp.Or(a.peer, "192.0.2.1")},
		}}},
		Request: &authv3.AttributeContext_Request{Http: &authv3.AttributeContext_HttpRequest{
			Method: "GET", Host: "example.com", Path: cmp.Or(a.path, "/"), Headers: a.headers, Body: a.body,
		}},
		ContextExtensions: map[string]string{"policy": a.policy},
	}}
}

func (g *guard) try(ctx context.Context, a ask) (*authv3.CheckResponse, error) {
	return authv3.NewAuthorizationClient(g.conn).Check(ctx, a.message())
}

// expect asks, and checks the HTTP status of the refusal, or 0 for none.
func (g *guard) expect(status int, a ask) *authv3.CheckResponse {
	g.t.Helper()
	r, err := g.try(g.t.Context(), a)
	g.must(err)
	if got := refusal(r); got != status || (r.GetStatus().GetCode() == 0) != (status == 0) {
		g.t.Fatalf("got %v, want status %d", r, status)
	}
	return r
}

func refusal(r *authv3.CheckResponse) int { return int(r.GetDeniedResponse().GetStatus().GetCode()) }

func told(r *authv3.CheckResponse, key string) string {
	return r.GetDynamicMetadata().GetFields()[key].GetStringValue()
}

func rule(lines string) string { return "policy default {\nrule r {\n" + lines + "\n}\n}\n" }

// hold has the server hold a request, and returns where its result arrives.
func (g *guard) hold(ctx context.Context) <-chan error {
	g.t.Helper()
	result := make(chan error, 1)
	go func() {
		_, err := g.try(ctx, ask{})
		result <- err
	}()
	g.awaitHeld(1)
	return result
}

func (g *guard) awaitHeld(n int) {
	g.t.Helper()
	testbed.Eventually(g.t, "the queue", func() bool { return g.engine.Usage().Held == n })
}

const slowQueue = "leaky_bucket 1/50s {\nqueue 1m\n}"

func TestHealth(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m"))
	for _, service := range []string{"", authorizationService, accessLogService} {
		r, err := grpc_health_v1.NewHealthClient(g.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		if err != nil || r.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("%q: %v, %v", service, r, err)
		}
	}
}

func TestOtherGRPCUsersKeepTheStockCodec(t *testing.T) {
	start(t, "")
	if _, ours := encoding.GetCodecV2("proto").(codec); ours {
		t.Error("our codec is registered for the whole process")
	}
}

func TestShutdownEndsStreamsAndAnswersChecksInFlight(t *testing.T) {
	g := start(t, rule(slowQueue))
	watch, err := grpc_health_v1.NewHealthClient(g.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	g.must(err)
	_, err = watch.Recv()
	g.must(err)
	stream, err := accesslogv3.NewAccessLogServiceClient(g.conn).StreamAccessLogs(t.Context())
	g.must(err)
	g.must(stream.Send(&accesslogv3.StreamAccessLogsMessage{}))
	g.expect(0, ask{})
	held := g.hold(t.Context())

	stopped := make(chan struct{})
	go func() {
		g.Shutdown(t.Context())
		close(stopped)
	}()
	if err := stream.RecvMsg(new(accesslogv3.StreamAccessLogsResponse)); err == nil {
		t.Error("the access log ended as if Envoy had closed it")
	}
	g.engine.Drain()
	g.must(<-held)
	<-stopped
}

func TestShutdownGivesUpWithItsContext(t *testing.T) {
	g := start(t, rule(slowQueue))
	g.expect(0, ask{})
	held := g.hold(t.Context())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	g.Shutdown(ended)
	if <-held == nil {
		t.Error("the held request was answered")
	}
	g.awaitHeld(0)
}
