package engine_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

func TestOnlyWhatAMatcherReadsCanBeTooLong(t *testing.T) {
	long, half := strings.Repeat("x", match.MaxLength+1), strings.Repeat("x", match.MaxLength/2)
	list := filepath.Join(t.TempDir(), "list")
	if err := os.WriteFile(list, []byte("a\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	inputs := map[string]request.Request{
		"path": {Target: "/" + long}, "query": {Target: "/?" + long}, "host": {Host: long},
		"x": get(1, "X", half, "X", half), "cookie": get(1, "Cookie", long),
	}
	rule := func(matcher string) string { return "rule r { match { " + matcher + " }; sliding_log 9/1m }" }
	for policy, reads := range map[string]string{
		rule("path /a"): "path", rule("not path_regexp a"): "path", rule("listed path " + list): "path",
		rule("query a=b"): "query", rule("listed query:a " + list): "query",
		rule("host a"): "host", rule("header Host a"): "host", rule("listed host " + list): "host",
		rule("header X a"): "x", rule("header_regexp X a"): "x", rule("listed header:X " + list): "x",
		rule("listed cookie:a " + list):         "cookie",
		"skip { header X * }":                   "x",
		"protect { reserve 5% { header X a } }": "x",

		rule("header !X"): "",
		"rule r { key header:X path; sliding_log 9/1m }":              "",
		"rule r { match { header_regexp X a }; action deny; shadow }": "",
		"skip { client_ip 10.0.0.1 };" + rule("header X a"):           "",
		"allow 10.0.0.1;" + rule("header X a"):                        "",
	} {
		r := newRig(t, policy)
		for name, input := range inputs {
			verdict, rule := engine.Allow, ""
			if name == reads {
				if verdict, rule = engine.Denied, engine.LongHeader; name == "path" || name == "query" {
					rule = engine.LongTarget
				}
			}
			if d := r.send(input); d.Verdict != verdict || d.Rule != rule {
				t.Errorf("%s, long %s: %v by %q", policy, name, d.Verdict, d.Rule)
			}
		}
	}
}

const botNames = `(?i)(GPTBot|ChatGPT-User|ClaudeBot|anthropic-ai|CCBot|Bytespider|Amazonbot|PerplexityBot|YouBot|Diffbot|FacebookBot|` +
	`meta-externalagent|ImagesiftBot|Omgilibot|cohere-ai|Applebot-Extended|PetalBot|AhrefsBot|SemrushBot|MJ12bot|DotBot|DataForSeoBot|BLEXBot|Scrapy|Timpibot)`

// shippedPolicies loads the recommended rules and the recipes, with a line in each list that they name.
func shippedPolicies(b *testing.B) map[string]*engine.Policy {
	texts := map[string][]byte{"25 names": []byte("policy default {\nrule r {\nmatch {\nheader_regexp User-Agent " + botNames + "\n}\naction deny\n}\n}")}
	recipes, _ := filepath.Glob("../../testdata/examples/recipes/*.conf")
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for _, path := range append(recipes, "../../testdata/examples/recommended.conf") {
		text, err := os.ReadFile(path)
		must(err)
		texts[filepath.Base(path)] = text
	}
	policies, dir := map[string]*engine.Policy{}, b.TempDir()
	for name, content := range load.RecipeFiles() {
		must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for name, text := range texts {
		for _, list := range regexp.MustCompile(`[\w-]+\.(txt|json)`).FindAll(text, -1) {
			content := map[string]string{".txt": "203.0.113.1\n", ".json": `["203.0.113.1"]`}[filepath.Ext(string(list))]
			must(os.WriteFile(filepath.Join(dir, string(list)), []byte(content), 0o600))
		}
		cfg, err := rulefile.Parse(filepath.Join(dir, "rules.conf"), text)
		must(err)
		g, err := engine.New(engine.Options{}).Stage(cfg)
		must(err)
		g.Commit()
		policies[name] = g.Default()
	}
	return policies
}

// dearRequests have the path, the query and every header that might be read at the limit, all at once.
func dearRequests() (all []request.Request) {
	for _, unit := range []string{"a", "A,", "/commi", "/log-log", "/a/..", "/.env", "%41", "%ff", "\xff", "É", "s&", "ClaudeBo,", "c=d;"} {
		text := strings.Repeat(unit, (match.MaxLength-32)/len(unit))
		path := text
		if unit[0] == '%' { // the limit is on the decoded path
			path = strings.Repeat(text, 3)
		}
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for _, end := range []string{"/blame/x.php", "/xmlrpc.php"} {
				r := get(0, "User-Agent", text, "Authorization", text, "X-Api-Key", text, "Cookie", text, "Accept", text)
				r.Method, r.Target, r.JoinedHeaders = method, "/"+path+end+"?"+text, true
				all = append(all, r)
			}
		}
	}
	return all
}

// BenchmarkCostliestRequest times the slowest of dearRequests for each policy,
// and package regexp on one header of that length.
func BenchmarkCostliestRequest(b *testing.B) {
	for name, p := range shippedPolicies(b) {
		clients := 0
		decide := func(r request.Request) time.Duration {
			clients++
			r.Peer = address(clients)
			began, d := time.Now(), engine.Decision{Place: new(engine.Place)}
			p.Decide(&r, &d)
			if d.Place.Withdraw(); d.Rule == engine.LongTarget || d.Rule == engine.LongHeader {
				b.Fatal("the request is over the limit")
			}
			return time.Since(began)
		}
		var costliest request.Request
		var longest time.Duration
		for _, r := range dearRequests() {
			if took := min(decide(r), decide(r), decide(r)); took > longest {
				costliest, longest = r, took
			}
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				decide(costliest)
			}
		})
	}
	b.Run("25 names by package regexp", func(b *testing.B) {
		re, text := regexp.MustCompile(botNames), strings.Repeat("a", match.MaxLength)
		for b.Loop() {
			re.MatchString(text)
		}
	})
}
