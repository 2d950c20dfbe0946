package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// wrapped is a Caddy whose TLS site has the listener wrapper.
type wrapped struct {
	*testing.T
	caddy       *testbed.CaddyProcess
	addr, sites string
}

func (w wrapped) load(servers, global, policy string) error {
	return w.caddy.Reload(fmt.Sprintf("servers {\n%s\n}\nccguard {\n%s\npolicy default {\n%s\n}\n}", servers, global, policy), w.sites)
}

func (w wrapped) mustLoad(servers, global, policy string) {
	w.Helper()
	if err := w.load(servers, global, policy); err != nil {
		w.Fatal(err)
	}
}

// dial connects from a loopback address or, for any other, names it by the PROXY protocol.
func (w wrapped) dial(ctx context.Context, peer string) (net.Conn, error) {
	if strings.HasPrefix(peer, "127.") {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(peer)}}).DialContext(ctx, "tcp", w.addr)
	}
	conn, err := w.dial(ctx, "127.0.0.1")
	if err == nil {
		_, err = fmt.Fprintf(conn, "PROXY TCP4 %s 127.0.0.1 50000 443\r\n", peer)
	}
	return conn, err
}

// gives checks what each peer gets on a new connection: a status, or "closed" before the server's certificate.
func (w wrapped) gives(want string, peers ...string) {
	w.Helper()
	for _, peer := range peers {
		got, config := "closed", trustingTLS()
		config.VerifyConnection = func(tls.ConnectionState) error { got = "closed after TLS"; return nil }
		client := http.Client{Timeout: time.Minute, Transport: &http.Transport{
			TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return w.dial(ctx, peer) },
		}}
		if response, err := client.Get("https://" + w.addr); err == nil {
			got = fmt.Sprint(response.Proto, " ", response.StatusCode)
			_ = response.Body.Close()
		} else if ne, ok := err.(net.Error); ok && ne.Timeout() { //nolint:errorlint // the client's own error is one
			got = "no answer"
		}
		if strings.TrimPrefix(got, "HTTP/2.0 ") != want {
			w.Errorf("%s got %s, want %s", peer, got, want)
		}
	}
}

func (w wrapped) admin(method, path, body string) string {
	w.Helper()
	client := testbed.NewClient()
	defer client.Close()
	r, err := client.Do(w.caddy.Admin, testbed.Request{Method: method, Path: path, Body: body})
	if err != nil || r.Status != http.StatusOK {
		w.Fatalf("%s: %v %s", path, err, r.Body)
	}
	return r.Body
}

func TestTheListenerWrapperClosesConnectionsBeforeTLS(t *testing.T) {
	t.Parallel()
	w := wrapped{T: t, addr: testbed.FreeAddr(t), caddy: testbed.StartCaddy(t, testbed.CaddyOptions{})}
	w.sites = fmt.Sprintf("https://%s {\ntls %[2]s %[2]s\nccguard default\nrespond ok\n}", strings.TrimPrefix(w.addr, "127.0.0.1"), siteCertificate(t))
	const wrapper, lists = "listener_wrappers {\nccguard default\ntls\n}\n", "deny 127.0.1.0/24\nallow 127.0.1.2 127.0.2.2"

	w.mustLoad(wrapper+"trusted_proxies static 127.0.1.3 127.0.2.3", "trusted_proxies 127.0.1.4 127.0.2.4", lists)
	w.admin(http.MethodPost, "/ccguard/ban", `{"key":"127.0.2.0/24","duration":"1h"}`)
	w.gives("closed", "127.0.1.1", "127.0.1.9", "127.0.2.1")
	w.gives("200", "127.0.0.1", "127.0.1.2", "127.0.2.2")
	// The handler still judges a proxy's own requests.
	w.gives("403", "127.0.1.3", "127.0.1.4")
	w.gives("429", "127.0.2.3", "127.0.2.4")

	w.mustLoad(wrapper, "", lists+"\nshadow")
	w.gives("200", "127.0.1.1", "127.0.2.1")
	metrics := w.admin(http.MethodGet, "/metrics", "")
	for _, want := range []string{`verdict="denied"} 2`, `verdict="banned"} 1`} {
		if want = `ccguard_closed_connections_total{policy="default",` + want + "\n"; !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}

	w.mustLoad("listener_wrappers {\nccguard default\n}", "", "deny 127.0.3.1")
	for wrappers, want := range map[string]string{"ccguard defaul_t": `did you mean "default"`, "ccguard": "write `ccguard <policy>`"} {
		if err := w.load("listener_wrappers {\n"+wrappers+"\n}", "", ""); err == nil || !strings.Contains(strings.NewReplacer(`\"`, `"`, `\u003c`, "<", `\u003e`, ">").Replace(err.Error()), want) {
			t.Errorf("%s: got %v, want %s", wrappers, err, want)
		}
	}
	w.gives("closed", "127.0.3.1", "127.0.2.1")
	w.admin(http.MethodPost, "/ccguard/unban", `{"key":"127.0.2.0/24"}`)
	w.gives("200", "127.0.1.1", "127.0.2.1")

	// This rule shows that a fingerprint is found behind the PROXY protocol too: clients without one would count apart.
	const byJA4 = "\nrule library {\nkey ja4\nsliding_log 1/1h\n}"
	w.mustLoad("listener_wrappers {\nproxy_protocol {\nallow 127.0.0.1/32\ntimeout 1h\n}\nccguard default\ntls\n}", "", "deny 127.0.0.1 192.0.2.1"+byJA4)
	silent, err := w.dial(t.Context(), "127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	w.gives("closed", "192.0.2.1")
	w.gives("200", "192.0.2.2")
	w.gives("429", "192.0.2.3")
}
