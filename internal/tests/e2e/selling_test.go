package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// startStreamingOrigin answers /stream and /socket with a header, and then keeps them open.
func startStreamingOrigin(t *testing.T) *testbed.Origin {
	return testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "/socket":
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}
	}))
}

// openStream returns a connection whose response has begun.
func openStream(t *testing.T, d *testbed.Door, path string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", d.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	upgrade, want := "", " 200 "
	if path == "/socket" {
		upgrade, want = "Connection: Upgrade\r\nUpgrade: websocket\r\n", " 101 "
	}
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: example.com\r\n%s\r\n", path, upgrade)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, want) {
		t.Fatalf("%s was answered %q (%v)", path, line, err)
	}
	return conn
}

func awaitVerdict(t *testing.T, d *testbed.Door, verdict string) {
	t.Helper()
	testbed.Eventually(t, "the verdict "+verdict, func() bool { return d.Do(testbed.Request{}).Verdict == verdict })
}

func awaitWhy(t *testing.T, d *testbed.Door, text string) {
	t.Helper()
	testbed.Eventually(t, "why to say "+text, func() bool {
		return strings.Contains(d.Ask(testbed.Request{Path: "/ccguard/why?address=127.0.0.1"}).Body, text)
	})
}

func TestStreamsAndWebSocketsAreInFlightUntilTheirClientsLeave(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			clock := testbed.NewClock(t)
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: "policy default {\nrule parallel {\nconcurrency 2\n}\n}", Origin: startStreamingOrigin(t), Clock: clock,
				Patient: true, EditEnvoy: envoyEdit(t, "default_value: 60000", "default_value: 1"), // other streams are never reported on
			})
			stream, socket := openStream(t, d, "/stream"), openStream(t, d, "/socket")
			for range 3 {
				awaitWhy(t, d, "2 of 2 in flight")
				clock.Advance(time.Hour)
			}
			awaitWhy(t, d, "2 of 2 in flight")
			if r := d.Do(testbed.Request{}); r.Rule != "parallel" || r.RetryAfter != 1 {
				t.Fatalf("got %+v", r)
			}
			socket.Close()
			awaitWhy(t, d, "1 of 2 in flight")
			stream.Close()
			awaitWhy(t, d, "0 of 2 in flight")
		})
	}
}

func TestCaddyAndEnvoyShareConcurrencyUnderStrict(t *testing.T) {
	t.Parallel()
	rules := fmt.Sprintf("redis %s {\nsync strict\ntimeout 5s\n}\npolicy default {\nrule parallel {\nconcurrency 2\n}\n}", testbed.StartRedis(t).URL())
	options := testbed.DoorOptions{Rules: rules, Origin: startStreamingOrigin(t), Patient: true}
	caddy, envoy := testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.EnvoyServe, options)
	awaitWhy(t, caddy, "the fleet's count")
	awaitWhy(t, envoy, "the fleet's count")
	first, second := openStream(t, caddy, "/stream"), openStream(t, envoy, "/socket")
	awaitVerdict(t, caddy, "reject")
	awaitVerdict(t, envoy, "reject")
	second.Close()
	awaitVerdict(t, caddy, "allow")
	first.Close()
	awaitWhy(t, envoy, "0 of 2 in flight")
}

func TestAQuotaSurvivesAKillWithoutRedis(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			clock := testbed.NewClock(t)
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: "policy default {\nrule plan {\nquota 5/month {\ntimezone America/New_York\n}\n}\n}", Clock: clock, Patient: true,
			})
			clock.Advance(6 * time.Hour) // into January there
			recipeServes(t, d, 3, func(int) testbed.Request { return testbed.Request{} })
			// A ban is answered once the state file has all that came before it.
			order := testbed.Request{Method: "POST", Path: "/ccguard/ban", Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"key":"192.0.2.9","duration":"1m"}`}
			if r := d.Ask(order); r.Status != http.StatusOK {
				t.Fatalf("got %+v", r)
			}
			d.Guard.Kill()
			clock.Advance(30 * 24 * time.Hour)
			d.Restart()
			awaitWhy(t, d, "2 left of 5/month")
			testbed.Eventually(t, "the quota to run out", func() bool { return d.Do(testbed.Request{}).RetryAfter == 23*3600 })
		})
	}
}

func TestConcurrencyLimitsNothingBehindTraefikAndSaysSo(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.TraefikServe, testbed.DoorOptions{Rules: "policy default {\nrule parallel {\nconcurrency 1\n}\n}", Origin: startStreamingOrigin(t), Patient: true})
	openStream(t, d, "/stream")
	recipeServes(t, d, 5, func(int) testbed.Request { return testbed.Request{} })
	d.Guard.WaitLog(`"rule":"parallel"`)
}
