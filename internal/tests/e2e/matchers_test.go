package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const matchersRules = `policy default {
	rule exact {
		match {
			header X-Tool scanner
		}
		action challenge
	}
	rule anchored {
		match {
			header_regexp Authorization ^Basic.[a-z]+$
		}
		action challenge
	}
	rule path {
		match {
			path /login
		}
		action challenge
	}
}`

func TestRepeatedHeadersAndOddTargetsEscapeNoRule(t *testing.T) {
	joined := func(config string) string {
		return strings.Replace(config, "encode_raw_headers: true", "encode_raw_headers: false", 1)
	}
	for name, door := range map[string]struct {
		kind testbed.Kind
		edit func(string) string
	}{"caddy": {testbed.Caddy, nil}, "envoy raw": {testbed.EnvoyServe, nil}, "envoy joined": {testbed.EnvoyServe, joined}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, door.kind, testbed.DoorOptions{Rules: matchersRules, EditEnvoy: door.edit})
			for _, c := range []struct {
				request testbed.Request
				rule    string
			}{
				{testbed.Request{Header: http.Header{"X-Tool": {"a", "scanner", "b"}}}, "exact"},
				{testbed.Request{Header: http.Header{"X-Tool": {"a", "scanners"}}}, ""},
				{testbed.Request{Header: http.Header{"Authorization": {"a", "Basic abc", "b"}}}, "anchored"},
				{testbed.Request{Header: http.Header{"Authorization": {"a", "Basic 123"}}}, ""},
				{testbed.Request{Path: "/x%2f..%2f%4cogin?%zz"}, "path"},
			} {
				if got := d.Do(c.request); got.Rule != c.rule || (got.Status == http.StatusOK) != (c.rule == "") {
					t.Errorf("%+v: %d by rule %q, want rule %q", c.request, got.Status, got.Rule, c.rule)
				}
			}
			// Either ccguard or the proxy may refuse these.
			for _, target := range []string{"http://example.com/login", "x:http://example.com/login", "/%zz/../login", "/\xff/../login"} {
				if status := matchersSendRaw(t, d.Addr, target); status != http.StatusTooManyRequests && status != http.StatusBadRequest {
					t.Errorf("%q got %d", target, status)
				}
			}
		})
	}
}

// matchersSendRaw sends a target that net/http's client would not.
func matchersSendRaw(t *testing.T, addr, target string) (status int) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: example.com\r\n\r\n", target)
	if _, err := fmt.Fscanf(conn, "HTTP/1.1 %d", &status); err != nil {
		t.Fatal(err)
	}
	return status
}
