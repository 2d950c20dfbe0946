package rules_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/core/rules"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

var client = netip.MustParseAddr("192.0.2.1") // which httptest's requests come from

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policy(name, rule string) string {
	return fmt.Sprintf("policy %s {\nrule r {\n%s\n}\n}\n", name, rule)
}

// site is an open rule file and the guard of its default policy.
type site struct {
	*rules.File
	t     *testing.T
	path  string
	guard *core.Guard
}

func open(t *testing.T, text string) *site {
	t.Helper()
	s := &site{t: t, path: filepath.Join(t.TempDir(), "rules.conf")}
	must(t, os.WriteFile(s.path, []byte(text), 0o600))
	var err error
	s.File, err = rules.Open(s.path, nil)
	must(t, err)
	t.Cleanup(func() { s.Close(context.Background()) })
	s.guard, err = s.Guard("")
	must(t, err)
	return s
}

func (s *site) reload(text string) error {
	must(s.t, os.WriteFile(s.path, []byte(text), 0o600))
	return s.Reload()
}

func admitted(g *core.Guard) (n int) {
	for range 20 {
		if g.DecideAddr(client).Allowed() {
			n++
		}
	}
	return n
}

func TestGuardsFollowReloadsAndAFailedOneChangesNothing(t *testing.T) {
	s := open(t, policy("default", "sliding_log 2/1h")+policy("api", "sliding_log 5/1h"))
	api, err := s.Guard("api")
	must(t, err)
	if a, b := admitted(s.guard), admitted(api); a != 2 || b != 5 {
		t.Errorf("admitted %d and %d, want 2 and 5", a, b)
	}
	for text, want := range map[string]string{
		policy("default", "sliding_log 9/1h"): `no policy "api", and the program uses it`,
		policy("default", "sliding_lag 9/1h"): "rules.conf:3",
	} {
		if err := s.reload(text); err == nil || !strings.Contains(err.Error(), want) || admitted(s.guard) != 0 {
			t.Errorf("got %v, want an error with %q and the old limit", err, want)
		}
	}
	must(t, s.reload(policy("default", "sliding_log 3/1h")+policy("api", "sliding_log 9/1h")))
	if a, b := admitted(s.guard), admitted(api); a != 1 || b != 4 {
		t.Errorf("admitted %d and %d more, want 1 and 4", a, b)
	}
	if _, err := s.Guard("typo"); err == nil {
		t.Error("an unknown policy has a guard")
	}
	if s.guard.Reload(core.Policy{}) == nil {
		t.Error("a file's policy was replaced from outside it")
	}
}

func TestABanIsSavedAndHoldsInItsOwnPolicy(t *testing.T) {
	text := "state_dir " + t.TempDir() + "\n" + policy("default", "sliding_log 9/1h") + policy("api", "sliding_log 9/1h")
	s := open(t, text)
	must(t, s.guard.Ban(netip.PrefixFrom(client, 24), time.Hour))
	s.Close(t.Context())
	if admitted(s.guard) != 20 {
		t.Error("a closed file still refuses requests")
	}

	s = open(t, text)
	api, err := s.Guard("api")
	must(t, err)
	if here, there := s.guard.DecideAddr(client).Verdict, api.DecideAddr(client).Verdict; here != core.Banned || there != core.Allow {
		t.Errorf("after a restart: %v in the policy, %v in another", here, there)
	}
}

func TestAListFileIsRereadWhenItChanges(t *testing.T) {
	list := filepath.Join(t.TempDir(), "deny.txt")
	must(t, os.WriteFile(list, []byte("203.0.113.1\n"), 0o600))
	s := open(t, "policy default {\ndeny_file "+list+"\n}\n")
	if admitted(s.guard) != 20 {
		t.Fatal("refused before it was listed")
	}
	must(t, os.WriteFile(list, []byte("192.0.2.0/24\n"), 0o600))
	testbed.Eventually(t, "the new list", func() bool { return s.guard.DecideAddr(client).Verdict == core.Denied })
}

func TestAnExtAuthzLineAnswersEnvoyFromTheSameCounts(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	s := open(t, "ext_authz unix/"+socket+"\n"+policy("default", "key global\nsliding_log 1/1h"))
	s.guard.Decide(httptest.NewRequest(http.MethodGet, "/", nil))
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	answer, err := authv3.NewAuthorizationClient(conn).Check(t.Context(), &authv3.CheckRequest{})
	if err != nil || answer.GetDeniedResponse().GetStatus().GetCode() != http.StatusTooManyRequests {
		t.Errorf("got %v, %v", answer, err)
	}
}

func TestOpenAndReloadLogWhatCheckWouldSay(t *testing.T) {
	logs, seen := observer.New(zap.WarnLevel)
	path := testbed.WriteFile(t, filepath.Join(t.TempDir(), "rules.conf"), "secret short\npolicy p {\nprotect\n}\n")
	f, err := rules.Open(path, zap.New(logs))
	must(t, err)
	defer f.Close(t.Context())
	testbed.WriteFile(t, path, policy("p", "key path\ndistinct 5/s path"))
	must(t, f.Reload())
	for _, want := range []string{"rules.conf:1: secret is under 16", "rule r: each key has only one path", "this reload turns protect off"} {
		if got := fmt.Sprint(seen.All()); strings.Count(got, want) != 1 {
			t.Errorf("%q is not once in %s", want, got)
		}
	}
}
