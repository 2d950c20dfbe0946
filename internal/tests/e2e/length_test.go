package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestWhatIsTooLongToMatchIsRefusedAtEveryDoorAndInReplay(t *testing.T) {
	t.Parallel()
	const limit = 16 << 10
	rules := envoyPolicy("default", "match {\npath_regexp /secret$\n}\nmatch {\nheader_regexp User-Agent bot$\n}\naction deny")
	filled := func(end string, length int) string { return "/" + strings.Repeat("x", length-1-len(end)) + end }
	requests := []testbed.Request{
		{Path: filled("/secret", limit)},
		{Path: filled("/secret", limit+1)},
		{Header: http.Header{"User-Agent": {filled("bot", limit)}}},
		{Header: http.Header{"User-Agent": {filled("bot", limit+1)}}},
		{Path: "/?" + filled("", limit+1)},
		{Header: http.Header{"Cookie": {filled("", limit+1)}}},
	}
	statuses := []int{403, 414, 403, 431, 200, 200}
	want := []string{"denied default-rule", "denied (long-target)", "denied default-rule", "denied (long-header)", "allow ", "allow "}
	for _, kind := range testbed.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, EditEnvoy: envoyEdit(t, envoyPatient...)})
			for i, r := range requests {
				got := d.Do(r)
				if got.Status != statuses[i] || got.Verdict+" "+got.Rule != want[i] {
					t.Errorf("request %d: %d %s %s, want %d %s", i, got.Status, got.Verdict, got.Rule, statuses[i], want[i])
				}
			}
			if kind != testbed.EnvoyServe {
				return
			}
			testbed.Eventually(t, "the access log", func() bool { return strings.Count(d.Envoy.Log(), " rule=") == len(requests) })
			var replayed []string
			for _, got := range replayDecisions(t, "ccguard", d.Envoy.Log(), "--config", d.RuleFile) {
				replayed = append(replayed, got.Verdict+" "+got.Rule)
			}
			if !slices.Equal(replayed, want) {
				t.Errorf("replayed %q, want %q", replayed, want)
			}
		})
	}
}
