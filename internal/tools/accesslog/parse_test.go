package accesslog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// describe writes what an entry says, leaving out what it does not.
func describe(e *Entry) string {
	text := fmt.Sprintf("%s %s %s %d", e.Time.Format("15:04:05.999999"), e.Method, e.Target, e.Status)
	add := func(name, value string, present bool) {
		if present && value != "" {
			text += " " + name + "=" + value
		}
	}
	add("peer", e.Peer.String(), e.Peer.IsValid() && e.PeerName == "")
	add("name", e.PeerName, true)
	add("client", e.Client.String(), e.Client.IsValid() && e.Client != e.Peer)
	add("host", e.Host, true)
	add("took", e.Latency.String(), e.Latency != Untimed)
	add("from", e.Referer, true)
	add("agent", e.UserAgent, true)
	add("for", e.ForwardedFor, true)
	return text
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var fixtures = map[string]struct {
	formats []Format
	other   int64
	want    []string
}{
	"combined.log": {[]Format{Combined, Common}, 0, []string{
		"13:31:20 GET / 200 peer=192.0.2.1 agent=Mozilla/5.0 (X11; Linux x86_64) Firefox/143.0",
		"13:31:21 GET /café.png 200 peer=192.0.2.1 from=https://example.com/ agent=Mozilla/5.0 (X11; Linux x86_64) Firefox/143.0",
		"13:31:22 GET /app.css 304 peer=192.0.2.1 from=https://example.com/ agent=Mozilla/5.0 (X11; Linux x86_64) Firefox/143.0",
		"13:31:23   400 peer=198.51.100.7",
		"13:31:24 POST /login 401 name=crawler.example.net",
		`13:31:25 GET /?q="a" 200 peer=10.0.0.2 agent=say "hi" for=203.0.113.9`,
	}},
	"caddy.log": {[]Format{CaddyJSON}, 2, []string{
		"13:31:22 POST /b 502 peer=10.0.0.2 client=203.0.113.9 host=example.com took=2s for=203.0.113.9",
		"13:31:23.25 GET /a?b=1 200 peer=192.0.2.1 host=example.com took=500ms agent=curl/8",
		"13:31:24.999999 GET / 0 peer=2001:db8::1 host=other.example took=1µs",
	}},
	"envoy.log": {[]Format{EnvoyText, IstioText}, 2, []string{
		"13:31:23.251 GET / 200 peer=192.0.2.1 host=example.com took=4ms agent=curl/8 for=192.0.2.1",
		"13:31:24 GET /a 404 host=example.com took=0s",
		"13:31:25.5 POST /b 201 peer=10.0.0.2 host=api:8000 took=20ms agent=curl/8 for=203.0.113.9",
	}},
	"caddy-console.log": {[]Format{CaddyConsole}, 2, []string{
		"13:31:21.25 GET /a 200 peer=192.0.2.1 host=example.com took=500ms agent=curl/8",
		"13:31:22 POST /b 502 peer=10.0.0.2 took=0s",
	}},
	"nginx-json.log": {[]Format{FlatJSON}, 0, []string{
		"13:31:20 GET /a?b=1 200 peer=192.0.2.1 agent=curl/8",
		"13:31:22.25 POST /b 502 peer=10.0.0.2 host=example.com took=250ms for=203.0.113.9",
		`13:31:23 GET /c?d=1 404 peer=2001:db8::1 agent=say "hi"`,
		"13:31:24   400 peer=198.51.100.7",
	}},
	"traefik.log": {[]Format{TraefikJSON}, 1, []string{
		"13:31:20.25 GET /a?b=1 200 peer=192.0.2.1 host=example.com took=4ms agent=curl/8",
		"13:31:21.5 POST /b 502 peer=2001:db8::1 host=example.com took=2s for=203.0.113.9",
	}},
	"haproxy.log": {[]Format{HAProxy}, 0, []string{
		"13:31:20.25 GET /a?b=1 200 peer=192.0.2.1 took=34ms",
		"13:31:21 POST /login 401 peer=2001:db8::1 host=example.com took=5ms",
		"13:31:22   0 peer=198.51.100.7 took=8ms",
	}},
	"alb.log": {[]Format{ALB}, 0, []string{
		`13:31:20.45 GET /a?b=1 200 peer=192.0.2.1 host=example.com:443 took=50ms agent=say "hi"`,
		"13:31:21 POST /b 503 peer=2001:db8::1 host=example.com:443 took=1s",
		"13:31:23 GET / 404 peer=192.0.2.2 host=example.com:80 took=100ms agent=curl/8",
	}},
	"proxy-manager.log": {[]Format{ProxyManager}, 0, []string{
		"13:31:20 GET /a?b=1 200 peer=192.0.2.1 host=example.com from=https://example.com/ agent=Mozilla/5.0 (X11; Linux x86_64)",
		`13:31:21 POST /b 200 peer=2001:db8::1 host=example.com agent=say "hi"`,
		"13:31:22 GET /.env 444 peer=198.51.100.7 host=203.0.113.5 agent=curl/8",
		"13:31:23   400 peer=198.51.100.7 host=localhost",
	}},
	"gateway.log": {[]Format{EnvoyGateway}, 1, []string{
		"13:31:23.251 GET /a?b=1 200 peer=192.0.2.1 host=example.com took=7ms agent=curl/8 for=192.0.2.1",
		"13:31:24 POST /b 503 peer=2001:db8::1 host=example.com took=12ms",
	}},
}

func TestEveryFormatHoweverSaved(t *testing.T) {
	savings := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"byte-order mark":  func(s string) string { return "\ufeff" + s },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blanks":           func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n\n") },
		"gzip":             gzipped,
		"two gzip members": func(s string) string { return gzipped(s[:100]) + gzipped(s[100:]) },
	}
	for name, f := range fixtures {
		for saving, save := range savings {
			entries, stats, err := readAll(save(fixture(t, name)))
			var got []string
			for _, e := range entries {
				got = append(got, describe(&e))
			}
			if err != nil || !slices.Equal(got, f.want) || !slices.Equal(stats.Formats, f.formats) || stats.Other != f.other || stats.Unreadable != 0 {
				t.Errorf("%s, %s: error %v, %+v, entries:\n%s", name, saving, err, stats, strings.Join(got, "\n"))
			}
		}
	}
}

const (
	stamp     = "[01/Oct/2025:13:31:20 +0000]"
	envoyHead = `[2025-10-01T13:31:20.000Z] "GET / HTTP/1.1" 200 - 0 1 2 - `
)

func caddyAt(members string) string {
	return `{"logger":"http.log.access",` + members + `,"request":{"remote_addr":"192.0.2.1:99","method":"GET","uri":"/"},"status":200}`
}

var oddLines = []struct {
	line, want string
	err        error
}{
	{line: `192.0.2.1 - - ` + stamp + ` "-" 408 -`, want: "13:31:20   408 peer=192.0.2.1"},
	{line: `192.0.2.1 - - ` + stamp + ` "" 400 0 "-" "-"`, want: "13:31:20   400 peer=192.0.2.1"},
	{line: `192.0.2.1 - - ` + stamp + ` "t3 12.1.2\n" 400 0`, want: "13:31:20   400 peer=192.0.2.1"},
	{line: `192.0.2.1 - - ` + stamp + ` "GET /old" 200 0`, want: "13:31:20 GET /old 200 peer=192.0.2.1"},
	{line: `192.0.2.1 - - ` + stamp + ` "GET /a b HTTP/1.1" 400 0`, want: "13:31:20 GET /a b 400 peer=192.0.2.1"},
	{line: `192.0.2.1 - - ` + stamp + ` "GET http://a.example/x?y HTTP/1.1" 200 0`, want: "13:31:20 GET /x?y 200 peer=192.0.2.1 host=a.example"},
	{line: `192.0.2.1 - - ` + stamp + ` "GET http://a.example/x" 200 0`, want: "13:31:20 GET /x 200 peer=192.0.2.1 host=a.example"},
	{line: `192.0.2.1 - - [2025-10-01T15:31:20+02:00] "GET /a HTTP/1.1" 200 0 "-" "a b" "-"`, want: "13:31:20 GET /a 200 peer=192.0.2.1 agent=a b"},
	{line: `192.0.2.1 - ann [2025-10-01 13:31:20.250+00:00] "-" 400 0`, want: "13:31:20.25   400 peer=192.0.2.1"},
	{line: `::ffff:192.0.2.1 - "" ` + stamp + ` "OPTIONS * HTTP/1.0" 200 0`, want: "13:31:20 OPTIONS * 200 peer=192.0.2.1"},
	{line: `192.0.2.1 - a [01/Oct/2030:00:00:00 +0000] \"b ` + stamp + ` "GET / HTTP/1.1" 401 0`, want: "13:31:20 GET / 401 peer=192.0.2.1"},
	{line: `example.com:443 192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0 "-" "a"`, want: "13:31:20 GET / 200 peer=192.0.2.1 host=example.com:443 agent=a"},
	{line: `192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0 "-" "a\\" "0.012"`, want: `13:31:20 GET / 200 peer=192.0.2.1 agent=a\`},
	{line: `unix: - - ` + stamp + ` "GET / HTTP/1.1" 200 0 "-" "-" "192.0.2.7, 10.0.0.1"`, want: "13:31:20 GET / 200 for=192.0.2.7, 10.0.0.1"},
	{line: envoyHead + `"192.0.2.7,192.0.2.1" "a" "b" c" "id" "h" "-"`, want: `13:31:20 GET / 200 peer=192.0.2.1 host=h took=2ms agent=a" "b" c for=192.0.2.7,192.0.2.1`},
	{line: envoyHead + `"192.0.2.7" " peer=192.0.2.8 " "id" "h" "-" peer=10.0.0.1:5 verdict=-`, want: `13:31:20 GET / 200 peer=10.0.0.1 host=h took=2ms agent= peer=192.0.2.8  for=192.0.2.7`},
	{line: `[2025-10-01T13:31:20.000Z] "- - HTTP/1.1" 400 DPE 0 1 0 - "-" "-" "-" "-" "-"`, want: "13:31:20   400 took=0s"},
	{line: `{"start_time":"2025-10-01T13:31:20Z","method":"GET","path":"/a","authority":"h","user_agent":"u","x_forwarded_for":"192.0.2.1"}`, want: "13:31:20 GET /a 0 peer=192.0.2.1 host=h agent=u for=192.0.2.1"},
	{line: caddyAt(`"ts":1759325480500.5`), want: "13:31:20.5005 GET / 200 peer=192.0.2.1"},
	{line: caddyAt(`"ts":1759325480500000000`), want: "13:31:20.5 GET / 200 peer=192.0.2.1"},
	{line: caddyAt(`"ts":"2025-10-01T15:31:20.500+0200","duration":"1.5s"`), want: "13:31:19 GET / 200 peer=192.0.2.1 took=1.5s"},
	{line: caddyAt(`"ts":"2025/10/01 13:31:20.250","duration":-1`), want: "13:31:20.25 GET / 200 peer=192.0.2.1"},
	{line: `{"logger":"tls","msg":"done","request":"x","status":{"a":1}}`, err: errOther},
	{line: caddyAt(`"ts":"NaN"`), err: errTime},
	{line: `{"logger":"http.log.access","ts":17`, err: errJSON},
	{line: `{"remote_addr":"192.0.2.1"}`, err: errFormat},
	{line: `192.0.2.1 - - [01/Oct/9999:13:31:20 +0000] "GET / HTTP/1.1" 200 0`, err: errTime},
	{line: `192.0.2.1 - - [] "GET / HTTP/1.1" 200 0`, err: errTime},
	{line: `192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0 "-" "Mozi`, err: errCut},
	{line: `192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" OK 0`, err: errStatus},
	{line: `192.0.2.7, 192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200 peer=192.0.2.1 for=192.0.2.7, 192.0.2.1"},
	{line: `a.example 192.0.2.7,192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200 peer=192.0.2.1 host=a.example for=192.0.2.7,192.0.2.1"},
	{line: `Dec 07 11:05:00 web1 nginx: - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, err: errFormat},
	{line: `2030-01-01T00:00:00Z stdout F - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, err: errFormat},
	{line: `<190>1 - 10.9.9.9 - - - - 192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, err: errFormat},
	{line: `Dec 07 11:05:00 web1 nginx: - - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200"},
	{line: `laptop ident ann ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200 name=laptop"},
	{line: `{"time":"2025-10-01T13:31:20Z","who":"192.0.2.1","request":"GET / HTTP/1.1","status":200}`, err: errMember},
	{line: `{"time":"2025-10-01 15:31:20+02:00","ip":"192.0.2.1","request":"GET /","status":200}`, want: "13:31:20 GET / 200 peer=192.0.2.1"},
	{line: `{"time":"noon","remote_addr":"192.0.2.1","request":"GET / HTTP/1.1","status":200}`, err: errTime},
	{line: `Oct  1 13:31:20 web nginx: 192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200 peer=192.0.2.1"},
	{line: `access.log:192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0`, want: "13:31:20 GET / 200 peer=192.0.2.1"},
	{line: envoyHead + `"-" "cur`, err: errCut},
	{line: `[Wed Oct 01 13:31:20 2025] [core:error] something`, err: errFormat},
}

func TestOddLines(t *testing.T) {
	for _, c := range oddLines {
		var e Entry
		_, err := new(parser).parse(c.line, &e)
		if !errors.Is(err, c.err) || err == nil && describe(&e) != c.want {
			t.Errorf("%s\n got %q, %v\nwant %q, %v", c.line, describe(&e), err, c.want, c.err)
		}
	}
}

func TestRedactedCredentialsAreAbsent(t *testing.T) {
	entries, _, _ := readAll(fixture(t, "caddy.log"))
	var view View
	r := view.Request(&entries[1])
	if cookie, key := r.Header(request.HeaderName("cookie")), r.Header(request.HeaderName("x-api-key")); cookie != "" || key != "k1" {
		t.Errorf("cookie %q, key %q", cookie, key)
	}
	if entries[1].Holds&Credentials != 0 || entries[0].Holds&Credentials == 0 {
		t.Error("only the redacted line lacks credentials")
	}
}

func TestHostNamesAreSeparateNetworks(t *testing.T) {
	a, _ := StandIn("a.example").Prefix(64)
	if a.Contains(StandIn("b.example")) || !a.Contains(StandIn("a.example")) || a.Addr().IsPrivate() {
		t.Errorf("a.example is %s, b.example %s", a, StandIn("b.example"))
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é\x1b[2J\n\u202e\u009b\xff\"\\"), `é\x1b[2J\n\u202e\u009b\xff\"\\`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Printable(strings.Repeat("a", 9999)), strings.Repeat("a", maxShown)+"…"; got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzLine(f *testing.F) {
	for _, c := range oddLines {
		f.Add(c.line)
	}
	for name := range fixtures {
		for line := range strings.Lines(fixture(f, name)) {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, line string) { readsSanely(t, new(parser), line) })
}

func readsSanely(t *testing.T, p *parser, line string) {
	if line = strings.TrimSpace(line); line == "" {
		return
	}
	var e Entry
	if _, err := p.parse(line, &e); err != nil {
		return
	}
	if e.Time.Before(earliest) || e.Time.After(latest) || e.Latency < Untimed || e.Status < 0 || e.Status > 999 {
		t.Errorf("impossible request %+v", e)
	}
	shown := Printable(string(e.AppendEndpoint(nil))) + Printable(e.UserAgent)
	if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
		t.Errorf("shown as %q", shown)
	}
}
