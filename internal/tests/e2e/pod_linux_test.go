package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func podAsk(t *testing.T, addr string, r testbed.Request) testbed.Response {
	t.Helper()
	client := testbed.NewClient()
	defer client.Close()
	response, err := client.Do(addr, r)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestProbesNeedNoTokenAndReadinessEndsAtSIGTERM(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"", " {\ntoken a-token-of-some-length\n}"} {
		admin := testbed.FreeAddr(t)
		rules := testbed.WriteFile(t, filepath.Join(t.TempDir(), "ccguard.conf"),
			fmt.Sprintf("ext_authz %s\nadmin %s%s\npolicy default {\nprotect\n}\n", testbed.FreeAddr(t), admin, token))
		guard := testbed.Start(t, testbed.Command{
			Path: testbed.Program(t, "ccguard"), Args: []string{"serve", "--config", rules, "--drain-delay", "1h"}, Listens: []string{admin},
		})
		probe := func(path string) string {
			r := podAsk(t, admin, testbed.Request{Path: path, Host: "10.1.2.3:9192"})
			return fmt.Sprint(r.Status, " ", strings.TrimSpace(r.Body))
		}
		if got := probe("/healthz") + ", " + probe("/readyz"); got != "200 OK, 200 OK" || strings.HasPrefix(probe("/metrics"), "200") {
			t.Errorf("the probes got %s, and /metrics %.20s", got, probe("/metrics"))
		}
		guard.Signal(syscall.SIGTERM)
		testbed.Eventually(t, "readiness to end", func() bool { return probe("/readyz") == "503 Service Unavailable" })
		if got := probe("/healthz"); got != "200 OK" {
			t.Errorf("/healthz in the drain: %s", got)
		}
	}
}

func TestServeFollowsAMountedConfigMap(t *testing.T) {
	t.Parallel()
	dir, admin := t.TempDir(), testbed.FreeAddr(t)
	link := func(target, name string) {
		t.Helper()
		if err := os.Symlink(target, filepath.Join(dir, "..next")); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	listeners := fmt.Sprintf("ext_authz %s\nadmin %s\n", testbed.FreeAddr(t), admin)
	// A kubelet writes each version into a new folder, and moves one link.
	update := func(version, policy string) {
		testbed.WriteFile(t, filepath.Join(dir, version, "ccguard.conf"), listeners+policy)
		link(version, "..data")
	}
	update("..1", envoyPolicy("first", "sliding_log 1/1m"))
	link("..data/ccguard.conf", "ccguard.conf")
	guard := testbed.StartServe(t, filepath.Join(dir, "ccguard.conf"), nil, admin)
	has := func(policy string) bool {
		return strings.Contains(podAsk(t, admin, testbed.Request{Path: "/ccguard/status"}).Body, policy+"-rule")
	}

	update("..2", envoyPolicy("second", "sliding_log nonsense"))
	if guard.WaitLog("reload failed"); !has("first") {
		t.Error("a broken version ended the rules in force")
	}
	update("..3", envoyPolicy("third", "sliding_log 1/1m"))
	if guard.WaitLog(`"reloaded"`); !has("third") || strings.Count(guard.Log(), "reload failed") != 1 {
		t.Error("want the third version in force, and the second to have been tried once")
	}
}

func TestServeOnAReadOnlyRootKeepsItsBansInRedis(t *testing.T) {
	t.Parallel()
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
		t.Log("this machine allows no mount namespace")
		return
	}
	redis, admin := testbed.StartRedis(t), testbed.FreeAddr(t)
	rules := testbed.WriteFile(t, filepath.Join(t.TempDir(), "ccguard.conf"),
		fmt.Sprintf("ext_authz %s\nadmin %s\nredis %s\npolicy default {\nprotect\n}\n", testbed.FreeAddr(t), admin, redis.URL()))
	guard := testbed.Start(t, testbed.Command{
		Path: "unshare", Listens: []string{admin},
		Args: []string{
			"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o ro none "$HOME" && exec "$@"`, "sh",
			testbed.Program(t, "ccguard"), "serve", "--config", rules, "--drain-delay", "0",
		},
	})
	if r := podAsk(t, admin, testbed.Request{Method: http.MethodPost, Path: "/ccguard/ban", Body: `{"key":"192.0.2.1","duration":"1h"}`}); r.Status != http.StatusOK {
		t.Errorf("a ban got %d %s", r.Status, r.Body)
	}
	testbed.Eventually(t, "the ban to reach Redis", func() bool { return len(redis.Keys("*:entries")) > 0 })
	if err := guard.Stop(); err != nil || strings.Contains(guard.Log(), `"error"`) {
		t.Errorf("it ended with %v, or logged an error", err)
	}
	guard.Restart()
	testbed.Eventually(t, "the next pod to have the ban", func() bool {
		return strings.Contains(podAsk(t, admin, testbed.Request{Path: "/ccguard/bans"}).Body, "192.0.2.1")
	})
}
