package dfa

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func join(random *rand.Rand, most int, separator string, pieces ...string) string {
	chosen := make([]string, random.IntN(most+1))
	for i := range chosen {
		chosen[i] = pieces[random.IntN(len(pieces))]
	}
	return strings.Join(chosen, separator)
}

func TestRandomPatternsMatchAsInPackageRegexp(t *testing.T) {
	random, tables := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		pattern := join(random, 7, "", "a", "k", "S", "é", ",", ".", `\n`, `\x{FFFD}`, "[^a]", "[a-k]", `\w`, `\s`, `\p{Greek}`, `[^\s\S]`,
			"^", "$", `\b`, `\B`, `\A`, `\z`, "(?i)", "(?m)", "(?s)", "|", "|", "*", "+", "?", "*?", "{2}", "(a|k,)", "(^|,)", "(s*)")
		want, wantErr := regexp.Compile(pattern)
		got, err := Compile(pattern)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("%q: %v, want %v", pattern, err, wantErr)
		} else if err != nil {
			continue
		}
		if got.table() != nil {
			tables++
		}
		for range 60 {
			text := join(random, 6, "", "a", "A", "k", "K", "\u212a", "s", "S", "ſ", "é", "É", "λ", ",", " ", "\n", "\xff", "\xc3", "\U0010FFFF")
			if got.MatchString(text) != want.MatchString(text) {
				t.Fatalf("%q on %q: got %v", pattern, text, got.MatchString(text))
			}
		}
	}
	if tables < 2000 {
		t.Errorf("only %d patterns had a table", tables)
	}
}

func TestAHundredNamesHaveATable(t *testing.T) {
	random, names := rand.New(rand.NewPCG(3, 4)), make([]string, 100)
	for i := range names {
		names[i] = join(random, 14, "", strings.Split("abcdefghijklmnopqrstuvwxyz-", "")...) + "bot"
	}
	if re, err := Compile(`(?i)\b(` + strings.Join(names, "|") + `)/\d`); err != nil || re.table() == nil {
		t.Errorf("no table: %v", err)
	}
}

func TestAPatternWithTooManyStatesStillMatches(t *testing.T) {
	re, err := Compile(`a.{20}b`)
	if err != nil || re.table() != nil {
		t.Fatalf("it has a table, or %v", err)
	}
	if gap := strings.Repeat("-", 20); !re.MatchString("a"+gap+"b") || re.MatchString("a-"+gap+"b") {
		t.Error("wrong answer")
	}
}
