package e2e

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A probe is a request that is sent byte for byte. It is a POST if it has a body.
type probe struct{ target, peer, lines, body string }

// probeAnswer has all of a response that does not change from one time to the next.
type probeAnswer struct {
	status int // 0 for none
	text   string
}

// passing are the headers that differ between two requests, or only describe a connection.
var passing = map[string]bool{"Date": true, "X-Request-Id": true, "X-Envoy-Upstream-Service-Time": true, "Connection": true, "Keep-Alive": true}

func (p probe) ask(ctx context.Context, addr string) probeAnswer {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(cmp.Or(p.peer, strangerPeer))}}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return probeAnswer{text: err.Error()}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	method := http.MethodGet
	if p.body != "" {
		method, p.lines = http.MethodPost, fmt.Sprintf("%sContent-Length: %d\r\n", p.lines, len(p.body))
	}
	go fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: example.com\r\n%s\r\n%s", method, p.target, p.lines, p.body)
	r, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return probeAnswer{text: err.Error()}
	}
	defer r.Body.Close()
	var text strings.Builder
	_ = r.Header.WriteSubset(&text, passing)
	if _, err := io.Copy(&text, r.Body); err != nil {
		return probeAnswer{text: err.Error()}
	}
	return probeAnswer{r.StatusCode, text.String()}
}

// startMirror starts an application that answers with all that it got.
func startMirror(t *testing.T, name string) *testbed.Origin {
	return testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Server", name)
		switch r.URL.Path {
		case "/session":
			if r.Header.Get("Cookie") != "session=ann" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			w.Header().Set("X-User", "ann")
			return
		case "/accelerated":
			w.Header().Set("X-Accel-Redirect", "/internal/file")
		case "/moved":
			w.Header().Set("Location", "http://"+r.Host+"/new")
			w.Header().Set("Via", "1.1 cache")
			w.WriteHeader(http.StatusFound)
		case "/untyped":
			w.Header()["Content-Type"] = nil
			fmt.Fprint(w, "<html>")
		}
		fmt.Fprintf(w, "%s got %s %s for %s, with %x\n", name, r.Method, r.RequestURI, r.Host, sha256.Sum256(body))
		_ = r.Header.WriteSubset(w, passing)
	}))
}
