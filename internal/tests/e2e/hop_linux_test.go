package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func startHop(t *testing.T, origin *testbed.Origin, env ...string) (addr string, hop testbed.Hop) {
	addr = testbed.FreeAddr(t)
	return addr, testbed.StartHop(t, "", append([]string{"CCGUARD_LISTEN=" + addr, "CCGUARD_UPSTREAM=" + origin.Addr}, env...)...)
}

func hopRules(t *testing.T, text string) string {
	return "CCGUARD_RULES=" + testbed.WriteFile(t, filepath.Join(t.TempDir(), "my rules.conf"), text)
}

// hopSend starts a request, and returns its connection.
func hopSend(t *testing.T, addr, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprint(conn, text)
	return conn
}

// boundPorts returns the local addresses of a process's UDP sockets and TCP listeners, in hex.
func boundPorts(pid int) (bound []string) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for i, file := range files {
		files[i], _ = os.Readlink(file)
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		text, _ := os.ReadFile("/proc/net/" + table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); slices.Contains(files, "socket:["+f[9]+"]") && (f[3] == "0A" || table[0] == 'u') && !slices.Contains(bound, f[1]) {
				bound = append(bound, f[1])
			}
		}
	}
	return bound
}

func TestTheHopHasOnePortAndTheRecommendedRules(t *testing.T) {
	t.Parallel()
	addr, hop := startHop(t, testbed.StartOrigin(t, nil))
	if got := boundPorts(hop.PID()); len(got) != 1 || !strings.HasPrefix(got[0], "0100007F:") {
		t.Errorf("it has bound %q", got)
	}
	client := testbed.NewClient()
	defer client.Close()
	guess := testbed.Request{Method: "POST", Path: "/login", Client: "192.0.2.1", Header: http.Header{testbed.StatusHeader: {"401"}}}
	testbed.Eventually(t, "guessing to be limited", func() bool {
		r, _ := client.Do(addr, guess)
		return r.Status == http.StatusTooManyRequests
	})
	guess.Client = "192.0.2.2"
	guess.Header.Set("Cookie", strings.Repeat("c", 10_000))
	if r, err := client.Do(addr, guess); r.Status != http.StatusUnauthorized {
		t.Errorf("another client: status %d, %v", r.Status, err)
	}
}

func TestTheHopBelievesOnlyTrustedProxies(t *testing.T) {
	t.Parallel()
	addr, _ := startHop(t, startMirror(t, "origin"), "CCGUARD_TRUSTED_PROXIES=10.0.0.0/8 127.0.0.5",
		hopRules(t, "trusted_proxies 198.51.100.0/24\npolicy default {\ndeny 192.0.2.1\n}\n"))
	for _, c := range []struct{ peer, forwarded, want string }{
		{"127.0.0.5", "192.0.2.1, 198.51.100.7", "Forbidden"},
		{"127.0.0.5", "192.0.2.1\r\nX-Forwarded-For: 192.0.2.2", "\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\n"},
		{"127.0.0.1", "192.0.2.1", "\nX-Forwarded-For: 127.0.0.1\r\n"},
	} {
		if got := (probe{target: "/", peer: c.peer, lines: "X-Forwarded-For: " + c.forwarded + "\r\n"}).ask(t.Context(), addr); !strings.Contains(got.text, c.want) {
			t.Errorf("%+v: %v", c, got)
		}
	}
	if got := (probe{target: "//a%2F..|b"}).ask(t.Context(), addr); !strings.Contains(got.text, " //a%2F..%7Cb ") {
		t.Errorf("an escaped slash was lost: %v", got)
	}
}

func TestTheHopBelievesACDNsHeaderOnlyFromThatCDN(t *testing.T) {
	t.Parallel()
	addr, _ := startHop(t, startMirror(t, "origin"),
		hopRules(t, "trusted_proxies 198.51.100.0/24\nclient_ip_header CF-Connecting-IP\npolicy default {\ndeny 192.0.2.1\n}\n"))
	for _, lines := range []string{
		"X-Forwarded-For: 192.0.2.1\r\nCF-Connecting-IP: 192.0.2.2\r\n",
		"X-Forwarded-For: 198.51.100.7\r\nCF-Connecting-IP: 192.0.2.1\r\n",
	} {
		if got := (probe{target: "/", peer: "127.0.0.1", lines: lines}).ask(t.Context(), addr); !strings.Contains(got.text, "Forbidden") {
			t.Errorf("%q: %v", lines, got)
		}
	}
}

func TestTheHopStreamsBothWaysAndKeepsItsConnection(t *testing.T) {
	t.Parallel()
	var peers sync.Map
	addr, _ := startHop(t, testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Content-Length", "10")
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
			_ = control.Flush()
		}
	})))
	conn := hopSend(t, addr, "")
	in := bufio.NewReader(conn)
	const requests = 10
	for range requests {
		fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nping\n\r\n")
		r, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatal(err)
		}
		first := make([]byte, len("ping\n"))
		if _, err := io.ReadFull(r.Body, first); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, "5\r\npong\n\r\n0\r\n\r\n")
		if rest, err := io.ReadAll(r.Body); string(first)+string(rest) != "ping\npong\n" {
			t.Fatalf("%q, %q, %v", first, rest, err)
		}
		r.Body.Close()
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	if connections == requests {
		t.Error("each request took a new connection")
	}
}

func TestEveryResponseOfABurstCountsOverAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "ccguard") //nolint:usetesting // the path of a socket must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	const burst = 60
	origin, addr, socket := testbed.StartOrigin(t, nil), testbed.FreeAddr(t), dir+"/hop.sock"
	_, hop := startHop(t, origin, "CCGUARD_LISTEN=unix/"+socket+"|0660", hopRules(t, envoyPolicy("default", fmt.Sprintf("sliding_log %d/1h\ncount_status 404", burst))))
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o660 || boundPorts(hop.PID()) != nil {
		t.Errorf("the socket is %v (%v), and the ports %q", info, err, boundPorts(hop.PID()))
	}
	steps := testbed.Snippets(t, "nginx", "unix:"+socket, origin.Addr)
	testbed.StartNginx(t, fmt.Sprintf("%s server { listen %s; location / { %s %s } }", steps[0], addr, steps[1], steps[2]), addr)
	miss := probe{target: "/", lines: testbed.StatusHeader + ": 404\r\n"}
	var asking sync.WaitGroup
	for range burst {
		asking.Go(func() {
			if got := miss.ask(t.Context(), addr); got.status != http.StatusNotFound {
				t.Errorf("in the burst: %v", got)
			}
		})
	}
	asking.Wait()
	for peer, want := range map[string]int{strangerPeer: http.StatusTooManyRequests, staffPeer: http.StatusOK} {
		if got := (probe{target: "/", peer: peer}).ask(t.Context(), addr); got.status != want {
			t.Errorf("%s after the burst: %v", peer, got)
		}
	}
}

func TestAHangUpAtNginxEndsItsLease(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.NginxHop, testbed.DoorOptions{
		Rules: envoyPolicy("default", "concurrency 1"), Origin: startStreamingOrigin(t), Clock: testbed.NewClock(t), NginxServer: "proxy_buffering off;",
	})
	for _, path := range []string{"/stream", "/socket"} {
		stream := openStream(t, d, path)
		awaitVerdict(t, d, "reject")
		stream.Close()
		awaitVerdict(t, d, "allow") // the clock stands still, so no lease runs out
	}
}

func TestSlowUploadsThroughNginxAreNoAttack(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.NginxHop, testbed.DoorOptions{
		Rules: testbed.Example(t, "recommended.conf"), Origin: startMirror(t, "origin"), NginxServer: "proxy_request_buffering off;",
	})
	const pieces = 16
	var uploads []net.Conn
	for i := range 25 {
		uploads = append(uploads, hopSend(t, d.Addr, fmt.Sprintf("POST / HTTP/1.1\r\nHost: a.test\r\nX-Forwarded-For: 192.0.2.%d\r\nContent-Length: %d\r\n\r\n", i, pieces)))
	}
	for i := range pieces {
		time.Sleep(250 * time.Millisecond)
		for _, conn := range uploads {
			fmt.Fprint(conn, "x")
		}
		if got := d.Do(testbed.Request{Client: fmt.Sprint("198.51.100.", i)}); got.Status != http.StatusOK {
			t.Fatalf("a newcomer: %+v", got)
		}
	}
	for _, conn := range uploads {
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 200 ") {
			t.Errorf("an upload: %q, %v", line, err)
		}
	}
	if status := d.Ask(testbed.Request{Path: "/metrics"}).Body; !strings.Contains(status, `ccguard_under_attack{policy="default"} 0`) {
		t.Error("the policy is in the attack state")
	}
}

// The hop closes a connection whose body it has not read, which nginx could take for a failure.
func TestARefusedUploadDoesNotGoAroundTheHop(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.NginxHop, testbed.DoorOptions{Rules: envoyPolicy("default", "action deny")})
	body := strings.Repeat("x", 8<<20)
	for _, method := range []string{"GET", "PUT", "POST"} {
		for range 5 {
			if got := d.Do(testbed.Request{Method: method, Body: body}); got.Status != http.StatusForbidden {
				t.Fatalf("%s: status %d", method, got.Status)
			}
		}
	}
}

// Nginx Proxy Manager is nginx with a proxy_pass of variables, and `satisfy any` for its access lists.
func TestTheHopsCommandForNginxProxyManager(t *testing.T) {
	t.Parallel()
	origin, hop, addr := startMirror(t, "origin"), testbed.FreeAddr(t), testbed.FreeAddr(t)
	command := strings.NewReplacer(":8081", hop, "app:8080", origin.Addr, "172.16.0.0/12", "127.0.0.1/32").Replace(testbed.Snippets(t, "Nginx Proxy Manager", "", "")[0])
	variables, _, _ := strings.Cut(command, " caddy run")
	testbed.StartHop(t, "", append(strings.Fields(variables), hopRules(t, accessRules))...)
	testbed.StartNginx(t, fmt.Sprintf(`server { listen %s; set $server %s; location / {
		satisfy any; allow %s; allow %s; deny all; auth_basic staff; auth_basic_user_file /dev/null;
		proxy_set_header Host $host; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		proxy_pass http://$server$request_uri;
	} }`, addr, hop, staffPeer, deniedPeer), addr)
	for peer, want := range map[string]int{staffPeer: http.StatusOK, strangerPeer: http.StatusUnauthorized, deniedPeer: http.StatusForbidden} {
		if got := (probe{target: "/", peer: peer, lines: forgery}).ask(t.Context(), addr); got.status != want {
			t.Errorf("%s: %v", peer, got)
		}
	}
}
