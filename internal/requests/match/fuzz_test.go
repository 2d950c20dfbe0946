package match_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func FuzzRepeatingAHeaderNeverHidesItFromAPattern(f *testing.F) {
	f.Add("/a/*/b%2F*", "/a/x/b%2fc", "^bot$", "bot", "a,")
	f.Fuzz(func(t *testing.T, glob, target, pattern, value, other string) {
		set, err := match.Compile([]config.Match{{Path: []string{glob}}, {HeaderRegexp: map[string]string{"X-A": pattern}}}, nil)
		if err != nil || len(pattern) > 100 || len(value+other) >= match.MaxLength || strings.Contains(pattern, `\B`) {
			return
		}
		fits := func(value string) bool {
			return set.Matches(&request.Request{Target: target, Headers: http.Header{"X-A": {value}}, JoinedHeaders: true}, client)
		}
		// Between a comma and itself, an anchor that is written twice cannot hold twice.
		anchors := strings.Count(pattern, "^") + strings.Count(pattern, "$") + strings.Count(pattern, `\A`) + strings.Count(pattern, `\z`)
		simple := anchors == 0 || anchors == 2 && pattern[0] == '^' && strings.HasSuffix(pattern, "$") && !strings.Contains(pattern, `\`)
		if fits(value) && simple && !fits(other+","+value) {
			t.Errorf("%q fits %q, but not after %q", pattern, value, other)
		}
	})
}
