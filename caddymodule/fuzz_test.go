package caddymodule

import (
	"os"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/ccguard/ccguard/internal/language/rulefile"
)

func FuzzExtract(f *testing.F) {
	f.Add(must(os.ReadFile("../testdata/golden/directives.json")))
	f.Fuzz(func(t *testing.T, text []byte) {
		cfg, err := extract(text)
		if err != nil {
			return
		}
		_, inline := cfg.SplitInline()
		ids := map[string]bool{}
		for _, p := range inline {
			if ids[p.ID] {
				t.Errorf("two policies have the id %s", p.ID)
			}
			ids[p.ID] = true
		}
	})
}

func FuzzDirective(f *testing.F) {
	for _, seed := range []string{"", "/a 5/s", "{\nerror_routes\nprotect\nrule r {\nkey {host}\nsliding_log 5/s\n}\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		d, err := rulefile.ParseDirective(caddyfile.NewDispenser(tokensOf("ccguard " + rest)))
		if err == nil && (d.PolicyName == "") == (d.Inline == nil) {
			t.Errorf("%q is %+v", rest, d)
		}
	})
}

func tokensOf(text string) []caddyfile.Token {
	tokens, _ := caddyfile.Tokenize([]byte(text), "Caddyfile") // none is an input too
	return tokens
}
