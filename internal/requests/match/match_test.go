package match_test

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
)

var client = netip.MustParseAddr("192.0.2.1")

func compile(t testing.TB, m config.Match) *match.Set {
	t.Helper()
	set, err := match.Compile([]config.Match{m}, new(lists.Library))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func listFile(t *testing.T, text string) string {
	return write(t, filepath.Join(t.TempDir(), "list"), text)
}

func TestNoSpellingGetsRoundAPathRule(t *testing.T) {
	set := compile(t, config.Match{Path: []string{"/xmlrpc.php"}})
	for _, target := range []string{
		"//xmlrpc.php", "/XMLRPC.php", "/%78mlrpc.php", "/x/../xmlrpc.php", "/x%2f%2e%2e%2fxmlrpc.php", "/../xmlrpc.php",
		"/%zz/../%78mlrpc.php", "/\xff/../xmlrpc.php", "/xmlrpc.php?%zz", "http://example.com/xmlrpc.php", "xmlrpc.php",
	} {
		if !set.Matches(&request.Request{Target: target}, client) {
			t.Errorf("%q got round", target)
		}
	}
	if everything := compile(t, config.Match{Path: []string{"/*"}}); !everything.Matches(&request.Request{URL: &url.URL{Scheme: "http", Host: "example.com"}}, client) {
		t.Error("an absolute target without a path got round")
	}
}

func TestAMalformedPairDoesNotHideTheQuery(t *testing.T) {
	set := compile(t, config.Match{Query: map[string][]string{"action": {"login"}}})
	if !set.Matches(&request.Request{Target: "/?x=%zz&action=login&a;b"}, client) {
		t.Error("no match")
	}
}

func TestListedLooksUpEachKindOfPart(t *testing.T) {
	r := request.Request{
		Method: "GET", Host: "Example.com:8080", Target: "/a//B?tier=g%6fld",
		Headers: http.Header{"X-Key": {"Gold"}, "Cookie": {"a=1; id=7"}},
	}
	for part, lines := range map[string][2]string{ // one that fits, one that does not
		"client_ip":    {"192.0.2.0/24", "192.0.3.0/24"},
		"host":         {"EXAMPLE.com", "example.org"},
		"path":         {"/A/%62", "/a"},
		"method":       {"get", "POST"},
		"header:x-key": {"Gold", "gold"},
		"cookie:id":    {"7", "1"},
		"query:tier":   {"gold", "g%6fld"},
	} {
		for i, line := range lines {
			set := compile(t, config.Match{Listed: []config.Listed{{Part: part, File: listFile(t, line)}}})
			if set.Matches(&r, client) != (i == 0) {
				t.Errorf("%s against %q: want %v", part, line, i == 0)
			}
		}
	}
}

func TestRefreshReachesFilesUnderNot(t *testing.T) {
	for part, lines := range map[string][2]string{"client_ip": {"::1", "192.0.2.1"}, "method": {"POST", "GET"}} {
		path := listFile(t, lines[0])
		library := new(lists.Library)
		set, err := match.Compile([]config.Match{{Not: []config.Match{{Listed: []config.Listed{{Part: part, File: path}}}}}}, library)
		if err != nil {
			t.Fatal(err)
		}
		write(t, path, lines[1])
		for _, settled := range []bool{false, true} {
			changed, err := library.All()[0].Refresh()
			if unlisted := set.Matches(&request.Request{Method: "GET"}, client); err != nil || changed != settled || unlisted == settled {
				t.Errorf("%s, settled %v: changed %v, unlisted %v, %v", part, settled, changed, unlisted, err)
			}
		}
	}
}

func TestConditionsThatCannotWorkAreErrors(t *testing.T) {
	for want, m := range map[string]config.Match{
		`do not expand "{env.PREFIX}"`: {Path: []string{"/{env.PREFIX}/*"}},
		`do not expand "{host}"`:       {Not: []config.Match{{Header: map[string][]string{"Origin": {"https://{host}"}}}}},
		`path "/a[": syntax error`:     {Path: []string{"/a["}},
		"path_regexp: ":                {PathRegexp: "("},
		"header_regexp X: ":            {HeaderRegexp: map[string]string{"X": "("}},
		"global has no value":          {Listed: []config.Listed{{Part: "global"}}},
		`unknown part "ip"`:            {Listed: []config.Listed{{Part: "ip"}}},
		"missing.txt: no such file":    {Listed: []config.Listed{{Part: "host", File: "missing.txt"}}},
	} {
		if _, err := match.Compile([]config.Match{m}, new(lists.Library)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnOrdinaryRequestAllocatesNothing(t *testing.T) {
	set := compile(t, config.Match{
		Method:   []string{"GET"},
		Path:     []string{"/login*", "/.well-known/*", "*.js"},
		Host:     []string{"*.example.com"},
		Header:   map[string][]string{"Accept": {"text/*"}},
		Query:    map[string][]string{"v": {"2"}},
		ClientIP: config.Prefixes{netip.MustParsePrefix("192.0.2.0/24")},
		Listed:   []config.Listed{{Part: "cookie:id", File: listFile(t, "7")}},
		Not:      []config.Match{{Method: []string{"POST"}}},
	})
	headers := http.Header{"Accept": {"image/png,text/css"}, "Cookie": {"a=1; id=7"}}
	if n := testing.AllocsPerRun(100, func() {
		r := request.Request{Method: "GET", Host: "www.example.com:443", Target: "/assets/index-BxT3.js?a=1&v=2", Headers: headers, JoinedHeaders: true}
		if !set.Matches(&r, client) {
			t.Fatal("no match")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
