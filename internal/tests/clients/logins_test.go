package clients

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// consentAfter is how often a device is told to wait: over three minutes of asking, at the usual pace.
const consentAfter = 40

func loginSite() http.Handler {
	var polls atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/xmlrpc.php", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<methodResponse><params><param><value>7</value></param></params></methodResponse>")
	})
	mux.HandleFunc("/oauth/token", func(w http.ResponseWriter, _ *http.Request) {
		if polls.Add(1) <= consentAfter {
			http.Error(w, `{"error":"authorization_pending"}`, http.StatusBadRequest)
		}
	})
	mux.HandleFunc("/intranet", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.Header.Get("Authorization"))) })
	return mux
}

// publish is a script that takes a browser's name, as many do to get past firewalls.
const publish = `
import sys, xmlrpc.client
xmlrpc.client.Transport.user_agent = "Mozilla/5.0 (Windows NT 10.0; Win64; x64)"
blog = xmlrpc.client.ServerProxy(sys.argv[1])
print(sum(int(blog.wp.newPost(1, "editor", "password", {"post_title": str(n)})) for n in range(40)))
`

func TestClientsThatLookLikeGuessersAreServed(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			door := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: testbed.Example(t, "recommended.conf"), Origin: testbed.StartOrigin(t, loginSite()),
				CaddyGlobal: "servers {\nmax_header_size 64KiB\n}", // without which Caddy itself refuses the larger ticket
			})
			site := "http://" + relay(t, door.Addr, net.IPv4(127, 2, 0, 1))
			curl := newProgram(t, "curl")

			if got := newProgram(t, "python3").run(t, "-c", publish, site+"/xmlrpc.php"); got != "280" {
				t.Errorf("the script printed %q", got)
			}
			for _, size := range []int{20_000, 50_000} {
				ticket := "Negotiate " + strings.Repeat("YIIG", size/4)
				if got := curl.run(t, "--header", "Authorization: "+ticket, site+"/intranet"); got != fmt.Sprint(len(ticket)) {
					t.Errorf("a Kerberos ticket of %d bytes got %q", size, got)
				}
			}
			polls := fmt.Sprintf("%s/oauth/token?[0-%d]", site, consentAfter)
			got := curl.run(t, "--data", "grant_type=device_code", "--write-out", "%{http_code}", polls)
			if strings.Count(got, "authorization_pending") != consentAfter || !strings.HasSuffix(got, "200") {
				t.Errorf("a device that waits for consent got %q", got)
			}
		})
	}
}
