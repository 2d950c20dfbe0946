package marks_test

import (
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// everyRoute asks for pages and calls in turn.
func everyRoute(n int) *request.Request {
	r := get(n, fmt.Sprint("/", n%50, "/"), browser)
	if n%2 == 0 {
		r.Headers.Set("Accept", "text/html,*/*;q=0.8")
	}
	return r
}

func pasted(t *testing.T, f marks.Findings) string {
	t.Helper()
	compile(t, f)
	return "policy default {\nprotect\n" + f.Rule.Text + "}\n"
}

func TestAPastedProposalPassesCheckWithoutAWarning(t *testing.T) {
	check := func(rules string) string {
		file := testbed.WriteFile(t, filepath.Join(t.TempDir(), "rules.conf"), rules)
		out, err := exec.CommandContext(t.Context(), testbed.Program(t, "ccguard"), "check", "--config", file).CombinedOutput()
		if err != nil {
			t.Errorf("%v: %s\n%s", err, out, rules)
		}
		return string(out)
	}
	if out := check("policy default {\nrule r {\nmatch {\npath /search\n}\nsliding_window 5/1m\n}\n}\n"); !strings.Contains(out, "warning") {
		t.Fatalf("a warning cannot be told from %q", out)
	}
	for _, f := range []marks.Findings{
		find(visitor, func(n int) *request.Request { return get(n, "/search", browser) }),
		find(visitor, func(n int) *request.Request { return get(n, "/", browser) }),
		find(visitor, func(n int) *request.Request { return get(n, "/a \"{$HOME}", browser) }),
		find(visitor, func(n int) *request.Request { return get(n, fmt.Sprint("/article/", n), "bot/1 (x)") }),
		find(everyRoute, everyRoute),
	} {
		if out := check(pasted(t, f)); strings.Contains(out, "warning") {
			t.Errorf("%s\n%s", out, f.Rule.Text)
		}
	}
}

func TestAnAttackOnEveryRouteGetsAChallengeThatSparesPrograms(t *testing.T) {
	f := find(everyRoute, everyRoute)
	door := testbed.StartDoor(t, testbed.Caddy, testbed.DoorOptions{Rules: pasted(t, f)})
	if s := f.Rule.Shares; math.Abs(s.Attack-0.5) > 0.01 || s.Ordinary != 0.5 || s.OrdinaryPages != 1 {
		t.Errorf("half of all requests are page loads, but the rule claims %+v", s)
	}
	verdicts := func() (all string) {
		for _, accept := range []string{"text/html,*/*;q=0.8", "*/*", "application/json"} {
			all += door.Do(testbed.Request{Client: "192.0.2.1", Header: http.Header{"Accept": {accept}}}).Verdict + " "
		}
		return all
	}
	before := verdicts()
	door.Ask(testbed.Request{Method: http.MethodPost, Path: "/ccguard/attack", Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"mode":"on"}`})
	if during := verdicts(); before != "allow allow allow " || during != "challenge allow allow " {
		t.Errorf("before the attack: %s; during it: %s", before, during)
	}
}
