package e2e

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

// askingDoors has Traefik with forwardAuth, if that is installed.
func askingDoors(t *testing.T) []testbed.Kind {
	if testbed.HasProgram(t, "traefik") {
		return []testbed.Kind{testbed.TraefikServe}
	}
	return nil
}

const trueRequestOnly = `policy default {
	rule true_request {
		match {
			client_ip 127.0.0.2 192.0.2.1
			method POST
			host site.test
			path /login
		}
		action deny
	}
}
policy api {
	rule closed {
		action deny
	}
}
`

func TestAVisitorCannotForgeWhatAProxyTellsOfItsRequest(t *testing.T) {
	t.Parallel()
	forged := http.Header{
		"X-Forwarded-Method": {"GET"}, "X-Forwarded-Host": {"other.test"}, "X-Forwarded-Uri": {"/", "/x"}, "X_forwarded_uri": {"/"},
		"X-Forwarded-For": {"198.51.100.1", "198.51.100.2"}, "X-Real-Ip": {"198.51.100.3"},
		"Connection": {"X-Forwarded-Uri, X-Forwarded-Method"},
	}
	for _, kind := range askingDoors(t) {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: trueRequestOnly, Patient: true})
			for name, c := range map[string]struct {
				testbed.Request
				rule string
			}{
				"directly":                {testbed.Request{Peer: "127.0.0.2", Path: "/login"}, "true_request"},
				"through a trusted proxy": {testbed.Request{Client: "198.51.100.1, 192.0.2.1", Path: "/login?policy=api"}, "true_request"},
				"to another policy":       {testbed.Request{Path: "/api/default?policy=default"}, "closed"},
				"as somebody else":        {testbed.Request{Peer: "127.0.0.3", Client: "192.0.2.1", Path: "/login"}, ""},
			} {
				c.Method, c.Host, c.Header = "POST", "site.test:8080", forged
				if got := d.Do(c.Request); got.Rule != c.rule || (got.Status == http.StatusOK) != (c.rule == "") {
					t.Errorf("%s: %+v, want the rule %q", name, got, c.rule)
				}
			}

			conn, err := net.Dial("tcp", d.Addr)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			fmt.Fprint(conn, "POST http://site.test/login HTTP/1.1\r\nHost: other.test\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 0\r\n\r\n")
			var version, status string
			if _, err := fmt.Fscan(conn, &version, &status); status != "403" {
				t.Errorf("with a Host that is not the target's: %s, %v", status, err)
			}
		})
	}
}

func TestBehindTraefikWhatNeedsResponsesHoldsNobodyAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, kind := range askingDoors(t) {
		origin := startStallingOrigin(t)
		rules := "policy default {\nprotect {\nmax_concurrency 1\n}\nrule closed {\nmatch {\npath /closed\n}\naction deny\n}\n}"
		d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Origin: origin.Origin, Unreported: true})
		for range 3 {
			begin(t, d, "GET /stall\r\n\r\n")
			<-origin.arrived
		}
		d.Guard.WaitLog(`"policy":"default","rule":"protect"`)
		const warning = "guard nothing behind it: protect."
		if status := wiringStatus(t, d); !strings.Contains(status, warning) {
			t.Errorf("status says:\n%s", status)
		}
		b := browser.Open(t)
		b.Go("http://" + d.Admin)
		b.Sees("#warning", warning)

		refusal := d.Do(testbed.Request{Path: "/closed", Header: http.Header{"Content-Type": {"application/grpc"}}})
		if refusal.Status != http.StatusForbidden || strings.Contains(fmt.Sprint(refusal.Header), "closed") || origin.Hits() != 3 {
			t.Errorf("a gRPC call must be refused, without the rule's name: %+v", refusal)
		}
	}
}

// withdrawnInclude has the lines of the include that decide what nginx makes of an answer.
const withdrawnInclude = `server {
	listen %s;
	auth_request /.ccguard;
	location = /.ccguard {
		internal;
		proxy_pass http://%s/nginx/check/;
		proxy_intercept_errors off;
		error_page 502 504 = @ccguard_down;
	}
	location @ccguard_down { return 204; }
	location / { empty_gif; }
}`

func TestTheWithdrawnNginxIncludeServesItsSiteAndIsToldOfOnce(t *testing.T) {
	t.Parallel()
	site, guard := testbed.FreeAddr(t), testbed.FreeAddr(t)
	rules := fmt.Sprintf("forward_auth %s\next_authz %s\nadmin off\npolicy default {\nrule none {\naction deny\n}\n}\n", guard, testbed.FreeAddr(t))
	serve := testbed.StartServe(t, testbed.WriteFile(t, filepath.Join(t.TempDir(), "ccguard.conf"), rules), nil, guard)
	testbed.StartNginx(t, fmt.Sprintf(withdrawnInclude, site, guard), site)
	client := testbed.NewClient()
	defer client.Close()
	for addr, want := range map[string]int{site: http.StatusOK, guard: http.StatusBadGateway} {
		if got, err := client.Do(addr, testbed.Request{Path: "/nginx/refusal/"}); got.Status != want {
			t.Errorf("status %d, %v; want %d", got.Status, err, want)
		}
	}
	if err := serve.Stop(); err != nil || strings.Count(serve.Log(), "hop.Caddyfile") != 1 {
		t.Errorf("%v, and the log:\n%s", err, serve.Log())
	}
}
