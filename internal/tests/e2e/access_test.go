package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Clients connect from these addresses. Every site lists the first, and ccguard denies the last.
const staffPeer, strangerPeer, deniedPeer = "127.0.0.2", "127.0.0.3", "127.0.0.4"

const accessRules = "policy default {\nprotect\ndeny " + deniedPeer + "\n}\n"

const (
	password = "Authorization: Basic YW5uOnNlY3JldA==\r\n"
	forgery  = "X-Forwarded-For: " + staffPeer + "\r\nX-Real-Ip: " + staffPeer + "\r\nX-Envoy-Auth-Failure-Mode-Allowed: true\r\n"
)

// accessProbes go to every site. A site that has no rule for one passes it on.
var accessProbes = []probe{
	{target: "/"},
	{target: "/?a=%zz&b=|;c", lines: "Via: 1.1 cdn\r\nAccept-Encoding: br\r\nCookie: a=1\r\nX-Forwarded-Proto: https\r\n"},
	{target: "/form", body: strings.Repeat("form", 50_000)},
	{target: "/untyped"},
	{target: "/moved"},
	{target: "/", lines: "Connection: X-Real-Ip, X-Forwarded-For\r\n"},
	{target: "/", lines: forgery},

	{target: "/pkg/a%2Fb"}, {target: "/pub/..%2Fadmin"}, {target: "/pub/..%2Fadmin/|{é}"}, {target: "/a%5Cb"}, {target: "//a/./b"}, {target: "/%61?"},

	{target: "/admin"},
	{target: "/admin", lines: forgery},
	{target: "/admin", peer: staffPeer},
	{target: "/private/"},
	{target: "/private/", lines: forgery},
	{target: "/private/", lines: password},
	{target: "/private/", peer: staffPeer},
	{target: "/members/"},
	{target: "/members/", lines: "Cookie: session=ann\r\n"},
	{target: "/internal/file"},
	{target: "/accelerated"},
	{target: "/gone"},
	{target: "/old/page?x=1"},
	{target: "/other/page"},
}

// accessBed is what a site is made of.
type accessBed struct {
	t                         *testing.T
	addr, origin, other, next string // next is ccguard, or "" for the site as it was
}

// steps returns the manual's code for a proxy.
func (b accessBed) steps(heading string) []string {
	return testbed.Snippets(b.t, heading, b.next, b.origin)
}

// fill puts addresses and other values into a config.
func (b accessBed) fill(config string, pairs ...string) string {
	return strings.NewReplacer(append(pairs, "ADDR", b.addr, "ORIGIN", b.origin, "OTHER", b.other, "STAFF", staffPeer)...).Replace(config)
}

func (b accessBed) file(name, text string) string {
	return testbed.WriteFile(b.t, filepath.Join(b.t.TempDir(), name), text)
}

// accessSite is a site with awkward rules, behind one proxy.
type accessSite struct {
	program string
	start   func(accessBed) *testbed.Process
	// want has some answers to a stranger, which show that the rules are in force.
	want map[string]int
	// failsFrozen says which requests the proxy cannot send around a frozen ccguard.
	failsFrozen func(probe) bool
	// polls means that it learns of ccguard's state from health checks.
	polls bool
}

func TestAddingCcguardChangesNoAnswer(t *testing.T) {
	t.Parallel()
	for name, site := range accessSites {
		if site.program == "traefik" && !testbed.HasProgram(t, "traefik") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := accessBed{t: t, addr: testbed.FreeAddr(t), origin: startMirror(t, "origin").Addr, other: startMirror(t, "other").Addr}
			if name == "PHP-FPM" {
				b.origin = testbed.FreeAddr(t) // nginx listens there itself
			}
			proxy := site.start(b)
			before := b.askAll()
			for target, want := range site.want {
				if got := (probe{target: target}).ask(t.Context(), b.addr); got.status != want {
					t.Fatalf("without ccguard, %s: %v, want %d", target, got, want)
				}
			}
			if err := proxy.Stop(); err != nil {
				t.Log(err) // some end by the signal
			}

			b.next = testbed.FreeAddr(t)
			guard := b.startGuard(site.program)
			site.start(b)
			compare := func(state string, mayFail func(probe) bool) {
				for i, got := range b.askAll() {
					if p := accessProbes[i]; got != before[i] && (got.status < 500 || mayFail == nil || !mayFail(p)) {
						t.Errorf("%s, %.200v:\n%v\nbut without ccguard:\n%v", state, p, got, before[i])
					}
				}
			}
			awaitStatus := func(status int) {
				testbed.Eventually(t, fmt.Sprint("the denied client to get ", status), func() bool {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					defer cancel()
					return probe{target: "/", peer: deniedPeer, lines: forgery}.ask(ctx, b.addr).status == status
				})
			}

			awaitStatus(http.StatusForbidden)
			compare("with ccguard", nil)

			if guard.Signal(syscall.SIGSTOP); site.polls {
				awaitStatus(http.StatusOK)
			}
			compare("frozen", site.failsFrozen)
			guard.Signal(syscall.SIGCONT)
			awaitStatus(http.StatusForbidden)

			if guard.Kill(); site.program == "traefik" {
				awaitStatus(http.StatusOK)
			}
			compare("stopped", nil)
			guard.Restart()
			awaitStatus(http.StatusForbidden)
		})
	}
}

func (b accessBed) startGuard(proxy string) *testbed.Process {
	if proxy == "envoy" {
		return testbed.StartServe(b.t, b.file("ccguard.conf", "admin off\next_authz "+b.next+"\n"+accessRules), nil, b.next).Process
	}
	return testbed.StartHop(b.t, "", "CCGUARD_LISTEN="+b.next, "CCGUARD_UPSTREAM="+b.origin, "CCGUARD_RULES="+b.file("ccguard.conf", accessRules)).Process
}

// askAll asks all at once, since each may wait for a timeout.
func (b accessBed) askAll() []probeAnswer {
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	answers := make([]probeAnswer, len(accessProbes))
	var asking sync.WaitGroup
	for i, p := range accessProbes {
		asking.Go(func() { answers[i] = p.ask(ctx, b.addr) })
	}
	asking.Wait()
	for i, a := range answers {
		if a.status == 0 {
			b.t.Errorf("%.200v: %s", accessProbes[i], cmp.Or(a.text, "no answer"))
		}
	}
	return answers
}
