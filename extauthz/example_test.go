package extauthz_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/extauthz"
)

var oneAMinute = core.Policy{Rules: []core.Rule{{Name: "calls", Limit: core.SlidingLog(1, time.Minute)}}}

func ExampleNewServer() {
	guard, err := core.New(oneAMinute)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := extauthz.NewServer(guard, nil, nil)
	defer server.Shutdown(context.Background())
	go func() { _ = server.Serve(listener) }()

	checkTwice(listener.Addr())
	// Output:
	// OK
	// PermissionDenied
}

func ExampleRegister() {
	guard, err := core.New(oneAMinute)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	defer server.Stop()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer()) // a service of the program's own
	extauthz.Register(server, guard, nil)
	go func() { _ = server.Serve(listener) }()

	checkTwice(listener.Addr())
	// Output:
	// OK
	// PermissionDenied
}

// checkTwice asks about two requests, as Envoy would.
func checkTwice(server net.Addr) {
	conn, err := grpc.NewClient(server.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	for range 2 {
		answer, err := authv3.NewAuthorizationClient(conn).Check(context.Background(), &authv3.CheckRequest{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(codes.Code(answer.GetStatus().GetCode()))
	}
}
