package e2e

import (
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestAGRPCCallerGetsAGRPCStatus(t *testing.T) {
	t.Parallel()
	// Error routes must not take the place of a gRPC status.
	caddy := caddyStart(t, `servers { protocols h1 h2c; trusted_proxies static 127.0.0.1/32 }`,
		`http://:PORT { ccguard { deny 198.51.100.0/24; error_routes; rule once { sliding_log 1/10m } }; respond ok }`)
	for door, addr := range map[string]string{
		"caddy":        caddy.addr,
		"envoy":        "127.0.0.1:" + startVisitorSite(t, string(testbed.EnvoyServe), envoyEdit(t, envoyPatient...)).port,
		"nginx":        testbed.StartDoor(t, testbed.NginxHop, testbed.DoorOptions{Rules: strings.ReplaceAll(visitorRules, ":ORIGIN", ""), Patient: true}).H2C,
		middlewareDoor: "127.0.0.1:" + startVisitorSite(t, middlewareDoor, nil).port,
	} {
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		call := func(client string) (*status.Status, metadata.MD) {
			var trailer metadata.MD
			ctx := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", client)
			_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Trailer(&trailer))
			return status.Convert(err), trailer
		}
		call("192.0.2.1") // uses up the quota
		s, trailer := call("192.0.2.1")
		wait, pushback := trailer.Get("retry-after"), trailer.Get("grpc-retry-pushback-ms")
		if s.Code() != codes.ResourceExhausted || len(wait) != 1 || len(pushback) != 1 || pushback[0] != wait[0]+"000" ||
			s.Message() != "Too Many Requests. Try again in "+wait[0]+" seconds." {
			t.Errorf("%s, over the limit: %v %v", door, s, trailer)
		}
		// A refusal may come before the call's body, and then its stream is reset. That must fail no later call.
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range 100 {
					if s, _ := call("198.51.100.1"); s.Code() != codes.PermissionDenied {
						t.Errorf("%s, denied: %v", door, s)
						return
					}
				}
			})
		}
		callers.Wait()
	}
}
