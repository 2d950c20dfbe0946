package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// twicePerPath also shows how often a request has counted, in its quota header.
const twicePerPath = `policy default {
	quota_headers legacy
	rule twice {
		key path
		sliding_log 2/1h
	}
}
`

// ordinarySite is a server block as sites have them. Its arguments are its folder and a FastCGI server.
const ordinarySite = `
root %[1]s;
index index.html index.php;
error_page 403 404 /sorry.html;
add_header Content-Security-Policy "default-src 'none'" always;
include ccguard/headers.conf;
proxy_intercept_errors off;
rewrite ^/(?!files|app|index|sorry|gone|private|staff|origin|own)(.*)$ /origin/$1;

location /files/ { }
location /app/ { try_files $uri $uri/ /index.php?$args; }
location ~ \.php$ {
	fastcgi_param REQUEST_METHOD $request_method;
	fastcgi_param SERVER_PROTOCOL $server_protocol;
	fastcgi_pass %[2]s;
}
location /origin/ { proxy_pass http://origin; }
location /gone { return 410; }
location /private/ { auth_basic private; auth_basic_user_file %[1]s/passwords; proxy_pass http://origin; }
location /staff/ {
	satisfy any;
	auth_request off;
	allow 127.0.0.2;
	deny all;
	proxy_pass http://origin;
}
location /own/ {
	add_header X-Own yes;
	include ccguard/headers.conf;
	error_page 500 /sorry.html;
	error_page 401 = $ccguard_refuse;
	proxy_pass http://origin;
}`

func startOrdinarySite(t *testing.T) *testbed.Door {
	root := t.TempDir()
	for name, text := range map[string]string{"files/index.html": "the index", "sorry.html": "sorry", "passwords": "ann:{PLAIN}secret\n"} {
		testbed.WriteFile(t, filepath.Join(root, name), text)
	}
	php, err := net.Listen("tcp", testbed.FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { php.Close() })
	go func() {
		_ = fcgi.Serve(php, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the script") }))
	}()
	return testbed.StartDoor(t, testbed.NginxServe, testbed.DoorOptions{Rules: twicePerPath, NginxSite: fmt.Sprintf(ordinarySite, root, php.Addr()), Patient: true})
}

func TestNginxGuardsAnOrdinaryServerBlock(t *testing.T) {
	t.Parallel()
	d := startOrdinarySite(t)
	answering := func(status string) http.Header { return http.Header{testbed.StatusHeader: {status}} }
	for name, c := range map[string]struct {
		testbed.Request
		status int
		body   string
	}{
		"index":                     {testbed.Request{Path: "/files/"}, 200, "the index"},
		"error_page":                {testbed.Request{Path: "/files/absent"}, 404, "sorry"},
		"try_files to FastCGI":      {testbed.Request{Path: "/app/post?id=1"}, 200, "the script"},
		"the server's rewrite":      {testbed.Request{Path: "/anything"}, 200, "by the origin"},
		"auth_basic":                {testbed.Request{Path: "/private/", Header: http.Header{"Authorization": {"Basic YW5uOnNlY3JldA=="}}}, 200, "by the origin"},
		"add_header and error_page": {testbed.Request{Path: "/own/"}, 200, "by the origin"},
		"a large body":              {testbed.Request{Method: "POST", Path: "/origin/upload", Body: strings.Repeat("x", 2<<20)}, 200, "by the origin"},
		"the origin's 401":          {testbed.Request{Path: "/origin/401", Header: answering("401")}, 401, "by the origin"},
		"the origin's 403":          {testbed.Request{Path: "/origin/403", Header: answering("403")}, 403, "by the origin"},
		"the origin's 429":          {testbed.Request{Path: "/origin/429", Header: answering("429")}, 429, "by the origin"},
		"the origin's 502":          {testbed.Request{Path: "/origin/502", Header: answering("502")}, 502, "by the origin"},
		"the longest that nginx takes": {testbed.Request{
			Path:   "/origin/" + strings.Repeat("%25", 2700),
			Header: http.Header{"Cookie": {strings.Repeat("c", 8000)}, "X-Forwarded-For": {strings.Repeat("1,", 4000)}, "Referer": {strings.Repeat("\xff", 7000)}},
		}, 200, "by the origin"},
	} {
		for _, left := range []string{"1", "0"} {
			if got := d.Do(c.Request); got.Status != c.status || !strings.Contains(got.Body, c.body) || got.Header.Get("X-Ratelimit-Remaining") != left {
				t.Errorf("%s, with %s left: %+v", name, left, got)
			}
		}
		if c.Body != "" {
			continue // its client could meet the closed connection before the refusal
		}
		got := d.Do(c.Request)
		if got.Status != http.StatusTooManyRequests || got.RetryAfter == 0 || !strings.Contains(got.Body, "Try again") ||
			got.Header.Get("X-Ratelimit-Remaining") != "0" || got.Header.Get("Content-Security-Policy") != "" {
			t.Errorf("%s, over the limit: %+v", name, got)
		}
	}

	for path, want := range map[string]int{"/gone": 410, "/private/x": 401, "/staff/": 403, "/.ccguard": 404} {
		if got := d.Do(testbed.Request{Path: path}); got.Status != want || (want == 401) != (got.Header.Get("WWW-Authenticate") != "") {
			t.Errorf("%s: %+v, want nginx's own %d", path, got, want)
		}
	}
	if got := d.Do(testbed.Request{Path: "/staff/", Peer: "127.0.0.2"}); got.Status != http.StatusOK {
		t.Errorf("an address that `satisfy any` admits: %+v", got)
	}
	if metrics := d.Ask(testbed.Request{Path: "/metrics"}).Body; !strings.Contains(metrics, `rule="twice",verdict="reject"} 11`+"\n") {
		t.Errorf("11 refusals did not count as such:\n%s", metrics)
	}
	if log := d.Nginx.Log(); strings.Contains(log, "ccguard") && strings.Contains(log, "uninitialized") || strings.Contains(log, "unexpected status") {
		t.Errorf("nginx complains:\n%s", log)
	}

	t.Run("an upload is refused before its body comes", func(t *testing.T) {
		for _, framing := range []string{"Content-Length: 50000000", "Transfer-Encoding: chunked"} {
			conn, err := net.Dial("tcp", d.Addr)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			fmt.Fprintf(conn, "POST /origin/upload HTTP/1.1\r\nHost: site\r\n%s\r\n\r\n4\r\nsome\r\n", framing)
			if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 429 ") {
				t.Errorf("%s: %q, %v", framing, line, err)
			}
		}
	})
	t.Run("HTTP/2", func(t *testing.T) {
		h2 := &http.Transport{Protocols: new(http.Protocols)}
		h2.Protocols.SetUnencryptedHTTP2(true)
		defer h2.CloseIdleConnections()
		for _, want := range []int{200, 200, 429} {
			resp, err := (&http.Client{Transport: h2}).Post("http://"+d.H2C+"/origin/h2", "text/plain", io.MultiReader(strings.NewReader("of no stated length")))
			if err != nil {
				t.Fatal(err)
			}
			if resp.Body.Close(); resp.StatusCode != want {
				t.Errorf("status %d, want %d", resp.StatusCode, want)
			}
		}
	})
}

func TestNginxDoesNotLoadWhereCcguardWouldSatisfyAServersPassword(t *testing.T) {
	t.Parallel()
	c := testbed.NginxCommand(t, testbed.NginxOptions{
		Guard: testbed.FreeAddr(t), HTTP: fmt.Sprintf("server { listen %s; include ccguard/server.conf; satisfy any; }", testbed.FreeAddr(t)),
	})
	if nginx := testbed.Start(t, c); nginx.Wait() == nil || !strings.Contains(nginx.Log(), `"satisfy" directive is duplicate`) {
		t.Error(nginx.Log())
	}
}

// A balancer would otherwise send its next request on a connection that nginx is closing.
func TestNginxSaysThatItClosesAfterRefusingABody(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.NginxServe, testbed.DoorOptions{Rules: "policy default {\nrule none {\naction deny\n}\n}"})
	for _, body := range []string{"Content-Length: 5", "Transfer-Encoding: chunked"} {
		answer := sendInPieces(t, d.Addr, 0, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\nPOST / HTTP/1.1\r\nHost: a.test\r\n"+body+"\r\n\r\n")
		if strings.Count(answer, "HTTP/1.1 403") != 2 || strings.Count(answer, "Connection: close") != 1 {
			t.Errorf("%s: %q", body, answer)
		}
	}
}

func TestNginxServesTheSiteWhileCcguardIsDownOrHung(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.NginxServe, testbed.DoorOptions{Rules: "policy default {\nrule none {\naction deny\n}\n}"})
	refuses := func() bool { return d.Do(testbed.Request{}).Status == http.StatusForbidden }
	serves := func(when string) {
		if got := d.Do(testbed.Request{Method: "POST", Body: "a form"}); got.Status != http.StatusOK || got.Body != testbed.OriginPage {
			t.Errorf("%s: %+v", when, got)
		}
	}
	testbed.Eventually(t, "a refusal", refuses)
	d.Guard.Kill()
	serves("killed")
	d.Restart()
	testbed.Eventually(t, "a refusal after a restart", refuses)
	d.Guard.Signal(syscall.SIGSTOP)
	testbed.Eventually(t, "ccguard to hang", func() bool { return d.Do(testbed.Request{}).Status == http.StatusOK })
	serves("hung")
	d.Guard.Signal(syscall.SIGCONT)
	testbed.Eventually(t, "a refusal after a hang", refuses)
	if err := d.Guard.Stop(); err != nil {
		t.Error(err)
	}
	serves("stopped")
}

func TestNginxAndCaddysListenerOnUnixSockets(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "ccguard") // a test's own folder may be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	guard, addr, origin := "unix/"+dir+"/auth.sock", testbed.FreeAddr(t), testbed.StartOrigin(t, nil)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\nforward_auth " + guard + "\npolicy default {\nrule misses {\nsliding_log 1/1h\ncount_status 404\n}\n}\n}",
	})
	testbed.StartNginx(t, testbed.NginxOptions{
		Guard: guard, Listens: []string{addr},
		HTTP: fmt.Sprintf("server { listen %s; include ccguard/server.conf; location / { proxy_pass http://%s; } }", addr, origin.Addr),
	})
	client := testbed.NewClient()
	defer client.Close()
	for _, peer := range []string{"127.0.0.2", "127.0.0.3"} {
		testbed.Eventually(t, "a miss to count", func() bool {
			got, err := client.Do(addr, testbed.Request{Peer: peer, Header: http.Header{testbed.StatusHeader: {"404"}}})
			return err == nil && got.Status == http.StatusTooManyRequests
		})
		caddy.Restart() // which leaves both files behind
	}
}
