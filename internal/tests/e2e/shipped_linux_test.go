package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestEnvoyLogsTheAddressThatTheProxyProtocolGave(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules: "policy default {\ndeny 203.0.113.7\n}",
		EditEnvoy: envoyEdit(t, append([]string{"      filter_chains:\n", `      listener_filters: [{name: proxy_protocol, typed_config: ` +
			`{"@type": type.googleapis.com/envoy.extensions.filters.listener.proxy_protocol.v3.ProxyProtocol}}]` + "\n      filter_chains:\n"}, envoyPatient...)...),
	})
	answer := sendInPieces(t, d.Addr, 0, "PROXY TCP4 203.0.113.7 127.0.0.1 5000 80\r\n"+
		"GET / HTTP/1.1\r\nHost: a.test\r\nX-Forwarded-For: 192.0.2.1\r\nConnection: close\r\n\r\n")
	envoyAwaitLog(t, d, `peer=203.0.113.7:5000 verdict=denied`)
	replayed := replayDecisions(t, "ccguard", d.Envoy.Log(), "--config", d.RuleFile)
	if !strings.HasPrefix(answer, "HTTP/1.1 403") || len(replayed) != 1 || replayed[0].Verdict != "denied" {
		t.Errorf("live %q, replayed %+v", answer, replayed)
	}
}

// This runs the unit's own command lines, with its paths moved, but not under systemd.
func TestTheUnitsSocketAdmitsOnlyItsGroupAndItsReloadTellsTheTruth(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "ccguard") //nolint:usetesting // the path of a socket must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	unit := strings.NewReplacer("/usr/bin/ccguard", testbed.Program(t, "ccguard"), "/etc/ccguard", dir, "/run/ccguard", dir).
		Replace(docsRead(t, filepath.Join(testbed.Root(t), "deploy", "systemd", "ccguard.service")))
	setting := func(name string) string {
		found := regexp.MustCompile(`(?m)^`+name+`=(.*)`).FindAllStringSubmatch(unit, -1)
		if len(found) != 1 {
			t.Fatalf("the unit sets %s %d times", name, len(found))
		}
		return found[0][1]
	}
	if group := setting("Group"); !strings.Contains(unit, "groupadd --system "+group+"\n") {
		t.Errorf("no step makes the group %s", group)
	}
	writeRules := func(lines string) {
		testbed.WriteFile(t, filepath.Join(dir, "ccguard.conf"), "admin off\next_authz unix/"+dir+"/authz.sock\npolicy default {\n}\n"+lines)
	}
	writeRules("")
	serve := testbed.Start(t, testbed.Command{
		Path: testbed.Program(t, "sh"), Args: []string{"-c", "umask " + setting("UMask") + "; exec " + setting("ExecStart")},
		Env: []string{"STATE_DIRECTORY=" + dir},
	})
	serve.WaitLog("serving")
	for name, want := range map[string]os.FileMode{"authz.sock": 0o770, "reload.sock": 0o600, "state.db": 0o600} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %+v, %v; want mode %v", name, info, err, want)
		}
	}

	// systemd gives the reload command the new environment, but serve keeps the old one.
	reload := func() ([]byte, error) {
		return exec.CommandContext(t.Context(), "sh", "-c", "NEW=a-long-enough-secret "+setting("ExecReload")).CombinedOutput()
	}
	writeRules("secret {env.NEW}\n")
	if out, err := reload(); err == nil || !strings.Contains(string(out), `"NEW" is empty or not set`) {
		t.Errorf("a reload that failed: %v, %s", err, out)
	}
	writeRules("memory 8MiB\n")
	if out, err := reload(); err != nil {
		t.Errorf("a sound reload: %v, %s", err, out)
	}
	serve.WaitLog("reloaded")
}
