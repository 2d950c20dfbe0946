package dfa

import (
	"regexp"
	"testing"
)

func FuzzMatchesAsPackageRegexp(f *testing.F) {
	f.Add(`(?i)^basic\s`, "BASIC x")
	f.Add(`\b(é|k+)$|[^a]{2}`, "\xffK")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		want, err := regexp.Compile(pattern)
		if err != nil || len(pattern) > 100 {
			return
		}
		if got, err := Compile(pattern); err != nil || got.MatchString(text) != want.MatchString(text) {
			t.Errorf("%q on %q differs (%v)", pattern, text, err)
		}
	})
}
