package request

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

func part(t testing.TB, s string) Part {
	t.Helper()
	p, err := ParsePart(s)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEveryTargetHasAPath(t *testing.T) {
	for target, want := range map[string]string{
		"/a/B/?x=/../y":            "/a/b/",
		"//a/./%2e%2E/%42//":       "/b/",
		"/%2561":                   "/%61",
		"/.well-known/a":           "/.well-known/a",
		"/a%zz%61%6":               "/a%zza%6",
		"/\xffÉ":                   "/\uFFFDé",
		"HTTP://user@host:80//a?b": "/a",
		"http://host?/a":           "/",
		"http:/a":                  "/a",
		"/go/http://host/a":        "/go/http:/host/a",
		"x:http://host/a":          "/a",
		"?a":                       "/",
		"*":                        "*",
		"":                         "",
	} {
		if got := (&Request{Target: target}).Path(); got != want {
			t.Errorf("%q has the path %q, want %q", target, got, want)
		}
	}
}

func TestPartsReadTheirValues(t *testing.T) {
	r := Request{
		Method: "POST", Host: "Example.COM:443", Target: "/A?q=a+b&bad=%zz&%71=%32&q=3;4&Q=5",
		Headers:     http.Header{"X-Key": {"a", "b"}, "Cookie": {"id=1; ID=2", "id=3"}},
		Placeholder: func(name string) string { return "<" + name + ">" },
	}
	for text, want := range map[string]string{
		"client_ip": "", "global": "", "host": "example.com", "path": "/a", "method": "POST",
		"header:x-KEY": "a,b", "header:Host": "Example.COM:443", "header:None": "", "cookie:id": "1,3", "cookie:none": "",
		"query:q": "a b,2,3;4", "query:bad": "%zz", "fingerprint": "", "{http.auth.user.id}": "<http.auth.user.id>",
	} {
		if got := r.Value(part(t, text)); got != want {
			t.Errorf("%s is %q, want %q", text, got, want)
		}
		if got := new(Request).Value(part(t, text)); got != "" {
			t.Errorf("%s of an empty request is %q", text, got)
		}
		if p := part(t, text); part(t, p.String()) != p {
			t.Errorf("%s is spelt %s", text, p)
		}
	}
}

func TestBadPartsSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"": "unknown part", "ip": "unknown part", "host:a": "unknown part", "{}": "unknown part", "{a}{b}": "unknown part",
		"header": "write header:<name>", "query:": "write query:<name>", "header:X Y": "not a valid header", "cookie:a=b": "not a valid cookie",
	} {
		if _, err := ParsePart(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestCookiesReadAlikeInSeparateAndJoinedLines(t *testing.T) {
	for _, c := range []struct{ lines, want []string }{
		{[]string{"a=1;id=2; b=3"}, []string{"2"}},
		{[]string{"a=1", "id=2", "b=3; id=4"}, []string{"2", "4"}},
		{[]string{`id="2"; xid=3; a=id=4; id`}, []string{"2", ""}},
		{[]string{`id={"a":1,"b":2}`, "b=3"}, []string{`{"a":1,"b":2}`}},
		{[]string{"id=YQ==, id=Yg=="}, []string{"YQ==", "Yg=="}},
		{[]string{"", ";;,,=", "id=2"}, []string{"2"}},
	} {
		for _, lines := range [][]string{c.lines, {strings.Join(c.lines, ",")}} {
			r := Request{Headers: http.Header{"Cookie": lines}}
			if got := slices.Collect(r.Cookies("id")); !slices.Equal(got, c.want) {
				t.Errorf("%q has %q, want %q", lines, got, c.want)
			}
		}
	}
}

func TestAFingerprintFollowsTheBrowserAndNotTheResource(t *testing.T) {
	of := func(h http.Header) string { return (&Request{Headers: h}).Value(Part{Kind: Fingerprint}) }
	page := of(http.Header{"User-Agent": {"ab"}, "Accept-Language": {"en"}, "Accept": {"text/html"}, "Accept-Encoding": {"br"}})
	if video := of(http.Header{"User-Agent": {"ab"}, "Accept-Language": {"en"}, "Accept": {"*/*"}, "Accept-Encoding": {"identity"}}); video != page || len(page) != 16 {
		t.Errorf("the page has %q and its video %q", page, video)
	}
	for _, other := range []http.Header{
		{"User-Agent": {"a"}, "Accept-Language": {"ben"}},
		{"User-Agent": {"ab"}, "Accept-Language": {"en"}, "Sec-Ch-Ua-Mobile": {"?1"}},
	} {
		if of(other) == page {
			t.Errorf("%v has the same fingerprint", other)
		}
	}
}

func TestANavigationIsAGetThatAcceptsHTML(t *testing.T) {
	for line, want := range map[string]bool{
		"GET text/html,application/xhtml+xml,*/*;q=0.8": true,
		"GET image/png, TEXT/HTML ; q=0.1":              true,
		"GET text/html; q=0.0":                          false,
		"GET text/htmlish":                              false,
		"GET */*":                                       false,
		"POST text/html":                                false,
	} {
		method, offers, _ := strings.Cut(line, " ")
		if r := (Request{Method: method, Headers: http.Header{"Accept": {offers}}}); r.Navigation() != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

var forwardedFor = HeaderName("x-forwarded-for")

func trustTen() *lists.Addresses {
	return lists.NewAddresses([]netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, nil)
}

func TestTheClientIsTheFirstUntrustedAddressFromTheRight(t *testing.T) {
	for _, c := range []struct{ name, peer, lines, want string }{
		{"untrusted peer", "::ffff:192.0.2.9", "192.0.2.1", "192.0.2.9"},
		{"mapped trusted peer", "::ffff:10.0.0.1", "192.0.2.1", "192.0.2.1"},
		{"unix socket", "", "192.0.2.1", "192.0.2.1"},
		{"forged entries", "10.0.0.1", "junk, 10.0.0.5, 203.0.113.1, 192.0.2.1 ,\t10.0.0.2", "192.0.2.1"},
		{"several lines", "10.0.0.1", "203.0.113.1\n192.0.2.1, 10.0.0.3\n10.0.0.2", "192.0.2.1"},
		{"all trusted", "10.0.0.1", "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"port", "10.0.0.1", "192.0.2.1:4711", "192.0.2.1"},
		{"brackets", "10.0.0.1", "[2001:db8::1]", "2001:db8::1"},
		{"brackets, zone and port", "10.0.0.1", "[fe80::1%eth0]:4711", "fe80::1"},
		{"mapped", "10.0.0.1", "::ffff:192.0.2.1, ::ffff:10.0.0.2", "192.0.2.1"},
		{"no header", "10.0.0.1", "", "10.0.0.1"},
		{"malformed", "10.0.0.1", "203.0.113.1, unknown, 10.0.0.2", "10.0.0.1"},
		{"empty entry", "10.0.0.1", "203.0.113.1,", "10.0.0.1"},
		{"huge forgery", "10.0.0.1", strings.Repeat("x", 1<<20) + ",192.0.2.1", "192.0.2.1"},
		{"overlong entry", "10.0.0.1", "x" + strings.Repeat(" ", 200) + "192.0.2.1", "10.0.0.1"},
		{"endless chain", "10.0.0.1", "192.0.2.1" + strings.Repeat(",10.0.0.2", 1000), "10.0.0.2"},
	} {
		r := Request{}
		r.Peer, _ = netip.ParseAddr(c.peer)
		if c.lines != "" {
			r.Headers = http.Header{"X-Forwarded-For": strings.Split(c.lines, "\n")}
		}
		if got, _ := r.Forwarded(forwardedFor, trustTen()); got.String() != c.want {
			t.Errorf("%s: %v, want %s", c.name, got, c.want)
		}
	}
}

func TestEachProxyIsAskedInItsOwnHeader(t *testing.T) {
	cdn := lists.NewAddresses([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}, nil)
	proxies := Proxies{{forwardedFor, trustTen()}, {HeaderName("X-Cdn"), cdn}}
	for _, c := range []struct{ name, peer, forwarded, cdn, want, malformed string }{
		{"the longest prefix", "10.1.0.1", "192.0.2.1", "192.0.2.2", "192.0.2.2", ""},
		{"not through the CDN", "10.0.0.1", "10.1.0.1, 192.0.2.1", "192.0.2.2", "192.0.2.1", ""},
		{"a chain", "10.0.0.1", "192.0.2.1, 10.1.0.1, 10.0.0.2", "192.0.2.2", "192.0.2.2", ""},
		{"a circle", "10.0.0.1", "192.0.2.1, 10.1.0.1", "10.0.0.2", "10.0.0.2", ""},
		{"malformed", "10.0.0.1", "192.0.2.1, 10.1.0.1", "unknown", "10.1.0.1", "x-cdn"},
	} {
		r := Request{Peer: netip.MustParseAddr(c.peer), Headers: http.Header{"X-Forwarded-For": {c.forwarded}, "X-Cdn": {c.cdn}}}
		if got, malformed := proxies.Client(&r); got.String() != c.want || malformed.Lower != c.malformed {
			t.Errorf("%s: %v and %q, want %s", c.name, got, malformed.Lower, c.want)
		}
	}
}

func TestCloudFrontsHeaderEndsInAPort(t *testing.T) {
	for value, want := range map[string]string{
		"2001:db8:1:1:a:b:c:d:46532": "2001:db8:1:1:a:b:c:d",
		"2001:db8::1:443":            "2001:db8::1",
		"[2001:db8::1]:443":          "2001:db8::1",
		"192.0.2.1:46532":            "192.0.2.1",
	} {
		r := Request{Peer: netip.MustParseAddr("10.0.0.1"), Headers: http.Header{"Cloudfront-Viewer-Address": {value}}}
		if got, malformed := r.Forwarded(HeaderName("CloudFront-Viewer-Address"), trustTen()); got.String() != want || malformed {
			t.Errorf("%s is %v, want %s", value, got, want)
		}
	}
}

func TestAnOrdinaryRequestAllocatesNothing(t *testing.T) {
	trusted, peer := trustTen(), netip.MustParseAddr("10.0.0.1")
	headers := http.Header{"X-Forwarded-For": {"2001:db8::1, 10.0.0.2"}, "Cookie": {"a=1; id=7"}, "Accept": {"text/html"}, "User-Agent": {"a"}, "Authorization": {"Bearer t"}}
	parts := []Part{part(t, "host"), part(t, "path"), part(t, "header:accept"), part(t, "header:authorization"), part(t, "cookie:id"), part(t, "query:q")}
	if n := testing.AllocsPerRun(100, func() {
		r := Request{Peer: peer, Method: "GET", Host: "example.com", Target: "/a/b.css?q=1", Headers: headers}
		var buffer [16]byte
		if client, _ := r.Forwarded(forwardedFor, trusted); !client.Is6() || !r.Navigation() || len(r.AppendFingerprint(buffer[:0])) == 0 {
			t.Fatal("misread")
		}
		for _, p := range parts {
			if r.Value(p) == "" {
				t.Fatalf("no %s", p)
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzRequest puts one text in every place, and holds the results to the standard library's.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{"/a/../%41?q=1+2&q=%zz", "http://h//a", "*", "[::1]:80", "a.test.:80", "id=1,id=2; a", "10.0.0.2,\xff", "/a%2F b", "x:", "x:http://h/a"} {
		f.Add(seed)
	}
	trusted := trustTen()
	f.Fuzz(func(t *testing.T, s string) {
		raw := Request{Method: "GET", Host: s, Target: s, Headers: http.Header{"Cookie": {s}, "Accept": {s}, "X-Forwarded-For": {s}}}
		raw.Navigation()
		if client, _ := raw.Forwarded(forwardedFor, trusted); client.Zone() != "" || client.Is4In6() {
			t.Errorf("client %v", client)
		}
		if v := raw.Value(part(t, "cookie:id")); strings.Contains(v, ";") {
			t.Errorf("cookie %q", v)
		}
		if p := raw.Path(); strings.Contains(p, "//") || strings.Contains(p, "/../") || strings.Contains(p, "/./") {
			t.Errorf("path %q", p)
		}
		if host, _, err := net.SplitHostPort(s); err == nil && raw.Hostname() != strings.TrimSuffix(strings.ToLower(host), ".") {
			t.Errorf("host %q, want %q", raw.Hostname(), host)
		}
		if u, err := url.ParseRequestURI(s); err == nil {
			parsed := Request{URL: u}
			if raw.Path() != parsed.Path() || raw.EscapedPath() != parsed.EscapedPath() {
				t.Errorf("raw %q and %q, parsed %q and %q", raw.Path(), raw.EscapedPath(), parsed.Path(), parsed.EscapedPath())
			}
			want, err := url.ParseQuery(u.RawQuery)
			if got := slices.Collect(raw.Query("q")); err == nil && !slices.Equal(got, want["q"]) {
				t.Errorf("query %q, want %q", got, want["q"])
			}
		}
	})
}
