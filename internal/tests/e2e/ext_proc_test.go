package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// startExtProc starts the shipped ext_proc config, in which each first text of a pair is replaced with the second.
func startExtProc(t *testing.T, o testbed.DoorOptions, pairs ...string) *testbed.Door {
	o.EditEnvoy = func(config string) string { return envoyEdit(t, pairs...)(testbed.PatientEnvoy(config)) }
	return testbed.StartDoor(t, testbed.ExtProcServe, o)
}

func openExtProcDoor(t *testing.T, clock *testbed.Clock) scenarioDoor {
	return &proxyDoor{t: t, Door: startExtProc(t, testbed.DoorOptions{Rules: scenarioIdleRules, Clock: clock})}
}

// extProcRoutes is an edit that puts routes before the shipped ones.
func extProcRoutes(routes ...string) []string {
	const indent = "                        "
	return []string{" routes:\n", " routes:\n" + indent + "- " + strings.Join(routes, "\n"+indent+"- ") + "\n"}
}

func TestExtProcRoutesHeadersAndAccessLog(t *testing.T) {
	t.Parallel()
	d := startExtProc(t, testbed.DoorOptions{
		Rules: envoyPolicy("default", "sliding_log 2/1m") + "policy shop {\nquota_headers draft10\nrule calls {\nsliding_log 1/1m\n}\n}",
		Clock: testbed.NewClock(t),
		Origin: testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("RateLimit", `"origin";r=5`)
		})),
	}, extProcRoutes(`{ match: { prefix: /shop }, route: { cluster: origin }, typed_per_filter_config: { ccguard: {
                            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute,
                            overrides: { grpc_initial_metadata: [{ key: ccguard-policy, value: shop }] } } } }`)...)
	if got := envoyExpect(t, d, testbed.Request{Path: "/shop"}, 200).Header.Values("RateLimit"); strings.Join(got, ", ") != `"origin";r=5, "calls";r=0;t=60` {
		t.Errorf("quota headers: %q", got)
	}
	refused := envoyExpect(t, d, testbed.Request{Path: "/shop"}, 429)
	if got := fmt.Sprint(refused.Header["Content-Type"], refused.Header["Cache-Control"], refused.RetryAfter); got != "[text/plain; charset=utf-8] [no-store] 60" {
		t.Errorf("headers of the refusal: %s", got)
	}

	// Neither a header of Envoy's nor one of ours lets a client be another.
	for i, want := range []int{200, 200, 429} {
		forged := fmt.Sprint("192.0.2.", i)
		envoyExpect(t, d, testbed.Request{Path: "/page", Peer: "127.0.0.2", Client: forged, Header: http.Header{
			"Ccguard-Peer": {forged + ":1"}, "Ccguard-Policy": {"shop"}, "X-Envoy-External-Address": {forged},
		}}, want)
	}
	envoyAwaitLog(t, d, `^\[.*\] "GET /page HTTP/1.1" 200 .* peer=127.0.0.2:\d+ verdict=- rule=-$`)
	envoyAwaitLog(t, d, `"GET /page HTTP/1.1" 429 .* verdict=reject rule=default-rule$`)

	// A check that failed would admit the request, although its client is at the limit.
	envoyExpect(t, d, testbed.Request{Client: "192.0.2.9"}, 200, 200)
	for name, c := range map[string]struct{ lines, body string }{
		"header not UTF-8": {"X-Key: \xff\xc0\r\nCookie: id=\xfe\r\nAccept: \xed\xa0\x80\r\n", ""},
		"huge header":      {"X-Key: " + strings.Repeat("k", 58<<10) + "\r\n", ""},
		"huge body":        {"", strings.Repeat("b", 5<<20)},
		"gRPC's headers":   {"Grpc-Timeout: 1n\r\nGrpc-Encoding: zip\r\nX-Envoy-Upstream-Rq-Timeout-Ms: 1\r\nX-Request-Id: \xff\r\n", ""},
	} {
		if got := envoySend(t, d, "192.0.2.9", "/%ff?%zz", c.lines, c.body); got != 429 {
			t.Errorf("%s: status %d", name, got)
		}
	}
}

// pausingOrigin sends half of each answer to /pause, and the rest when it receives from resume.
func pausingOrigin(t *testing.T) (origin *testbed.Origin, resume chan struct{}) {
	resume = make(chan struct{})
	return testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/pause" {
			return
		}
		_, _ = io.WriteString(w, "first ")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-resume:
			_, _ = io.WriteString(w, "second")
		case <-r.Context().Done():
		}
	})), resume
}

// beginDownload returns once the header of /pause has come.
func beginDownload(t *testing.T, addr string) (hangUp func(), finish func(resume chan<- struct{})) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	hangUp = func() { _ = conn.Close() }
	t.Cleanup(hangUp)
	fmt.Fprint(conn, "GET /pause HTTP/1.1\r\nHost: a.test\r\n\r\n")
	r, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing the connection does that
	if err != nil || r.StatusCode != http.StatusOK {
		t.Fatalf("the download began with %v, %v", r, err)
	}
	return hangUp, func(resume chan<- struct{}) {
		t.Helper()
		resume <- struct{}{}
		if body, err := io.ReadAll(r.Body); err != nil || string(body) != "first second" {
			t.Fatalf("the download is %q, %v", body, err)
		}
	}
}

func TestExtProcCountsAResponseUntilItEnds(t *testing.T) {
	t.Parallel()
	origin, resume := pausingOrigin(t)
	d := startExtProc(t, testbed.DoorOptions{Rules: envoyPolicy("default", "concurrency 1"), Origin: origin})
	admitted := func() bool { return d.Do(testbed.Request{}).Status == 200 }

	_, finish := beginDownload(t, d.Addr)
	envoyExpect(t, d, testbed.Request{}, 429, 429)
	finish(resume)
	testbed.Eventually(t, "the end of the download to count", admitted)

	hangUp, _ := beginDownload(t, d.Addr)
	envoyExpect(t, d, testbed.Request{}, 429)
	hangUp()
	testbed.Eventually(t, "the hang-up to count", admitted)
}

func TestStoppingOrFreezingExtProcCutsNoResponse(t *testing.T) {
	t.Parallel()
	origin, resume := pausingOrigin(t)
	d := testbed.StartDoor(t, testbed.ExtProcServe, testbed.DoorOptions{Rules: envoyPolicy("default", "concurrency 1"), Origin: origin})
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGINT} {
		var finish func(chan<- struct{})
		testbed.Eventually(t, "ccguard to count a download", func() bool {
			hangUp, finishThis := beginDownload(t, d.Addr)
			if d.Do(testbed.Request{}).Status == 429 {
				finish = finishThis
			} else {
				hangUp()
			}
			return finish != nil
		})
		if d.Guard.Signal(signal); signal == syscall.SIGINT {
			if err := d.Guard.Wait(); err != nil {
				t.Fatal(err)
			}
		}
		testbed.Eventually(t, "Envoy to do without ccguard", func() bool { return d.Do(testbed.Request{}).Status == 200 })
		finish(resume)
		d.Restart()
	}
}

func TestExtProcCountsEnvoysOwnAnswersAndStandsBesideALogin(t *testing.T) {
	t.Parallel()
	login := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/private" && r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	_, port, _ := net.SplitHostPort(login.Addr)
	const router = "- name: envoy.filters.http.router"
	d := startExtProc(t, testbed.DoorOptions{Rules: envoyPolicy("default", "key path\ncount_status 401 403 503 504\nsliding_log 2/1m")},
		append(extProcRoutes(
			`{ match: { path: /closed }, direct_response: { status: 403 } }`,
			`{ match: { path: /late }, route: { cluster: origin, timeout: 0.01s } }`,
			`{ match: { path: /stats/prometheus }, route: { cluster: admin } }`,
			`{ match: { path: /down }, route: { cluster: down } }`),
			router, `- { name: login, typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz,
                            http_service: { server_uri: { uri: login, cluster: login, timeout: 30s } } } }
                  `+router,
			"admin:\n  address:", "admin:\n  address: &admin",
			"  clusters:\n", `  clusters:
    - { name: down }
    - { name: admin, load_assignment: { cluster_name: admin, endpoints: [{ lb_endpoints: [{ endpoint: { address: *admin } }] }] } }
    - { name: login, load_assignment: { cluster_name: login, endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: `+port+` } } } }] }] } }
`)...)
	user := testbed.Request{Path: "/private", Header: http.Header{"Authorization": {"yes"}}}
	envoyExpect(t, d, user, 200, 200, 200)
	envoyExpect(t, d, testbed.Request{Path: "/private"}, 401, 401, 429)
	envoyExpect(t, d, testbed.Request{Path: "/closed"}, 403, 403, 429)
	envoyExpect(t, d, testbed.Request{Path: "/down"}, 503, 503, 429)
	envoyExpect(t, d, testbed.Request{Path: "/late", Header: http.Header{testbed.LatencyHeader: {"2s"}}}, 504, 504, 429)

	// alerts.yml goes by this count.
	failedOpen := func() bool {
		stats := d.Do(testbed.Request{Path: "/stats/prometheus"}).Body
		return regexp.MustCompile(`(?m)^envoy_http_ext_proc_failure_mode_allowed\{.*\} [1-9]`).MatchString(stats)
	}
	if failedOpen() {
		t.Error("Envoy counts a failed check")
	}
	d.Guard.Kill()
	testbed.Eventually(t, "Envoy to count a failed check", failedOpen)
	envoyExpect(t, d, testbed.Request{Path: "/private"}, 401)
	envoyExpect(t, d, testbed.Request{Path: "/closed"}, 403)
	envoyExpect(t, d, user, 200)
}
