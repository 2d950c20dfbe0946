package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var protectDoors = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe}

const oneAtATime = "policy default {\nprotect {\nmax_concurrency 1\nqueue 100ms\n}\n}"

// A stallingOrigin holds /stall before its header and /stream after it, until it is released.
type stallingOrigin struct {
	arrived chan struct{}
	release func()
	*testbed.Origin
}

func startStallingOrigin(t *testing.T) *stallingOrigin {
	released := make(chan struct{})
	o := &stallingOrigin{arrived: make(chan struct{}, 16), release: sync.OnceFunc(func() { close(released) })}
	o.Origin = testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush() // the test waits for it
		case "/stall", "/upload":
		default:
			return
		}
		if r.URL.Path == "/upload" {
			o.arrived <- struct{}{}
			_, _ = bufio.NewReader(r.Body).ReadString('\n') // which never comes
			return
		}
		o.arrived <- struct{}{}
		<-released
	}))
	t.Cleanup(o.release)
	return o
}

// begin sends the start of a request, and leaves its connection open until the test ends.
func begin(t *testing.T, door *testbed.Door, text string) {
	conn, err := net.Dial("tcp", door.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, strings.Replace(text, "\r\n", " HTTP/1.1\r\nHost: site\r\nX-Forwarded-For: 192.0.2.1\r\n", 1))
}

func protectStatus(t *testing.T, door *testbed.Door) *admin.ProtectStatus {
	var status admin.Status
	if err := json.Unmarshal([]byte(door.Ask(testbed.Request{Path: "/ccguard/status"}).Body), &status); err != nil {
		t.Fatal(err)
	}
	return status.Policies[0].Protect
}

func TestAPlaceIsHeldOnlyWhileTheOriginWorks(t *testing.T) {
	t.Parallel()
	for _, kind := range protectDoors {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			origin := startStallingOrigin(t)
			door := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: oneAtATime, Origin: origin.Origin})
			visit := testbed.Request{Path: "/", Client: "198.51.100.1"}
			awaitFree := func(what string) {
				testbed.Eventually(t, what, func() bool {
					status := protectStatus(t, door)
					return status.InFlight == 0 && !status.ReportsMissing && door.Do(visit).Status == http.StatusOK
				})
				testbed.Eventually(t, "the visit's place to end", func() bool { return protectStatus(t, door).InFlight == 0 })
			}
			awaitFree("the first report")

			begin(t, door, "GET /stream\r\n\r\n")
			<-origin.arrived
			awaitFree("an established stream to give up its place")

			begin(t, door, "POST /upload\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nsome\r\n")
			<-origin.arrived
			awaitFree("a slow upload to give up its place")

			begin(t, door, "GET /stall\r\n\r\n")
			<-origin.arrived
			if got := door.Do(visit); got.Status != http.StatusTooManyRequests || got.Verdict != "shed" || got.Rule != "protect" || got.RetryAfter == 0 {
				t.Errorf("beside a request in flight: got %+v", got)
			}
			origin.release()
			awaitFree("an answer to end its place")
		})
	}
}

func TestWithoutReportsProtectHoldsNobodyAndSaysSo(t *testing.T) {
	t.Parallel()
	door := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules:     oneAtATime,
		EditEnvoy: func(config string) string { return strings.Replace(config, "{ key: receipt }", "{ key: nothing }", 1) },
	})
	testbed.Eventually(t, "the warning", func() bool {
		if got := door.Do(testbed.Request{Path: "/"}); got.Verdict != "allow" {
			t.Fatalf("got %+v", got)
		}
		return strings.Contains(door.Guard.Log(), "reports no responses")
	})
}

func TestTheBareDirectiveProtects(t *testing.T) {
	t.Parallel()
	door := testbed.StartDoor(t, testbed.Caddy, testbed.DoorOptions{Site: "ccguard"})
	if got := door.Do(testbed.Request{Path: "/"}); got.Status != http.StatusOK || protectStatus(t, door) == nil {
		t.Errorf("got %+v, and no protect in the status", got)
	}
}
