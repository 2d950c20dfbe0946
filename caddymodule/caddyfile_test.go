package caddymodule

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/ccguard/ccguard/internal/language/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const golden = "../testdata/golden/directives.caddyfile"

func adapt(name, text string) ([]byte, error) {
	out, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), map[string]any{"filename": name})
	return out, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCaddyfileGivesItsGoldenJSON(t *testing.T) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, must(adapt(golden, string(must(os.ReadFile(golden))))), "", "\t"); err != nil {
		t.Fatal(err)
	}
	got := strings.ReplaceAll(indented.String(), must(filepath.Abs("..")), "$ROOT") + "\n"
	path := strings.TrimSuffix(golden, ".caddyfile") + ".json"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got != string(must(os.ReadFile(path))) {
		t.Errorf("differs from %s:\n%s", path, got)
	}
}

func TestCaddyfileMistakes(t *testing.T) {
	const named = "{\nccguard {\npolicy api {\n}\n}\n}\n"
	for text, want := range map[string]string{
		":80\nccguard 5/s 10/s":                          "Caddyfile:2: `ccguard` has too many values",
		":80\nccguard 300":                               `Caddyfile:2: "300" is not a rate`,
		":80\nccguard 5/40d":                             "Caddyfile:2: policy: rule limit: the window of sliding_window is 40d",
		":80\nccguard 5/s {\nshadow\n}":                  "Caddyfile:3: `shadow` does not belong here",
		":80\nccguard {\nmemory 8MiB\n}":                 "Caddyfile:3: `memory` does not belong here",
		":80\nhandle {\nccguard {\nshadow\nshadow\n}\n}": "Caddyfile:5: `shadow` is already set at Caddyfile:4",
		":80\nccguard api":                               `Caddyfile:2: there is no policy "api"; define it`,
		named + ":80\nccguard apj":                       `Caddyfile:8: there is no policy "apj"; did you mean "api"?`,
		"{\nccguard 5/s\n}":                              "Caddyfile:2: among the global options",
		"{\nccguard {\n}\nccguard {\n}\n}":               "Caddyfile:4: there is a global `ccguard` block already",
		"{\nccguard {\nmemory 1KiB\n}\n}":                "Caddyfile:3: memory is 1KiB",
	} {
		if _, err := adapt("Caddyfile", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %s", text, err, want)
		}
	}
}

func TestCommandsSeeInlinePoliciesBehindTheirMatchers(t *testing.T) {
	got := map[string][]config.Match{}
	for _, p := range must(loadConfig(golden)).Policies {
		got[p.Name] = p.Skip
	}
	want := map[string][]config.Match{
		"api": nil, ":8080": nil, ":8081": nil,
		":8080 POST /login": {{Not: []config.Match{{Method: []string{"POST"}, Path: []string{"/login"}}}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestCommandsLeaveOutMatchersThatOnlyCaddyCanJudge(t *testing.T) {
	under := func(path string) []config.Match { return []config.Match{{Not: []config.Match{{Path: []string{path}}}}} }
	for site, want := range map[string][]config.Match{
		"@r {\npath_regexp p ^/a$\nnot header_regexp X-A b+\nclient_ip 192.0.2.0/24\n}\nccguard @r 5/s": {{Not: []config.Match{{
			PathRegexp: "^/a$", ClientIP: must(config.ParsePrefixes("192.0.2.0/24")), Not: []config.Match{{HeaderRegexp: map[string]string{"X-A": "b+"}}},
		}}}},
		"@who header X-Who {env.WHO}\nccguard @who 5/s":               nil,
		"handle_path /api/* {\nccguard /login 5/s\n}":                 under("/api/*"),
		"rewrite /old /new\nhandle /new {\nccguard 5/s\n}":            nil,
		"rewrite /old /new\nccguard /old 5/s":                         under("/old"),
		"handle_path /a/b/* {\nabort\n}\nhandle /c {\nccguard 5/s\n}": under("/c"),
	} {
		p := must(extract(must(adapt("Caddyfile", "example.com {\n"+site+"\n}")))).Policies[0]
		if err := p.Validate(); err != nil || !reflect.DeepEqual(p.Skip, want) {
			t.Errorf("%s: got %+v, %v; want %+v", site, p.Skip, err, want)
		}
	}
}

func TestSitesThatDifferOnlyInBindAreApart(t *testing.T) {
	cfg := must(extract(must(adapt("Caddyfile", ":80 {\nbind 127.0.0.1\nccguard 5/s\n}\n:80 {\nbind 127.0.0.2\nccguard 5/s\n}"))))
	if len(cfg.Policies) != 2 || cfg.Policies[0].Name == cfg.Policies[1].Name {
		t.Errorf("got %+v", cfg.Policies)
	}
}

func TestTwinsAndLongNamesStayApartAndValid(t *testing.T) {
	long := "/" + strings.Repeat("界", 300)
	cfg := must(extract(must(adapt("Caddyfile", ":80\nccguard 5/s\nccguard 5/s\nccguard "+long+"a 5/s\nccguard "+long+"b 5/s"))))
	ids, names := map[string]bool{}, map[string]bool{}
	for _, p := range cfg.Policies {
		ids[p.Rules[0].ID], names[p.Name] = true, true
		if err := p.Validate(); err != nil {
			t.Error(err)
		}
	}
	if len(ids) != 4 || len(names) != 3 {
		t.Errorf("counts %v under names %v", ids, names)
	}
}

func TestAnInlineQuotaKeepsItsCountsWhenItsTermsChange(t *testing.T) {
	id := func(site, lines string) string {
		return must(extract(must(adapt("Caddyfile", site+"\nccguard {\n"+lines+"\n}")))).Policies[0].Rules[0].ID
	}
	const plan = "rule plan {\nquota 100/month\n}"
	before := id(":80", plan)
	if after := id(":80", "quota_headers legacy\nrule plan {\nquota 200/month\ncost 2\n}"); after != before || id(":81", plan) == before {
		t.Errorf("the id %s became %s, or is that of another site", before, after)
	}
}
