package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ccguard/ccguard/core/rules"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const visitorRules = `policy default {
	cors http://app.localhost:ORIGIN
	quota_headers legacy
	challenge {
		difficulty 10
		domain shop.test
	}
	deny 198.51.100.0/24
	rule gate {
		match {
			path /gate*
		}
		action challenge
	}
	rule once {
		match {
			path /once* /grpc.*
		}
		key host header:X-Api-Key
		sliding_log 1/10m
	}
	rule brief {
		match {
			path /brief
		}
		key host
		sliding_log 1/4s
	}
	rule quota {
		match {
			path /quota
		}
		key host
		sliding_log 50/10m
	}
}`

// visitorHeaders would spoil a refusal. It is deferred, since it deletes a header.
const visitorHeaders = `header /*/cached {
	-Server
	Cache-Control public
	Content-Security-Policy "default-src 'none'"
	X-Frame-Options DENY
}
ccguard default`

// visitorSite is an origin that remembers what reaches it, behind one door.
type visitorSite struct {
	door, port, originPort string

	mu       sync.Mutex
	arrivals []arrival
}

type arrival struct {
	*http.Request
	// form is the fields, and the sizes of the files.
	form string
}

func (s *visitorSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseMultipartForm(64 << 20) // which reads any other form too
	a := arrival{r, r.PostForm.Encode()}
	if _, file, err := r.FormFile("file"); err == nil {
		a.form += fmt.Sprint(" ", file.Size)
	}
	s.mu.Lock()
	s.arrivals = append(s.arrivals, a)
	s.mu.Unlock()

	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Access-Control-Allow-Headers", "*")
	h.Set("Access-Control-Expose-Headers", "X-Own")
	h.Set("X-Own", "own")
	if left := r.URL.Query().Get("left"); left != "" {
		h.Set("X-RateLimit-Limit", "99")
		h.Set("X-RateLimit-Remaining", left)
	}
	if strings.HasSuffix(r.URL.Path, "/download") {
		h.Set("Content-Disposition", "attachment")
	}
	if r.URL.Path == "/start" {
		_, _ = io.WriteString(w, `<!doctype html><link rel="icon" href="data:,">Start`)
		return
	}
	_, _ = io.WriteString(w, testbed.OriginPage+`<div style="height:3000px"></div><p id="section" style="height:3000px">`)
}

func (s *visitorSite) url(host, path string) string { return "http://" + host + ":" + s.port + path }

// arrived returns the requests that have reached the origin for a host's path.
func (s *visitorSite) arrived(host, path string) []arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.arrivals), func(a arrival) bool { return a.Host != host+":"+s.port || a.URL.Path != path })
}

func (s *visitorSite) do(t *testing.T, r testbed.Request) testbed.Response {
	t.Helper()
	client := testbed.NewClient()
	defer client.Close()
	response, err := client.Do("127.0.0.1:"+s.port, r)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

const middlewareDoor = "middleware"

func startVisitorSite(t *testing.T, door string, editEnvoy func(string) string) *visitorSite {
	s := &visitorSite{door: door}
	origin := testbed.StartOrigin(t, s)
	_, s.originPort, _ = net.SplitHostPort(origin.Addr)
	text := strings.Replace(visitorRules, "ORIGIN", s.originPort, 1)
	if door != middlewareDoor {
		d := testbed.StartDoor(t, testbed.Kind(door), testbed.DoorOptions{Rules: text, Origin: origin, Site: visitorHeaders, EditEnvoy: editEnvoy})
		_, s.port, _ = net.SplitHostPort(d.Addr)
		return s
	}
	dir := t.TempDir()
	file, err := rules.Open(testbed.WriteFile(t, filepath.Join(dir, "ccguard.conf"), "trusted_proxies 127.0.0.1\nstate_dir state\n"+text), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close(context.Background()) })
	guard, err := file.Guard("default")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(guard.Middleware(s))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	_, s.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return s
}
