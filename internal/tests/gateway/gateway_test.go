//go:build linux

package gateway

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var chosen = flag.Bool("gateway", false, "run these tests, whose programs `make test-gateway` provides")

func TestMain(m *testing.M) {
	if flag.Parse(); !*chosen {
		return
	}
	if err := Isolate(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

const rules = `
policy default {
	rule pages {
		match {
			path /limited
		}
		sliding_log 4/1h
	}
	rule parallel {
		match {
			path /parallel*
		}
		concurrency 2
	}
}
policy api {
	rule subject {
		key header:X-Jwt-Sub
		sliding_log 3/1h
	}
}
policy open {
	rule subject {
		key header:X-Jwt-Sub
		sliding_log 3/1h
	}
}
policy scripted {
	rule calls {
		sliding_log 3/1h
	}
}
policy private {
	rule failures {
		count_status 401
		sliding_log 2/1h
	}
}
policy small {
	protect {
		max_concurrency 1
		queue 1ms
	}
}`

const ownLogin = `apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: { name: login }
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: HTTPRoute, name: private }]
  extAuth: { http: { backendRefs: [%s] } }
`

const ownExtension = `apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata: { name: own }
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: HTTPRoute, name: scripted }]
  mergeType: StrategicMerge
  lua: [{ type: Inline, inline: "function envoy_on_response(r) r:headers():add('x-script', 'ran') end" }]
`

var (
	encode = base64.RawURLEncoding.EncodeToString
	key    = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

func token(subject string) string {
	text := encode([]byte(`{"alg":"EdDSA"}`)) + "." + encode([]byte(`{"iss":"https://login.example.com","aud":"api.example.com","sub":"`+subject+`"}`))
	return "Bearer " + text + "." + encode(ed25519.Sign(key, []byte(text)))
}

// A bed is a Gateway with three replicas, and the site behind it.
type bed struct {
	addr     string
	replicas []*testbed.Replica
	client   *testbed.Client
	// paused counts the responses that have begun, and wait for their client to leave.
	paused atomic.Int64
}

func (b *bed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, _ = io.WriteString(w, "ok"); strings.HasSuffix(r.URL.Path, "/pause") {
		_ = http.NewResponseController(w).Flush()
		b.paused.Add(1)
		<-r.Context().Done()
		b.paused.Add(-1)
	}
}

func startBed(t *testing.T, proxy string) *bed {
	b := &bed{client: testbed.NewClient()}
	t.Cleanup(b.client.Close)
	login := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/jwks.json" {
			fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, encode(key[ed25519.SeedSize:]))
		} else if r.Header.Get("Authorization") != "yes" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	b.replicas = testbed.StartReplicas(t, 3, "redis "+testbed.StartRedis(t).URL()+" {\nsync strict\ntimeout 1s\n}"+rules)
	b.addr = Start(t, b.replicas, proxy,
		Backend("origin", testbed.StartOrigin(t, b).Addr), Backend("login", login.Addr),
		Route("site", "origin", "/"), Route("api", "origin", "/api"), Route("open", "origin", "/open"),
		Route("private", "origin", "/private"), Route("scripted", "origin", "/scripted"), Route("small", "origin", "/one"),
		fmt.Sprintf(ownLogin, Ref("login")), ownExtension,
		strings.Replace(Snippet(t, "claimToHeaders"), "https://login.example.com/jwks.json", "http://"+login.Addr+"/jwks.json", 1))
	testbed.Eventually(t, "the routes", func() bool { return b.status(t, testbed.Request{}) == http.StatusOK })
	return b
}

func (b *bed) status(t *testing.T, r testbed.Request) int {
	t.Helper()
	response, err := b.client.Do(b.addr, r)
	if err != nil {
		t.Fatal(err)
	}
	return response.Status
}

func (b *bed) expect(t *testing.T, r testbed.Request, want ...int) {
	t.Helper()
	var got []int
	for range want {
		got = append(got, b.status(t, r))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%+v got %v, want %v", r, got, want)
	}
}

// pause keeps trying to have a response of the path in flight n times over, and returns when the origin has want of them.
func (b *bed) pause(t *testing.T, path string, n, want int) (hangUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				_, _ = b.client.DoContext(ctx, b.addr, testbed.Request{Path: path + "/pause"})
			}
		})
	}
	testbed.Eventually(t, "the responses to begin", func() bool { return b.paused.Load() == int64(want) })
	return func() {
		cancel()
		clients.Wait()
		testbed.Eventually(t, "the responses to end", func() bool { return b.paused.Load() == 0 })
	}
}

func bearing(path, authorization string) testbed.Request {
	return testbed.Request{Path: path, Header: http.Header{"Authorization": {authorization}, "X-Jwt-Sub": {"bob"}}}
}

func (b *bed) expectLimitsBySubject(t *testing.T) {
	b.expect(t, bearing("/api", token("ann")), 200, 200, 200, 429)
	b.expect(t, bearing("/api", "Bearer forged"), 401)
	claimed := bearing("/open", "")
	b.expect(t, claimed, 200, 200, 200)
	claimed.Header.Set("X-Jwt-Sub", "another")
	b.expect(t, claimed, 429)
	// Every request so far has claimed to be his.
	b.expect(t, bearing("/api", token("bob")), 200, 200, 200, 429)
}

func TestTheManualsPolicy(t *testing.T) {
	b := startBed(t, PlainProxy)
	t.Run("a rule counts over all replicas, by the client's address", func(t *testing.T) {
		b.expect(t, testbed.Request{Path: "/limited", Peer: "127.0.0.2"}, 200, 200, 200, 200, 429)
		b.expect(t, testbed.Request{Path: "/limited", Peer: "127.0.0.2", Client: "192.0.2.1"}, 429)
		b.expect(t, testbed.Request{Path: "/limited", Peer: "127.0.0.3"}, 200)
	})
	t.Run("concurrency counts a response until it ends", func(t *testing.T) {
		b.expect(t, testbed.Request{Path: "/parallel"}, slices.Repeat([]int{200}, 8)...)
		hangUp := b.pause(t, "/parallel", 2, 2)
		b.expect(t, testbed.Request{Path: "/parallel"}, 429, 429, 429)
		hangUp()
		testbed.Eventually(t, "the leases to end", func() bool { return b.status(t, testbed.Request{Path: "/parallel"}) == http.StatusOK })
	})
	t.Run("protect counts a response until it ends", func(t *testing.T) {
		defer b.pause(t, "/one", 3, 3)() // one for each replica
		b.expect(t, testbed.Request{Path: "/one"}, 429, 429, 429)
		b.expect(t, testbed.Request{}, 200, 200, 200)
	})
	t.Run("JWT subjects", b.expectLimitsBySubject)
	t.Run("a route's own login", func(t *testing.T) {
		b.expect(t, bearing("/private", "no"), 401, 401, 401)
		b.expect(t, bearing("/private", "yes"), 200)
	})
	t.Run("a route's own extension policy", func(t *testing.T) {
		b.expect(t, testbed.Request{Path: "/scripted", Peer: "127.0.0.4"}, 200, 200, 200, 429)
	})
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		t.Run("ccguard is "+signal.String(), func(t *testing.T) {
			for _, r := range b.replicas {
				r.Signal(signal)
			}
			b.expect(t, testbed.Request{Path: "/limited", Peer: "127.0.0.2"}, 200, 200, 200)
			b.expect(t, bearing("/private", "no"), 401)
			b.expect(t, bearing("/private", "yes"), 200)
			b.expect(t, bearing("/api", "Bearer forged"), 401)
		})
	}
}

func TestTheManualsFilterOrderGuardsALogin(t *testing.T) {
	b := startBed(t, Snippet(t, "filterOrder"))
	b.expect(t, bearing("/private", "yes"), 200, 200, 200)
	b.expect(t, bearing("/private", "no"), 401, 401)
	testbed.Eventually(t, "the failures to count", func() bool { return b.status(t, bearing("/private", "yes")) == http.StatusTooManyRequests })
	b.expectLimitsBySubject(t)
}
