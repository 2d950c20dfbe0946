package clients

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// grpcCalls makes calls, and opens a stream.
func grpcCalls(t *testing.T, addr string) visit {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	client := grpc_health_v1.NewHealthClient(conn)
	return func(t *testing.T) {
		stream, err := client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		must(t, err)
		_, err = stream.Recv()
		must(t, err)
		for range 10 {
			_, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			must(t, err)
		}
	}
}

// webSocket opens one more socket, and uses all that it has.
func webSocket(owner *testing.T, addr string) visit {
	var sockets []*websocket.Conn
	return func(t *testing.T) {
		socket, err := websocket.Dial("ws://"+addr+"/socket", "", "http://"+addr)
		must(t, err)
		owner.Cleanup(func() { _ = socket.Close() })
		sockets = append(sockets, socket)
		for _, socket := range sockets {
			var echo string
			must(t, websocket.Message.Send(socket, "hello"))
			if err := websocket.Message.Receive(socket, &echo); err != nil || echo != "hello" {
				t.Errorf("the echo is %q (%v)", echo, err)
			}
		}
	}
}

var strangers atomic.Int64

// reserved asks for what must be served even to an address that was never seen.
func reserved(t *testing.T, door *testbed.Door) {
	stranger := func() string { return fmt.Sprintf("198.18.%d.1", strangers.Add(1)%256) }
	for _, r := range []testbed.Request{
		{Path: "/healthz"}, // from the trusted proxy itself
		{Path: "/.well-known/acme-challenge/" + rand.Text(), Client: stranger()},
		{Path: "/robots.txt", Client: stranger()},
	} {
		if got := door.Do(r); got.Status != http.StatusOK {
			t.Errorf("%s got %d from %q", r.Path, got.Status, got.Rule)
		}
	}
}
