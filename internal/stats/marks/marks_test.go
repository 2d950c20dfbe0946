package marks_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"unique"

	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/stats/sample"
)

const browser = "Mozilla/5.0 (X11) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0"

func get(n int, path string, agent ...string) *request.Request {
	return &request.Request{
		Peer: netip.AddrFrom4([4]byte{10, byte(n >> 8), byte(n), 1}), Method: "GET", URL: &url.URL{Path: path},
		Headers: http.Header{"User-Agent": agent}, JoinedHeaders: true,
	}
}

func visitor(n int) *request.Request { return get(n, fmt.Sprint("/article/", n), browser) }

func sampleOf(size int, weight float64, send func(int) *request.Request) (all []sample.Weighted) {
	for n := range size {
		r := send(n)
		all = append(all, sample.Weighted{Request: sample.Describe(r, r.Peer, false), Weight: weight})
	}
	return all
}

var draft = marks.Draft{Name: "r", WhenAttacked: true}

// find has an attack of nine times the ordinary traffic.
func find(ordinary, attack func(int) *request.Request) marks.Findings {
	return marks.Find(draft, sampleOf(400, 1, ordinary), append(sampleOf(100, 1, ordinary), sampleOf(100, 9, attack)...), 100)
}

var printable = regexp.MustCompile(`^[ -~\t\n]*$`)

func compile(t *testing.T, f marks.Findings) *match.Set {
	t.Helper()
	if f.Rule == nil {
		t.Fatalf("no rule: %+v", f)
	}
	cfg, err := rulefile.Parse("pasted.conf", []byte("policy default {\n"+f.Rule.Text+"}\n"))
	if err != nil || !printable.MatchString(f.Rule.Text) || len(cfg.Policies) != 1 || len(cfg.Policies[0].Rules) != 1 {
		t.Fatalf("%v in %q", err, f.Rule.Text)
	}
	set, err := match.Compile(cfg.Policies[0].Rules[0].Match, nil)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestTheSimplestSafeRuleIsProposed(t *testing.T) {
	edited := func(edit func(int, *request.Request)) func(int) *request.Request {
		return func(n int) *request.Request {
			r := visitor(n)
			edit(n, r)
			return r
		}
	}
	for want, attack := range map[string]func(int) *request.Request{
		"path /search*":           func(n int) *request.Request { return get(n, "/Search", browser) },
		"path /commit/*":          func(n int) *request.Request { return get(n, fmt.Sprint("/commit/", n), browser) },
		"path *.php":              func(n int) *request.Request { return get(n, fmt.Sprint("/", n, ".php"), browser) },
		"path /login* /xmlrpc*":   func(n int) *request.Request { return get(n, []string{"/login", "/login", "/xmlrpc"}[n%3], browser) },
		`header User-Agent "b/1"`: func(n int) *request.Request { return get(n, "/article/1", "b/1") },
		"header !User-Agent":      func(n int) *request.Request { return get(n, fmt.Sprint("/article/", n)) },
		"query s=*":               edited(func(n int, r *request.Request) { r.URL.RawQuery = fmt.Sprint("x", n, "=1&s=", n) }),
		"method HEAD":             edited(func(_ int, r *request.Request) { r.Method = "HEAD" }),
		"client_ip 192.0.2.0/24":  edited(func(n int, r *request.Request) { r.Peer = netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }),
	} {
		f := find(visitor, attack)
		if set, r := compile(t, f), attack(7); !strings.Contains(f.Rule.Text, "{\n\t\t"+want+"\n\t}") || !set.Matches(r, r.Peer) || f.Rule.Attack < 0.99 || len(f.Marks) == 0 {
			t.Errorf("want %s, got %+v with %+v", want, f.Rule, f.Marks)
		}
	}
}

func TestWhoTheClientIsCanBeTheMark(t *testing.T) {
	const fingerprint = "t13d1516h2_8daaf6152771_02713d6af862"
	for want, edit := range map[string]func(*sample.Weighted){
		"asn 64500":          func(r *sample.Weighted) { r.ASN = unique.Make("64500") },
		"country AQ":         func(r *sample.Weighted) { r.Country = unique.Make("AQ") },
		"ja4 " + fingerprint: func(r *sample.Weighted) { r.JA4 = unique.Make(fingerprint) },
	} {
		during := sampleOf(1000, 1, visitor)
		for i := range 900 {
			edit(&during[i])
		}
		f := marks.Find(draft, sampleOf(400, 1, visitor), during, 100)
		if compile(t, f); !strings.Contains(f.Rule.Text, want) {
			t.Errorf("want %s, got %s", want, f.Rule.Text)
		}
	}
}

func TestTwoLinesNarrowWhatOneCannot(t *testing.T) {
	ordinary := func(n int) *request.Request { return get(n, []string{"/a", "/b"}[n%2], []string{"x", "y"}[n%2]) }
	f := find(ordinary, func(n int) *request.Request { return get(n, "/a", "y") })
	if compile(t, f); !strings.Contains(f.Rule.Text, "path /a*\n") || !strings.Contains(f.Rule.Text, `User-Agent "y"`) || f.Rule.Ordinary != 0 {
		t.Errorf("got %+v", f.Rule)
	}
}

func TestWhereDenyingIsUnsafeTheRuleChallengesOrThereIsNone(t *testing.T) {
	frontPage := func(n int) *request.Request {
		r := get(n, "/", browser)
		r.Headers.Set("Accept", "text/html")
		return r
	}
	search := func(n int) *request.Request { return get(n, "/search", browser) }
	oneIn := func(many int, rare func(int) *request.Request) func(int) *request.Request {
		return func(n int) *request.Request {
			if n%many == 0 {
				return rare(n)
			}
			return visitor(n)
		}
	}
	for name, f := range map[string]marks.Findings{
		"the same as visitors":         find(visitor, visitor),
		"4% of programs' requests":     find(oneIn(25, search), search),
		"a mark on half of the attack": find(visitor, oneIn(2, search)),
		"half of a browser's agent": find(visitor, func(n int) *request.Request {
			return get(n, fmt.Sprint("/article/", n), browser[:strings.Index(browser, ",")])
		}),
		"few requests before":         marks.Find(draft, sampleOf(100, 1, visitor), sampleOf(900, 1, search), 100),
		"no more requests than usual": marks.Find(draft, sampleOf(400, 1, visitor), sampleOf(900, 1, oneIn(50, search)), 900),
		"nothing at all":              marks.Find(draft, nil, nil, 0),
	} {
		if f.Rule != nil || f.NoRule == "" {
			t.Errorf("%s: %+v", name, f.Rule)
		}
	}
	rare := marks.Find(draft, sampleOf(800, 1, oneIn(80, search)), append(sampleOf(800, 1, oneIn(80, search)), sampleOf(80, 1, search)...), 800)
	for name, f := range map[string]marks.Findings{
		"1.25% of visitors' requests": find(oneIn(80, search), search), "few, among many": rare, "the only page": find(oneIn(400, frontPage), frontPage),
	} {
		if compile(t, f); !strings.Contains(f.Rule.Text, "action challenge") {
			t.Errorf("%s: %s", name, f.Rule.Text)
		}
	}
}

func TestTheNarrowestPathIsTheMark(t *testing.T) {
	f := find(visitor, func(n int) *request.Request {
		if n%50 == 0 {
			return get(n, "/repo.git/log/", browser)
		}
		return get(n, "/repo.git/diff/", browser)
	})
	if compile(t, f); f.Marks[0].Matcher != "path /repo.git/diff/*" || !strings.Contains(f.Rule.Text, "path /repo.git/diff/*\n") {
		t.Errorf("got %+v and %s", f.Marks, f.Rule.Text)
	}
}

func TestNothingIsAMarkWithoutTrafficToCompareWith(t *testing.T) {
	if f := marks.Find(draft, nil, sampleOf(900, 1, visitor), 0); f.Marks != nil || f.Rule != nil {
		t.Errorf("got %+v", f)
	}
}

func TestATokenMarksAnAttackWithoutBeingShown(t *testing.T) {
	const token = "9f86d081884c7d659a2f"
	for _, target := range []string{"/hook/" + token, "/hook/" + token + "/run", "/shop;jsessionid=" + token, "/hook?" + token, "/hook?hunter2", "/hook?" + token + "=1"} {
		attack := func(n int) *request.Request {
			r := get(n, "/", browser)
			r.URL, r.Target = nil, target
			return r
		}
		f := find(visitor, attack)
		if shown := fmt.Sprint(f.Marks, f.Rule); strings.Contains(shown, token[:6]) || strings.Contains(shown, "hunter2") {
			t.Errorf("%s is in %s", target, shown)
		}
		if set := compile(t, f); !set.Matches(attack(1), attack(1).Peer) || set.Matches(visitor(1), visitor(1).Peer) {
			t.Errorf("%s became %s", target, f.Rule.Text)
		}
	}
}

func TestAMaskedRuleSparesVisitorsWhomItWouldFit(t *testing.T) {
	f := find(func(n int) *request.Request { return get(n, fmt.Sprint("/p/long-title-", n), browser) },
		func(n int) *request.Request { return get(n, "/p/9f86d081884c7d659a2f", browser) })
	if f.Rule != nil {
		t.Errorf("got %s", f.Rule.Text)
	}
}

func TestClientsTextMeansOnlyItself(t *testing.T) {
	t.Setenv("SECRET", "leaked")
	pieces := []string{
		`"`, "`", `\`, "{", "}", "{$SECRET}", "{env.SECRET}", "{path}", "*", "?", "[a-z]", ".*", "|", "%2f", "%", "#", " ", "\n}\n", "\r", "\t", "\x00",
		"\x1b[2J", "\u202e", "é", "\xff", "<<EOF", "@everyone", "$", "^", "(?i)", "a", "import x", strings.Repeat("long-", 48),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 3 * len(pieces) {
		text := pieces[n%len(pieces)]
		for range n / len(pieces) * 2 {
			text += pieces[random.IntN(len(pieces))]
		}
		for _, send := range []func(n int, text string) *request.Request{
			func(n int, text string) *request.Request { return get(n, "/x"+text, browser) },
			func(n int, text string) *request.Request { return get(n, fmt.Sprint("/article/", n), text) },
		} {
			f := find(visitor, func(n int) *request.Request { return send(n, text) })
			set := compile(t, f)
			fits := func(r *request.Request) bool { return set.Matches(r, r.Peer) }
			if !fits(send(1, text)) || fits(visitor(1)) || fits(send(1, "z"+text)) || fits(send(1, "leaked")) || !strings.Contains(f.Rule.Text, "\tpath /") && len(text) < 100 && fits(send(1, text+"z")) {
				t.Errorf("%q became %s", text, f.Rule.Text)
			}
			if !printable.MatchString(f.Marks[0].Matcher) {
				t.Errorf("the mark is %q", f.Marks[0].Matcher)
			}
		}
	}
}
