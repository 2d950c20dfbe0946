package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

func wiringStatus(t *testing.T, d *testbed.Door) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testbed.Program(t, "ccguard"), "status", "--admin", d.Admin).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestAProxyThatIsNotTrustedIsToldOfWithTheLineToAdd(t *testing.T) {
	t.Parallel()
	const rules, line = "policy default {\nprotect\n}\n", "trusted_proxies " + strangerPeer
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.NginxHop} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Patient: true, EditEnvoy: envoyEdit(t, envoyPatient...)})
			warnsAfter := func(peers ...string) bool {
				for i := range 30 {
					d.Do(testbed.Request{Peer: peers[i%len(peers)], Client: fmt.Sprint("192.0.2.", i)})
					d.Do(testbed.Request{Peer: strangerPeer}) // a health check
				}
				return strings.Contains(wiringStatus(t, d), line)
			}
			if warnsAfter(strangerPeer, "127.0.0.1") {
				t.Error("one client among others is taken for a proxy")
			}
			if !warnsAfter(strangerPeer) {
				t.Errorf("status says:\n%s", wiringStatus(t, d))
			}
			d.Guard.WaitLog(line)
			if kind == testbed.Caddy {
				b := browser.Open(t)
				b.Go("http://" + d.Admin)
				b.Sees("#warning", line)
			}
			if err := d.Reload(line + "\n" + rules); err != nil || warnsAfter(strangerPeer) {
				t.Errorf("with the line added: %v\n%s", err, wiringStatus(t, d))
			}
		})
	}
}

// respond stands in for Coraza, which asks to be ordered first too.
func TestTheManualsOrderLineRunsCcguardBeforeAWAF(t *testing.T) {
	t.Parallel()
	const line = "order ccguard first"
	if !strings.Contains(docsRead(t, testbed.Root(t)+"/docs/caddy.md"), line) {
		t.Errorf("the manual lacks %q", line)
	}
	d := testbed.StartDoor(t, testbed.Caddy, testbed.DoorOptions{
		Rules: envoyPolicy("default", "sliding_log 1/1h"), CaddyGlobal: "order respond first\n" + line, Site: "respond 418\nccguard default",
	})
	envoyExpect(t, d, testbed.Request{}, http.StatusTeapot, http.StatusTooManyRequests)
}
