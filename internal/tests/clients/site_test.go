package clients

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // The flaw that it warns of was fixed in Go 1.6.3.
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/webdav"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Every request waits for one of the origin's workers, and takes it for its cost.
const (
	workers               = 4
	usualCost, searchCost = 5 * time.Millisecond, 200 * time.Millisecond

	password  = "right-password"
	wheelName = "sample-1.0-py3-none-any.whl"
)

var (
	download  = strings.Repeat("0123456789abcdef", 1<<16)
	published = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
)

func newSite(t *testing.T) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/git/", behindPassword(gitServer(t)))
	mux.Handle("/dav/", behindPassword(davServer()))
	mux.Handle("/v2/", behindPassword(newRegistry()))
	mux.Handle("/socket", websocket.Handler(func(c *websocket.Conn) { _, _ = io.Copy(c, c) }))
	calls := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(calls, health.NewServer())
	mux.Handle("/grpc.health.v1.Health/", calls)
	addApp(mux)
	for path, text := range map[string]string{
		"/search": "found", "/healthz": "ok", "/robots.txt": "User-agent: *", "/.well-known/acme-challenge/": "proof",
		"/feed.xml": "<feed/>", "/files/big.iso": download,
		"/simple/sample/": `<!doctype html><a href="/files/` + wheelName + `">sample</a>`, "/files/" + wheelName: wheel(t),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, path, published, strings.NewReader(text))
		})
	}

	busy := make(chan struct{}, workers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cost := usualCost
		if r.URL.Path == "/search" {
			cost = searchCost
		}
		busy <- struct{}{}
		time.Sleep(cost)
		<-busy
		mux.ServeHTTP(w, r)
	})
}

func behindPassword(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="site"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// davServer takes one request at a time. It would answer 423 to parallel uploads that each make their folder.
func davServer() http.Handler {
	var mu sync.Mutex
	dav := &webdav.Handler{Prefix: "/dav", FileSystem: webdav.NewMemFS(), LockSystem: webdav.NewMemLS()}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		dav.ServeHTTP(w, r)
	})
}

func gitServer(t *testing.T) http.Handler {
	root := t.TempDir()
	newProgram(t, "git").run(t, "init", "--bare", "--initial-branch=main", root+"/project.git")
	return &cgi.Handler{
		Path: testbed.Program(t, "git"), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=git"},
	}
}

// wheel returns the least Python package.
func wheel(t *testing.T) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, text := range map[string]string{"METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0", "WHEEL": "Wheel-Version: 1.0"} {
		file, err := archive.Create("sample-1.0.dist-info/" + name)
		must(t, err)
		_, err = fmt.Fprintln(file, text)
		must(t, err)
	}
	must(t, archive.Close())
	return packed.String()
}
