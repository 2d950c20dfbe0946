package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// loggedWarnings returns those that the process has logged up to the line with last.
func loggedWarnings(p *testbed.Process, last string) (warnings []string) {
	p.WaitLog(last)
	for line := range strings.Lines(p.Log()) {
		var entry struct{ Msg, Warning string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "check the configuration" {
			warnings = append(warnings, entry.Warning)
		}
	}
	return warnings
}

func checkWarnings(t *testing.T, config string, command ...string) (warnings []string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testbed.Program(t, command[0]), append(command[1:], "check", "--config", config)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if warning, ok := strings.CutPrefix(strings.TrimSpace(line), "warning: "); ok {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

func TestALoadLogsWhatCheckSays(t *testing.T) {
	t.Parallel()
	const rules = "trusted_proxies 0.0.0.0/0\nsecret short\npolicy default {\ndeny_file empty.txt\nrule r {\nkey client_ip path\ndistinct 5/s path\n}\n}"
	options := testbed.DoorOptions{Rules: rules, Files: map[string]string{"empty.txt": ""}, Site: "ccguard default\nccguard /login 5/1m"}

	serve := testbed.StartDoor(t, testbed.EnvoyServe, options)
	if got, want := loggedWarnings(serve.Guard, "lists nobody"), checkWarnings(t, serve.RuleFile, "ccguard"); len(want) != 4 || !slices.Equal(got, want) {
		t.Errorf("serve logged %q, and check says %q", got, want)
	}
	caddy := testbed.StartDoor(t, testbed.Caddy, options)
	if got, want := loggedWarnings(caddy.Guard, "lists nobody"), checkWarnings(t, caddy.Caddy.Caddyfile, "caddy", "ccguard"); len(want) != 5 || !slices.Equal(got, want) {
		t.Errorf("Caddy logged %q, and check says %q", got, want)
	}
}

func TestALoadSaysThatARuleTurnedProtectOff(t *testing.T) {
	t.Parallel()
	const block = "ccguard { rule r { sliding_log 9/s } }"
	b := caddyStart(t, "", "http://a.test:PORT { ccguard }; http://b.test:PORT { ccguard }; http://c.test:PORT { ccguard 9/s }")
	b.reload("", "http://a.test:PORT { "+block+" }; http://b.test:PORT { ccguard; "+block+" }; http://c.test:PORT { ccguard 9/s }")
	got := loggedWarnings(b.Process, "this reload turns protect off")
	if len(got) != 1 || !strings.Contains(got[0], "a.test") || !strings.Contains(got[0], "`protect` is off") {
		t.Errorf("logged %q", got)
	}
	if want := checkWarnings(t, b.Caddyfile, "caddy", "ccguard"); !slices.Equal(got, want) {
		t.Errorf("logged %q, and check says %q", got, want)
	}
}
