package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const caddyCounting = `ccguard { rule failures { sliding_log 2/1m; count_status %s } }`

func TestCaddyCountsStatusesButNotItsOwnRefusals(t *testing.T) {
	t.Parallel()
	failures := fmt.Sprintf(caddyCounting, "4xx")
	b := caddyStart(t, "", `
http://files.test:PORT { `+failures+`; root * `+t.TempDir()+`; respond /ok 200; file_server }
http://auth.test:PORT { `+failures+`; basic_auth { user $2a$04$aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa } }
http://nested.test:PORT { route { `+failures+`; ccguard /direct 1/1m; ccguard /routed 1/1m { error_routes }; respond /theirs 429 } }`)
	b.get("files.test/ok", 200, 200, 200)
	b.get("files.test/missing", 404, 404, 429)
	b.get("auth.test/", 401, 401, 429)
	b.get("nested.test/direct", 200, 429, 429, 429)
	b.get("nested.test/routed", 200, 429, 429, 429)
	b.get("nested.test/", 200)
	b.get("nested.test/theirs", 429, 429) // the site's own 429 is a status like any other
	b.get("nested.test/", 429)
}

func TestCaddyLeavesUpgradesAndStreamsIntact(t *testing.T) {
	t.Parallel()
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.Header.Get("Upgrade") == "" {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: first\n")
			_ = control.Flush()
			<-r.Context().Done()
			return
		}
		conn, buffered, err := control.Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	}))
	b := caddyStart(t, "", `http://:PORT { `+fmt.Sprintf(caddyCounting, "101 200")+`; reverse_proxy `+origin.Addr+` }`)
	open := func(headers string) (net.Conn, *bufio.Scanner) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.addr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: site.test\r\n"+headers+"\r\n")
		return conn, bufio.NewScanner(conn)
	}
	await := func(lines *bufio.Scanner, want string) {
		t.Helper()
		for lines.Scan() {
			if lines.Text() == want {
				return
			}
		}
		t.Fatalf("%q never came: %v", want, lines.Err())
	}
	_, events := open("")
	await(events, "data: first")
	socket, echo := open("Connection: Upgrade\r\nUpgrade: websocket\r\n")
	await(echo, "HTTP/1.1 101 Switching Protocols")
	_, _ = io.WriteString(socket, "ping\n")
	await(echo, "ping")
	b.get("/", 429) // both were counted while still open
}

func TestCaddyFreesHeldRequestsOnDisconnectAndExit(t *testing.T) {
	t.Parallel()
	b := caddyStart(t, "", `http://:PORT { ccguard { rule q { leaky_bucket 1/55s { queue 1m } } }; respond ok }`)
	b.get("/", 200)
	client := testbed.NewClient()
	defer client.Close()
	held := func(n int) {
		testbed.Eventually(t, fmt.Sprint(n, " held requests"), func() bool {
			return strings.Contains(b.send(b.Admin, testbed.Request{Path: "/metrics"}).Body, fmt.Sprintf("ccguard_held_requests %d\n", n))
		})
	}
	statuses := make(chan int)
	hold := func(ctx context.Context) {
		r, _ := client.DoContext(ctx, b.addr, testbed.Request{})
		statuses <- r.Status
	}
	leaving, leave := context.WithCancel(t.Context())
	go hold(leaving)
	held(1)
	b.get("/", 429)
	leave()
	<-statuses
	held(0)

	// Far less than the hold, so that only an exit which lets the request go can pass.
	patience, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	go hold(patience)
	held(1)
	if err := b.Stop(); err != nil {
		t.Error(err)
	}
	if status := <-statuses; status != http.StatusOK {
		t.Errorf("the held request got %d", status)
	}
}
