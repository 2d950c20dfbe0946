package clients

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A visit is what a client does each time that it uses the site. It fails the
// test at any refusal, and tries nothing again.
type visit func(t *testing.T)

// Each client is made once, for the site at addr.
var clients = []struct {
	name string
	make func(t *testing.T, addr string) visit
}{
	{"git", git},
	{"WebDAV sync", rclone},
	{"container registry", skopeo},
	{"package manager", pip},
	{"resumed download", resumedDownload},
	{"feed reader", feedReader},
	{"gRPC", grpcCalls},
	{"WebSocket", webSocket},
	{"Chromium", chromium},
}

// acquaintance is long enough for `protect` to know a client and the site. The
// clock is the real one, since the origin's answers take real time.
const acquaintance = 5 * time.Second

func TestRealClients(t *testing.T) {
	t.Parallel()
	kinds := []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe, testbed.NginxHop}
	if testbed.HasProgram(t, "traefik") {
		kinds = append(kinds, testbed.TraefikHop)
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			origin := testbed.StartOrigin(t, newSite(t))
			door := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: testbed.Example(t, "recommended.conf"), Origin: origin, Patient: true,
				CaddyGlobal: "servers {\nprotocols h1 h2c\n}",
				Site:        "ccguard default\n@grpc protocol grpc\nreverse_proxy @grpc h2c://" + origin.Addr,
			})
			var visits []visit
			for i, c := range clients {
				addr := door.Addr
				if c.name == "gRPC" {
					addr = door.H2C
				}
				visits = append(visits, c.make(t, relay(t, addr, net.IPv4(127, 1, byte(i), 1))))
			}
			visitAll := func(t *testing.T) {
				for i, c := range clients {
					t.Run(c.name, visits[i])
				}
				t.Run("health check, ACME and robots.txt", func(t *testing.T) { reserved(t, door) })
			}

			t.Run("first visit", visitAll)
			time.Sleep(acquaintance)
			t.Run("second visit", visitAll)

			shed := flood(t, door)
			testbed.Eventually(t, "the flood to be shed", func() bool { return shed.Load() >= floodRate })
			t.Run("flood", visitAll)
			before := shed.Load()
			testbed.Eventually(t, "the flood to be shed still", func() bool { return shed.Load() >= before+floodRate })
		})
	}
}

// relay returns a way to the door on which connections come from the given
// loopback address. So each client has its own, with no setting that it may lack.
func relay(t *testing.T, door string, from net.IP) (addr string) {
	listener, err := net.Listen("tcp", testbed.FreeAddr(t))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(near net.Conn) {
		defer near.Close()
		far, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}).Dial("tcp", door)
		if err != nil {
			return
		}
		go func() {
			defer far.Close()
			_, _ = io.Copy(far, near)
		}()
		_, _ = io.Copy(near, far)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(near)
		}
	}()
	return listener.Addr().String()
}

const (
	// floodRate is in searches a second, and is five times what the origin can do.
	floodRate    = int64(5 * workers * time.Second / searchCost)
	longestFlood = 2 * time.Minute
)

// flood searches from a new address each time until the test ends, and counts what `protect` sheds.
func flood(t *testing.T, door *testbed.Door) (shed *atomic.Int64) {
	shed = new(atomic.Int64)
	ctx, stop := context.WithTimeout(t.Context(), longestFlood)
	var bots sync.WaitGroup
	client, ticker := testbed.NewClient(), time.NewTicker(time.Second/time.Duration(floodRate))
	t.Cleanup(func() {
		stop()
		bots.Wait()
		ticker.Stop()
		client.Close()
	})
	bots.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			<-ticker.C
			bots.Go(func() {
				search := testbed.Request{Path: fmt.Sprint("/search?q=", n), Client: fmt.Sprintf("2001:db8:%x::1", n)}
				if r, err := client.DoContext(ctx, door.Addr, search); err == nil && r.Verdict == "shed" {
					shed.Add(1)
				}
			})
		}
	})
	return shed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
