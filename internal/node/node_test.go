package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/extauthz"
	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// host drives a node as Caddy and `ccguard serve` do.
type host struct {
	*Node
	t       *testing.T
	logs    *observer.ObservedLogs
	current *Revision
}

func newHost(t *testing.T, o Options) *host {
	sink, logs := observer.New(zap.InfoLevel)
	o.Logger = zap.New(sink)
	o.Servers = map[Role]NewServer{ExtAuthz: func(g *core.Guard, log *zap.Logger) Server { return extauthz.NewServer(g, log, nil) }}
	if o.DefaultStateDir == "" {
		o.DefaultStateDir = t.TempDir()
	}
	h := &host{Node: New(o), t: t, logs: logs}
	t.Cleanup(h.close)
	return h
}

func (h *host) close() { h.Close(context.Background()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rules returns a rule file with the given global lines, that admits limit requests an hour.
func rules(limit int, globals ...string) string {
	return fmt.Sprintf("%s\npolicy default {\nrule r {\nsliding_log %d/1h\n}\n}\n", strings.Join(globals, "\n"), limit)
}

func (h *host) stage(text string) (*Revision, error) {
	h.t.Helper()
	cfg, err := rulefile.Parse("rules.conf", []byte(text))
	must(h.t, err)
	return h.Stage(cfg)
}

// begin is the first half of a reload.
func (h *host) begin(text string) *Revision {
	h.t.Helper()
	r, err := h.stage(text)
	must(h.t, err)
	must(h.t, r.Start())
	return r
}

func (h *host) load(text string) {
	h.t.Helper()
	next := h.begin(text)
	if h.current != nil {
		h.current.Release()
	}
	h.current = next
}

func (h *host) decide(client netip.Addr) engine.Verdict {
	var d engine.Decision
	h.engine.Current().Default().Decide(&request.Request{Peer: client, Method: "GET", Target: "/"}, &d)
	return d.Verdict
}

func (h *host) awaitLog(message string) {
	h.t.Helper()
	testbed.Eventually(h.t, message, func() bool { return h.logs.FilterMessage(message).Len() > 0 })
}

// honours reports whether h accepts a pass that signer issued.
func (h *host) honours(signer *challenge.Signer) bool {
	r := request.Request{Host: "example.com"}
	cookie, err := challenge.Solve(signer.AppendPage(nil, &r, time.Now(), 1, time.Hour))
	must(h.t, err)
	r = request.Request{Host: "example.com", Headers: http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}}}
	_, ok := h.engine.Signer().Pass(&r, time.Now(), 1)
	return ok
}

// envoy is a caller of the ext_authz listener.
type envoy struct{ *grpc.ClientConn }

func dial(t *testing.T, target string, settings *tls.Config) envoy {
	transport := insecure.NewCredentials()
	if settings != nil {
		transport = credentials.NewTLS(settings)
	}
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return envoy{conn}
}

func (e envoy) check() (admitted bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	reply, err := authv3.NewAuthorizationClient(e).Check(ctx, &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source: &authv3.AttributeContext_Peer{Address: &corev3.Address{Address: &corev3.Address_SocketAddress{
			SocketAddress: &corev3.SocketAddress{Address: "192.0.2.1"},
		}}},
		Request: &authv3.AttributeContext_Request{Http: &authv3.AttributeContext_HttpRequest{Method: "GET", Path: "/"}},
	}})
	return err == nil && reply.GetStatus().GetCode() == 0, err
}

func (e envoy) expect(t *testing.T, want ...bool) {
	t.Helper()
	for i, admitted := range want {
		if got, err := e.check(); err != nil || got != admitted {
			t.Fatalf("call %d: admitted %v, want %v (%v)", i+1, got, admitted, err)
		}
	}
}

// adminStatus returns 0 if nothing listens.
func adminStatus(address, token string) int {
	client := testbed.NewClient()
	defer client.Close()
	resp, _ := client.Do(address, testbed.Request{Path: "/ccguard/status", Header: http.Header{"Authorization": {"Bearer " + token}}})
	return resp.Status
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestStagingHasNoSideEffects(t *testing.T) {
	h, address, dir := newHost(t, Options{}), testbed.FreeAddr(t), filepath.Join(t.TempDir(), "state")
	before := goleak.IgnoreCurrent()
	r, err := h.stage(rules(1, "admin "+address, "state_dir "+dir))
	must(t, err)
	goleak.VerifyNone(t, before)
	r.Release()
	r.Release()
	if adminStatus(address, "") != 0 || exists(dir) || h.engine.Current() != nil || h.logs.Len() > 0 {
		t.Errorf("staging left a trace; log: %v", h.logs.All())
	}
}

func TestStageNamesWhatIsWrong(t *testing.T) {
	cert := newIdentity(t)
	for line, want := range map[string]string{
		"secret {env.CCGUARD_UNSET}":                                     "CCGUARD_UNSET",
		"admin 127.0.0.1:1 {\ntoken {env.CCGUARD_UNSET}\n}":              "rules.conf:1: admin: token",
		"ext_authz 127.0.0.1:1 {\ntls missing.pem missing.key\n}":        "rules.conf:1: ext_authz: certificate",
		cert.line("127.0.0.1:1", cert.keyFile):                           "holds no PEM certificate",
		"ext_authz 127.0.0.1:1\nredis ftp://user:hunter2@127.0.0.1:6379": "rules.conf:2",
	} {
		_, err := newHost(t, Options{}).stage(rules(1, line))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestReloadsDropNoCallAndMintNoQuota(t *testing.T) {
	h, address := newHost(t, Options{}), testbed.FreeAddr(t)
	h.load(rules(20, "ext_authz "+address))
	caller, admitted, done := dial(t, address, nil), 0, make(chan error)
	go func() {
		for range 200 {
			ok, err := caller.check()
			if err != nil {
				done <- err
				return
			}
			if ok {
				admitted++
			}
		}
		close(done)
	}()
	for {
		select {
		case err := <-done:
			must(t, err)
			if listens := h.logs.FilterMessage("listening").Len(); admitted != 20 || listens != 1 {
				t.Errorf("admitted %d, and listened %d times", admitted, listens)
			}
			return
		default:
			h.load(rules(20, "ext_authz "+address))
		}
	}
}

func TestReloadThatFailsAfterStartChangesNothing(t *testing.T) {
	h := newHost(t, Options{})
	authz, admin, moved, dir := testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t), filepath.Join(t.TempDir(), "other")
	h.load(rules(2, "ext_authz "+authz, "admin "+admin+" {\ntoken old\n}"))
	caller, signer := dial(t, authz, nil), h.engine.Signer()
	caller.expect(t, true)

	failed := h.begin(rules(99, "ext_authz "+moved, "admin "+admin+" {\ntoken new\n}", "state_dir "+dir, "secret another-secret-of-some-length",
		"redis redis://"+testbed.FreeAddr(t)))
	if got := adminStatus(admin, "new"); got != http.StatusOK {
		t.Errorf("the new token gets %d", got)
	}
	failed.Release()

	caller.expect(t, true, false)
	if old, other := adminStatus(admin, "old"), adminStatus(admin, "new"); old != http.StatusOK || other != http.StatusUnauthorized {
		t.Errorf("the old token gets %d and the new one %d", old, other)
	}
	if _, err := dial(t, moved, nil).check(); err == nil || exists(dir) || !h.honours(signer) || h.cluster.Load() != nil {
		t.Error("the failed reload left a listener, a folder, its secret or a Redis client")
	}
}

func TestOldListenerKeepsItsTokenUntilItCloses(t *testing.T) {
	h, old, next := newHost(t, Options{}), testbed.FreeAddr(t), testbed.FreeAddr(t)
	h.load(rules(1, "admin "+old+" {\ntoken secret\n}"))
	h.begin(rules(1, "admin "+next))
	during := adminStatus(old, "")
	h.current.Release()
	if after := adminStatus(old, "secret"); during != http.StatusUnauthorized || after != 0 || adminStatus(next, "") != http.StatusOK {
		t.Errorf("the old listener answered %d during the reload and %d after it", during, after)
	}
}

func TestStartIsAllOrNothing(t *testing.T) {
	taken, free := testbed.FreeAddr(t), testbed.FreeAddr(t)
	newHost(t, Options{}).load(rules(1, "admin "+taken))
	h := newHost(t, Options{})
	h.load(rules(1))
	r, err := h.stage(rules(9, "ext_authz "+free, "admin "+taken))
	must(t, err)
	if err := r.Start(); err == nil || !strings.Contains(err.Error(), "admin "+taken) {
		t.Fatalf("got %v", err)
	}
	if h.engine.Current() != h.current.generation {
		t.Error("the failed revision is in force")
	}
	r.Release()
	h.load(rules(1, "ext_authz "+free))
}

func TestNodeRestsWithoutALoadAndStartsAgain(t *testing.T) {
	h, address := newHost(t, Options{}), testbed.FreeAddr(t)
	before := goleak.IgnoreCurrent()
	for range 2 {
		r := h.begin(rules(1, "admin "+address, "ext_authz "+testbed.FreeAddr(t)))
		must(t, h.save())
		if got := adminStatus(address, ""); got != http.StatusOK {
			t.Fatalf("status %d", got)
		}
		r.Release()
		goleak.VerifyNone(t, before)
	}
}

func TestCloseAnswersHeldCalls(t *testing.T) {
	h, address := newHost(t, Options{}), testbed.FreeAddr(t)
	h.load("ext_authz " + address + "\npolicy default {\nrule r {\nleaky_bucket 1/50s {\nqueue 1m\n}\n}\n}")
	caller, answered := dial(t, address, nil), make(chan error)
	caller.expect(t, true)
	go func() {
		_, err := caller.check()
		answered <- err
	}()
	testbed.Eventually(t, "the call to be held", func() bool { return h.engine.Usage().Held == 1 })
	h.close()
	must(t, <-answered) // a call that Close had to cut off would be an error
}

func TestSecretIsGeneratedOnceUnlessConfigured(t *testing.T) {
	const configured = "a-configured-secret-of-some-length"
	dir := t.TempDir()
	first := newHost(t, Options{DefaultStateDir: dir})
	first.load(rules(1))
	generated := first.engine.Signer()
	first.load(rules(1, "secret "+configured))
	if first.honours(generated) || !first.honours(challenge.NewSigner([]byte(configured))) {
		t.Error("the configured secret is not the one in use")
	}
	first.close()
	file, err := os.ReadFile(filepath.Join(dir, "state.db"))
	must(t, err)
	if strings.Contains(string(file), configured) {
		t.Error("the configured secret was stored")
	}

	second, stranger := newHost(t, Options{DefaultStateDir: dir}), newHost(t, Options{})
	second.load(rules(1))
	stranger.load(rules(1))
	if !second.honours(generated) || stranger.honours(generated) {
		t.Error("passes must be valid after a restart, and nowhere else")
	}
}

func TestFleetSharesASecretAndKeepsItsConnection(t *testing.T) {
	line, dir := "redis "+testbed.StartRedis(t).URL(), t.TempDir()
	a, b := newHost(t, Options{}), newHost(t, Options{DefaultStateDir: dir})
	a.load(rules(1, line))
	testbed.Eventually(t, "Redis", func() bool { return a.health().Redis.Up })
	b.load(rules(1, line))
	testbed.Eventually(t, "one secret", func() bool { return b.honours(a.engine.Signer()) })

	connected := a.cluster.Load()
	a.load(rules(2, "# moved down a line", line))
	if a.cluster.Load() != connected {
		t.Error("a reload with the same redis line reconnected")
	}
	a.load(rules(2))
	if a.health().Redis != nil {
		t.Error("Redis is in use without its line")
	}

	b.close()
	alone := newHost(t, Options{DefaultStateDir: dir})
	alone.load(rules(1))
	if !alone.honours(a.engine.Signer()) {
		t.Error("the fleet's secret was not stored")
	}
}

func TestChangedListIsPickedUp(t *testing.T) {
	h, list := newHost(t, Options{}), testbed.WriteFile(t, filepath.Join(t.TempDir(), "deny.txt"), "198.51.100.1\n")
	h.load("policy default {\ndeny_file " + list + "\n}")
	testbed.WriteFile(t, list, "192.0.2.0/24\n")
	h.awaitLog("list reloaded")
	if got := h.decide(netip.MustParseAddr("192.0.2.1")); got != engine.Denied {
		t.Errorf("got %v", got)
	}
}
