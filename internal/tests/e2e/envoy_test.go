package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func envoyPolicy(name, rule string) string {
	return "policy " + name + " {\nrule " + name + "-rule {\n" + rule + "\n}\n}\n"
}

// envoyEdit replaces each first text of a pair with the second in Envoy's config.
func envoyEdit(t *testing.T, pairs ...string) func(string) string {
	return func(config string) string {
		for i := 0; i < len(pairs); i += 2 {
			if !strings.Contains(config, pairs[i]) {
				t.Fatalf("envoy.yaml has no %q", pairs[i])
			}
			config = strings.Replace(config, pairs[i], pairs[i+1], 1)
		}
		return config
	}
}

// envoyPatient keeps a busy machine from making Envoy fail open.
var envoyPatient = []string{"timeout: 1.25s", "timeout: 30s"}

func envoyExpect(t *testing.T, d *testbed.Door, r testbed.Request, statuses ...int) (last testbed.Response) {
	t.Helper()
	for i, want := range statuses {
		if last = d.Do(r); last.Status != want {
			t.Fatalf("request %d, %.200v: status %d, want %d", i+1, r, last.Status, want)
		}
	}
	return last
}

func envoyAwaitLog(t *testing.T, d *testbed.Door, pattern string) {
	t.Helper()
	line := regexp.MustCompile("(?m)" + pattern)
	testbed.Eventually(t, "Envoy to log "+pattern, func() bool { return line.MatchString(d.Envoy.Log()) })
}

func TestEnvoyRoutesHeadersAndAccessLog(t *testing.T) {
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules: envoyPolicy("default", "sliding_log 2/1m") +
			"policy api {\nquota_headers draft10\nrule calls {\nsliding_log 1/1m\n}\n}",
		Clock: testbed.NewClock(t), EditEnvoy: envoyEdit(t, envoyPatient...),
	})
	admitted := envoyExpect(t, d, testbed.Request{Path: "/api/a"}, 200)
	refused := envoyExpect(t, d, testbed.Request{Path: "//x/../api/b"}, 429)
	for _, r := range []testbed.Response{admitted, refused} {
		if got := r.Header.Get("RateLimit-Policy") + " " + r.Header.Get("RateLimit"); got != `"calls";q=1;w=60 "calls";r=0;t=60` {
			t.Errorf("quota headers of the %d: %s", r.Status, got)
		}
	}
	if got := fmt.Sprint(refused.Header["Content-Type"], refused.Header["Cache-Control"], refused.RetryAfter); got != "[text/plain; charset=utf-8] [no-store] 60" {
		t.Errorf("headers of the refusal: %s", got)
	}
	envoyExpect(t, d, testbed.Request{Path: "/page"}, 200, 200, 429)
	envoyAwaitLog(t, d, `^\[.*\] "GET /page HTTP/1.1" 200 .* peer=127.0.0.1:\d+ verdict=- rule=-$`)
	envoyAwaitLog(t, d, `"GET /page HTTP/1.1" 429 UAEX .* verdict=reject rule=default-rule$`)
	envoyAwaitLog(t, d, `"GET //x/../api/b HTTP/1.1" 429 UAEX .* verdict=reject rule=calls$`)

	if err := d.Reload(envoyPolicy("default", "sliding_log 2/1m")); err != nil {
		t.Fatal(err)
	}
	if r := envoyExpect(t, d, testbed.Request{Path: "/api/a"}, 429); r.Rule != "default-rule" {
		t.Errorf("a route with an unknown policy was refused by %q", r.Rule)
	}
	d.Guard.WaitLog("unknown policy")
}

// envoySend sends a request as written, from a client, and returns the status.
func envoySend(t *testing.T, d *testbed.Door, client, target, lines, body string) int {
	t.Helper()
	conn, err := net.Dial("tcp", d.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() {
		// A refusal may close the connection before all of this is written.
		_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a.test\r\nX-Forwarded-For: %s\r\nContent-Length: %d\r\n%s\r\n%s", target, client, len(body), lines, body)
	}()
	r, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Body.Close()
	return r.StatusCode
}

func TestNoSpellingEscapesItsPolicyOrIsRewrittenInEnvoy(t *testing.T) {
	t.Parallel()
	var got atomic.Value
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules:     envoyPolicy("default", "match {\npath /login\n}\nmatch {\nhost closed.test\n}\naction deny") + envoyPolicy("api", "match {\nmethod POST\n}\naction deny"),
		Origin:    testbed.StartOrigin(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got.Store(r.RequestURI) })),
		EditEnvoy: envoyEdit(t, envoyPatient...),
	})
	for _, path := range []string{"/pkg/a%2Fb", "/pub/..%2Fadmin", "/a%5Cb", "//a/./b/../c", "/x/api/y", "/apiary"} {
		if status := envoySend(t, d, "192.0.2.1", path, "", ""); status != 200 || got.Load() != path {
			t.Errorf("%s: status %d, and the origin got %v", path, status, got.Load())
		}
	}
	for _, path := range []string{
		"/api/x", "/API/x", "//api/x", "/api%2Fx", "/api%2fx", "/%2Fapi/x", "/x%2F..%2Fapi/x", "/x/%2e%2e/api/x", "/%61pi/x", "/api%5Cx",
		"/api/x%2F..%2F..%2Fy",
	} {
		if status := envoySend(t, d, "192.0.2.1", path, "", ""); status != 403 {
			t.Errorf("%s: status %d", path, status)
		}
	}
	envoyExpect(t, d, testbed.Request{Path: "/api/x"}, 200)
	envoyExpect(t, d, testbed.Request{Path: "/api/../login"}, 403)
	envoyExpect(t, d, testbed.Request{Host: "closed.test."}, 403)
}

func TestEnvoyHeaderEncodingsAndHostileBytes(t *testing.T) {
	const rules = `policy default {
		rule keyed {
			match {
				path /keyed
			}
			key header:X-Key cookie:id
			sliding_log 1/1m
		}
		rule matched {
			match {
				header X-Tier free
			}
			key global
			sliding_log 1/1m
		}
		rule any {
			sliding_log 1/1m
		}
	}`
	for _, raw := range []string{"true", "false"} {
		t.Run("encode_raw_headers "+raw, func(t *testing.T) {
			d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
				Rules: rules, Clock: testbed.NewClock(t),
				Origin: testbed.StartOrigin(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })),
				EditEnvoy: envoyEdit(t, append([]string{
					"encode_raw_headers: true", "encode_raw_headers: " + raw + "\n" + strings.Repeat(" ", 22) + "with_request_body: {max_request_bytes: 8000000}",
				}, envoyPatient...)...),
			})
			clients := 0
			newClient := func() string {
				clients++
				return fmt.Sprint("192.0.2.", clients)
			}

			for _, c := range []struct {
				target, lines string
				want          int
			}{
				{"/keyed", "X-Key: a\r\nX-Key: b\r\nCookie: x=1\r\nCookie: id=7\r\n", 200},
				{"/keyed", "x-key: a,b\r\nCookie: id=7; y=2\r\n", 429},
				{"/keyed", "X-Key: b\r\nX-Key: a\r\nCookie: id=7\r\n", 200},
				{"/keyed", "X-Key: a,b\r\nCookie: id=8\r\n", 200},
				{"/", "X-Tier: free\r\n", 200},
				{"/", "X-Tier: gold\r\nX-Tier: free\r\n", 429},
				{"/", "X-Tier: gold,free\r\n", 429},
				{"/", "X-Tier: freer\r\nX-Tier:\r\n", 200},
			} {
				if got := envoySend(t, d, newClient(), c.target, c.lines, ""); got != c.want {
					t.Errorf("%s %q: status %d, want %d", c.target, c.lines, got, c.want)
				}
			}

			// A check that failed would admit the request, although its client is at the limit.
			for name, c := range map[string]struct{ target, lines, body string }{
				"header not UTF-8": {"/", "X-Key: \xff\xc0\r\nCookie: id=\xfe\r\nAccept: \xed\xa0\x80\r\nUser-Agent: \x80\r\n", ""},
				"escapes":          {"/%ff%c0?%zz=%", "", ""},
				"body not UTF-8":   {"/", "", "\xff\x00\xc0"},
				"huge header":      {"/", "X-Key: " + strings.Repeat("k", 58<<10) + "\r\n", ""},
				"huge body":        {"/", "", strings.Repeat("b", 5<<20)},
				"gRPC's headers":   {"/", "Grpc-Timeout: 1n\r\nGrpc-Encoding: zip\r\nX-Envoy-Upstream-Rq-Timeout-Ms: 1\r\nX-Request-Id: \xff\r\n", ""},
			} {
				client := newClient()
				envoyExpect(t, d, testbed.Request{Client: client}, 200)
				if got := envoySend(t, d, client, c.target, c.lines, c.body); got != 429 {
					t.Errorf("%s: status %d", name, got)
				}
			}

			// Envoy refuses such a path itself over HTTP/1, but not over HTTP/2.
			transport := http.Transport{Protocols: new(http.Protocols)}
			transport.Protocols.SetUnencryptedHTTP2(true)
			defer transport.CloseIdleConnections()
			for _, want := range []int{200, 429} {
				r, err := transport.RoundTrip(&http.Request{
					URL:    &url.URL{Scheme: "http", Host: d.Addr, Path: "/", RawQuery: "\xff\xc0=\xfe"},
					Header: http.Header{"X-Forwarded-For": {"198.51.100.1"}},
				})
				if err != nil || r.Body.Close() != nil || r.StatusCode != want {
					t.Fatalf("path not UTF-8: %v, %v; want %d", r, err, want)
				}
			}
		})
	}
}

func TestEnvoyFailsOpen(t *testing.T) {
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: envoyPolicy("default", "count_status 200\nsliding_log 1/1h")})
	limited := func() bool { return d.Do(testbed.Request{}).Status == 429 }
	testbed.Eventually(t, "the limit", limited)

	d.Guard.Signal(syscall.SIGSTOP)
	testbed.Eventually(t, "Envoy to do without a frozen guard", func() bool { return d.Do(testbed.Request{}).Status == 200 })
	d.Guard.Signal(syscall.SIGCONT)
	testbed.Eventually(t, "the limit", limited)

	// Envoy's access log stream is open, and must not hold up the exit.
	if err := d.Guard.Stop(); err != nil {
		t.Fatal(err)
	}
	envoyExpect(t, d, testbed.Request{}, 200, 200, 200)

	d.Restart()
	testbed.Eventually(t, "checks and reports to resume", limited)
}

func TestEnvoyQueueing(t *testing.T) {
	clock := testbed.NewClock(t)
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules: envoyPolicy("default", "leaky_bucket 1/40s {\nqueue 1m\n}"), Clock: clock, EditEnvoy: envoyEdit(t, envoyPatient...),
	})
	awaitHeld := func(n string) {
		t.Helper()
		testbed.Eventually(t, n+" held requests", func() bool {
			return strings.Contains(d.Ask(testbed.Request{Path: "/metrics"}).Body, "\nccguard_held_requests "+n+"\n")
		})
	}
	client := testbed.NewClient()
	defer client.Close()
	hold := func(ctx context.Context) <-chan testbed.Response {
		result := make(chan testbed.Response, 1)
		go func() {
			r, _ := client.DoContext(ctx, d.Addr, testbed.Request{})
			result <- r
		}()
		awaitHeld("1")
		return result
	}

	// A wait of 40 s fits the queue, but not Envoy's timeout of 30 s.
	envoyExpect(t, d, testbed.Request{}, 200, 429)

	clock.Advance(15 * time.Second)
	ctx, hangUp := context.WithCancel(t.Context())
	left := hold(ctx)
	hangUp()
	<-left
	awaitHeld("0")

	// This one fits only if the place was freed.
	waiting := hold(t.Context())
	if err := d.Guard.Stop(); err != nil {
		t.Fatal(err)
	}
	if r := <-waiting; r.Status != 200 || r.Verdict != "delay" || d.Origin.Hits() != 2 {
		t.Errorf("held at shutdown: %d %s; %d requests reached the origin", r.Status, r.Verdict, d.Origin.Hits())
	}
}
