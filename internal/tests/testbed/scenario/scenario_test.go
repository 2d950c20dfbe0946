package scenario

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestAWrongAnswerFailsTheCheck(t *testing.T) {
	scenarios, err := parse("a.txt", `== a
-- policy
-- requests
0s 2x -> 1 allow, reject r retry=5..6
	Content-Type: text/plain
	no body secret
`, nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, spoil := range map[string]func(first, second *testbed.Response){
		"":            func(_, _ *testbed.Response) {},
		"count":       func(first, second *testbed.Response) { *first = *second },
		"verdict":     func(_, r *testbed.Response) { r.Verdict = "banned" },
		"rule":        func(_, r *testbed.Response) { r.Rule = "other" },
		"shadow":      func(r, _ *testbed.Response) { r.Shadow = "reject" },
		"Retry-After": func(_, r *testbed.Response) { r.RetryAfter = 7 },
		"status":      func(_, r *testbed.Response) { r.Status = 200 },
		"caching":     func(_, r *testbed.Response) { r.Header.Del("Cache-Control") },
		"header":      func(_, r *testbed.Response) { r.Header.Set("Content-Type", "text/plainer") },
		"body":        func(_, r *testbed.Response) { r.Body = "a secret" },
	} {
		responses := []testbed.Response{{Status: 200, Verdict: "allow"}, {
			Status: 429, Verdict: "reject", Rule: "r", RetryAfter: 6,
			Header: http.Header{"Cache-Control": {"no-store"}, "Content-Type": {"text/plain"}},
		}}
		spoil(&responses[0], &responses[1])
		if err := scenarios[0].Steps[1].Send.Check(responses); (err != nil) != (name != "") {
			t.Errorf("wrong %q: error %v", name, err)
		}
	}
}

func TestAMistypedLineIsAnError(t *testing.T) {
	for _, line := range []string{"0s /", "soon / -> allow", "0s form=1 -> allow", "0s / -> alow", "0s / -> x allow", "\tbody a"} {
		_, err := parse("a.txt", "== a\n-- policy\n-- requests\n"+line, nil)
		if err == nil || !strings.HasPrefix(err.Error(), "a.txt:4: ") {
			t.Errorf("%q: error %v", line, err)
		}
	}
}

func TestTheFilesParse(t *testing.T) {
	names := map[string]bool{}
	for _, s := range All(t) {
		if names[s.Name] {
			t.Errorf("two scenarios are called %s", s.Name)
		}
		names[s.Name] = true
	}
}
