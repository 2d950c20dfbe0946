package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// caddyBed is a Caddy on a stopped clock. In its configs, ":PORT" and ":OTHER" stand for two free ports.
type caddyBed struct {
	*testbed.CaddyProcess
	t           *testing.T
	addr, other string
	clock       *testbed.Clock
}

func caddyStart(t *testing.T, global, sites string) *caddyBed {
	t.Helper()
	b := &caddyBed{t: t, addr: testbed.FreeAddr(t), other: testbed.FreeAddr(t), clock: testbed.NewClock(t)}
	b.CaddyProcess = testbed.StartCaddy(t, testbed.CaddyOptions{Global: b.expand(global), Sites: b.expand(sites), Clock: b.clock})
	t.Cleanup(func() {
		if strings.Contains(b.Log(), "panic") {
			t.Error("Caddy panicked")
		}
	})
	return b
}

// expand also turns "; " into a new line, and puts braces where a Caddyfile needs them.
func (b *caddyBed) expand(text string) string {
	port := func(addr string) string { return addr[strings.LastIndex(addr, ":"):] }
	return strings.NewReplacer(":PORT", port(b.addr), ":OTHER", port(b.other), "; ", "\n", "{ ", "{\n", " }", "\n}").Replace(text)
}

func (b *caddyBed) reload(global, sites string) {
	b.t.Helper()
	if err := b.Reload(b.expand(global), b.expand(sites)); err != nil {
		b.t.Fatal(err)
	}
}

// send uses a connection of its own. Just after a reload Caddy's old server may
// still accept it and hang up before any handler runs, so that is tried again.
func (b *caddyBed) send(addr string, r testbed.Request) testbed.Response {
	b.t.Helper()
	client := testbed.NewClient()
	defer client.Close()
	resp, err := client.Do(addr, r)
	for tries := 0; tries < 10 && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)); tries++ {
		resp, err = client.Do(addr, r)
	}
	if err != nil {
		b.t.Fatal(err)
	}
	return resp
}

// expect sends r once for each status that it wants, and returns the last response.
func (b *caddyBed) expect(r testbed.Request, statuses ...int) (last testbed.Response) {
	b.t.Helper()
	for i, want := range statuses {
		if last = b.send(b.addr, r); last.Status != want {
			b.t.Fatalf("request %d of %+v got %d %q; want %v", i+1, r, last.Status, last.Body, statuses)
		}
	}
	return last
}

// get is expect for "host/path".
func (b *caddyBed) get(url string, statuses ...int) testbed.Response {
	b.t.Helper()
	host, path, _ := strings.Cut(url, "/")
	return b.expect(testbed.Request{Host: host, Path: "/" + path}, statuses...)
}

func (b *caddyBed) metric(line string) {
	b.t.Helper()
	if got := b.send(b.Admin, testbed.Request{Path: "/metrics"}).Body; !strings.Contains(got, line+"\n") {
		b.t.Fatalf("the metrics lack %s:\n%s", line, got)
	}
}

func (b *caddyBed) command(args ...string) (string, error) {
	b.t.Helper()
	cmd := exec.CommandContext(b.t.Context(), testbed.Program(b.t, "caddy"), args...)
	home := b.t.TempDir()
	cmd.Env = append(os.Environ(), "CADDY_ADMIN="+b.Admin, "XDG_DATA_HOME="+home, "XDG_CONFIG_HOME="+home)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestCaddyDirectiveForms(t *testing.T) {
	t.Parallel()
	b := caddyStart(t, `ccguard { policy shared { rule r { sliding_log 3/1m } } }`, `
http://rate.test:PORT { respond ok; redir /old /new; ccguard 4/1m; ccguard /login 1/1m }
http://one.test:PORT { ccguard shared; ccguard /twice shared; handle_errors { ccguard shared; respond sorry 418 }; error /twice 500 }
http://two.test:PORT { ccguard shared }
http://block.test:PORT { @post method POST; ccguard @post { quota_headers legacy; rule user { key {header.X-User}; sliding_log 1/1m } } }
http://auth.test:PORT { route { vars user {query.name}; ccguard { rule user { key {vars.user} {no.such}; sliding_log 1/1m } } } }`)

	b.get("rate.test/login", 200, 429, 429)
	b.get("rate.test/old", 302, 302, 302, 429) // before redir, and the refused logins were never counted here

	b.get("one.test/twice", 418, 418) // three directives, one count
	b.get("two.test/", 200, 429)

	user := func(name string) testbed.Request {
		return testbed.Request{Host: "block.test", Method: http.MethodPost, Header: http.Header{"X-User": {name}}}
	}
	b.expect(user("a"), 200, 429)
	if got := b.expect(user("b"), 200).Header.Get("X-RateLimit-Limit"); got != "1" {
		t.Errorf("X-RateLimit-Limit is %q", got)
	}
	b.get("block.test/", 200, 200)
	b.get("auth.test/?name=a", 200, 429)
	b.get("auth.test/?name=b", 200)
	b.expect(testbed.Request{Host: "auth.test", Path: "/?name=a", Peer: "127.0.0.2"}, 200) // an absent part is the address
}

func TestCaddyErrorRoutesAndPlaceholders(t *testing.T) {
	t.Parallel()
	b := caddyStart(t, "", `http://:PORT {
log
log_append verdict {http.ccguard.verdict}
log_append rule {http.ccguard.rule}
log_append shadow {http.ccguard.shadow}
ccguard /routed 1/1m { error_routes }
ccguard /direct 1/1m
ccguard /challenge { error_routes; rule all { action challenge } }
ccguard /shadow { rule trial { sliding_log 1/1m; shadow } }
handle_errors { respond "{err.status_code}:{http.ccguard.verdict}:{http.ccguard.rule}" }
}`)
	if r := b.get("/routed", 200, 429); r.Body != "429:reject:limit" || r.RetryAfter < 60 || r.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("through error routes: %+v", r)
	}
	if r := b.get("/direct", 200, 429); !strings.HasPrefix(r.Body, "Too Many Requests") {
		t.Errorf("without error_routes: %q", r.Body)
	}
	if r := b.get("/challenge", 429); r.Body != "429:challenge:all" {
		t.Errorf("an API call over a challenge rule: %q", r.Body)
	}
	if r := b.expect(testbed.Request{Path: "/challenge", Header: http.Header{"Accept": {"text/html"}}}, 429); !strings.Contains(r.Body, "<script") {
		t.Errorf("error_routes replaced the challenge with %q", r.Body)
	}
	b.get("/shadow", 200, 200)
	b.WaitLog(`"shadow":"reject"`)
	b.WaitLog(`"rule":"trial"`)
	b.WaitLog(`"verdict":"reject"`)
}

func TestCaddyInlineDirectivesKeepTheirOwnCounts(t *testing.T) {
	t.Parallel()
	const sites = `(limit) { ccguard 2/1m }
&(guarded) { ccguard 2/1m }
%s
http://a.test:PORT, http://copy.test:OTHER { import limit }
http://b.test:PORT { import limit }
http://c.test:PORT { %s; handle /x { import limit }; handle /y { import limit }; @z not path /x /y /w /v; ccguard @z 2/1m }
http://d.test:PORT { %s; ccguard { rule kept { sliding_log 2/1m }; rule edited { sliding_log %s } } }
http://e.test:PORT { invoke guarded }`
	b := caddyStart(t, "", fmt.Sprintf(sites, "", "", "", "50/1m"))
	old := []string{"a.test/", "b.test/", "c.test/x", "c.test/y", "c.test/z", "d.test/", "e.test/"}
	for _, url := range old {
		b.get(url, 200, 200, 429)
	}
	if r := b.send(b.other, testbed.Request{Host: "copy.test"}); r.Status != http.StatusTooManyRequests {
		t.Errorf("one directive has other counts on its site's other port: %d", r.Status)
	}

	b.reload("", fmt.Sprintf(sites, "http://0.test:PORT { import limit }",
		"handle /w { import limit }; @v not path /x /y /z /w; ccguard @v 2/1m", "ccguard { rule kept { sliding_log 9/1h } }", "60/1m"))
	for _, url := range []string{"0.test/", "c.test/w", "c.test/v"} {
		b.get(url, 200, 200, 429)
	}
	for _, url := range old {
		b.get(url, 429)
	}
}

func TestCaddySoleSiteKeepsCountsWhenAnotherJoins(t *testing.T) {
	t.Parallel()
	const site = `http://:PORT { ccguard /a 1/1m; ccguard 2/1m }`
	b := caddyStart(t, "", site)
	b.get("/a", 200, 429)
	b.reload("", "http://new.test:PORT { ccguard /a 1/1m }\n"+site)
	b.get("/a", 429)
	b.get("/", 200, 429)
	b.get("new.test/a", 200, 429)
}

func TestCaddyJSON(t *testing.T) {
	t.Parallel()
	b := caddyStart(t, "", "")
	const inline = `{"handler":"ccguard","inline":{"rules":[{"name":"r","algorithm":"sliding_log","rate":"1/1m"}]}}`
	route := func(host, handlers string) string {
		return fmt.Sprintf(`{"match":[{"host":[%q]}],"handle":[%s],"terminal":true}`, host, handlers)
	}
	load := func(routes ...string) testbed.Response {
		return b.send(b.Admin, testbed.Request{Method: http.MethodPost, Path: "/load", Header: http.Header{"Content-Type": {"application/json"}}, Body: fmt.Sprintf(`{
			"admin":{"listen":%q,"config":{"persist":false}},
			"apps":{
				"ccguard":{"policies":[{"name":"api","deny":["127.0.0.2"]}]},
				"http":{"servers":{"s":{"listen":[%q],"automatic_https":{"disable":true},"routes":[%s]}}}}}`, b.Admin, b.addr, strings.Join(routes, ","))})
	}
	routes := []string{route("a.test", inline), route("b.test", `{"handler":"subroute","routes":[{"handle":[`+inline+`]}]}`), route("api.test", `{"handler":"ccguard","policy":"api"}`)}
	if r := load(routes...); r.Status != http.StatusOK {
		t.Fatal(r.Body)
	}
	b.get("a.test/", 200, 429)
	b.get("b.test/", 200, 429)
	b.expect(testbed.Request{Host: "api.test", Peer: "127.0.0.2"}, 403)
	if r := load(append([]string{route("first.test", inline)}, routes...)...); r.Status != http.StatusOK {
		t.Fatal(r.Body)
	}
	b.get("first.test/", 200, 429)
	b.get("b.test/", 429)

	for handler, want := range map[string]string{
		`{"handler":"ccguard"}`:                     "give either",
		`{"handler":"ccguard","policy":"apj"}`:      "did you mean",
		`{"handler":"ccguard","rate":"5/s"}`:        "unknown field",
		strings.Replace(inline, "1/1m", "1/1ms", 1): "from 10ms",
	} {
		if r := load(route("a.test", handler)); !strings.Contains(r.Body, want) {
			t.Errorf("%s: got %d %s; want %q", handler, r.Status, r.Body, want)
		}
	}
	b.get("a.test/", 429)
}

func TestCaddyReloads(t *testing.T) {
	t.Parallel()
	const global, sites = `ccguard { policy p { rule r { sliding_window %d/1m } } }`,
		`http://named.test:PORT { ccguard p }; http://inline.test:PORT { ccguard { rule r { sliding_log %d/1m; ban 1h { after 1 } } } }`
	b := caddyStart(t, fmt.Sprintf(global, 2), fmt.Sprintf(sites, 1))
	b.get("named.test/", 200, 200, 429)
	b.get("inline.test/", 200, 429)

	// One load fails while provisioning, and one, on a port that is taken, while starting.
	for _, broken := range []string{"deny_file missing.txt", "} \n admin " + testbed.StartOrigin(t, nil).Addr + "\n policy q {"} {
		if b.Reload(b.expand("ccguard { policy p { rule r { sliding_window 100/1m }\n"+broken+"\n} }"), b.expand(fmt.Sprintf(sites, 1))) == nil {
			t.Fatalf("%q was loaded", broken)
		}
		b.get("named.test/", 429)
	}

	b.reload("log { format console }; "+fmt.Sprintf(global, 3), fmt.Sprintf(sites, 50))
	b.get("named.test/", 200, 429)
	if r := b.get("inline.test/", 429); r.RetryAfter != 3600 {
		t.Errorf("after a new limit, the ban has %d s to run", r.RetryAfter)
	}
	b.metric(`ccguard_requests_total{policy="p",rule="r",verdict="reject"} 4`)
	b.expect(testbed.Request{Host: "inline.test", Peer: "127.0.0.2"}, 200)

	if out, err := b.command("ccguard", "ban", "127.0.0.2", "1h"); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.expect(testbed.Request{Host: "inline.test", Peer: "127.0.0.2"}, 429)
	b.WaitLog("\tccguard\tbanned\t") // in the new config's log format

	b.reload("", "http://:PORT { respond ok }")
	if r := b.send(b.Admin, testbed.Request{Path: "/ccguard/status"}); r.Status != http.StatusNotFound {
		t.Errorf("without ccguard, its API answers %d", r.Status)
	}
	b.reload(fmt.Sprintf(global, 3), fmt.Sprintf(sites, 50))
	b.get("inline.test/", 429)
}

func TestCaddyCommands(t *testing.T) {
	t.Parallel()
	state := t.TempDir() + "/state"
	b := caddyStart(t, "debug; ccguard { admin 127.0.0.1:OTHER }", `http://shop.test:PORT { ccguard /login { rule guess { sliding_log 1/1m; ban 1h { after 1 } } } }`)
	b.get("shop.test/login", 200, 429)
	b.WaitLog(`"name":"ccguard_banned"`) // at level debug, Caddy logs each event
	name := b.expand("http://shop.test:PORT /login")
	b.metric(fmt.Sprintf(`ccguard_requests_total{policy=%q,rule="guess",verdict="banned"} 1`, name))

	text, err := os.ReadFile(b.Caddyfile)
	if err != nil {
		t.Fatal(err)
	}
	// Its admin listener is taken by the running Caddy, so neither command can be binding it.
	config := testbed.WriteFile(t, t.TempDir()+"/site", strings.Replace(string(text), "ccguard {", "ccguard {\nstate_dir "+state, 1))
	entry := `192.0.2.1 - - [01/Jan/2026:00:00:00 +0000] "GET %s HTTP/1.1" 200 1` + "\n"
	log := testbed.WriteFile(t, t.TempDir()+"/access.log", fmt.Sprintf(strings.Repeat(entry, 3), "/login", "/other", "/login"))
	for _, c := range []struct {
		want string
		args []string
	}{
		{"Valid configuration", []string{"validate", "--adapter", "caddyfile", "--config", config}},
		{"policy " + name, []string{"ccguard", "check", "--config", config}},
		{"2\tallow\t-\t0\n3\tbanned\tguess", []string{"ccguard", "replay", "--decisions", "--config", config, log}},
		{"127.0.0.1", []string{"ccguard", "bans", "--policy", name}},
		{"127.0.0.1", []string{"ccguard", "unban", "127.0.0.1"}},
	} {
		if out, err := b.command(c.args...); err != nil || !strings.Contains(out, c.want) {
			t.Errorf("caddy %s: %v; want %q in:\n%s", c.args, err, c.want, out)
		}
	}
	b.get("shop.test/login", 200)
	if _, err := os.Stat(state); err == nil {
		t.Error("a command made state_dir")
	}
	if out, err := b.command("ccguard", "chekc"); err == nil {
		t.Errorf("a misspelt command succeeded:\n%s", out)
	}
}

func TestCaddyClientAddress(t *testing.T) {
	t.Parallel()
	const servers, site = `servers { trusted_proxies static 127.0.0.1/32; %s }`, `http://:PORT { ccguard { rule r { sliding_log 1/1m; ban 1h { after 1 } } } }`
	b := caddyStart(t, fmt.Sprintf(servers, "trusted_proxies_strict"), site)
	b.expect(testbed.Request{Client: "198.51.100.1, 192.0.2.1"}, 200)
	b.expect(testbed.Request{Client: "198.51.100.2, ::ffff:192.0.2.1"}, 429)
	b.expect(testbed.Request{Client: "192.0.2.2"}, 200)
	b.expect(testbed.Request{Client: "192.0.2.3", Peer: "127.0.0.2"}, 200)
	b.expect(testbed.Request{Client: "192.0.2.4", Peer: "127.0.0.2"}, 429)
	if r := b.get("/", 200, 429); r.RetryAfter > 60 {
		t.Errorf("the proxy itself was banned for %d s", r.RetryAfter)
	}

	b.reload(fmt.Sprintf(servers, "")+"; ccguard { trusted_proxies 127.0.0.3 }", site)
	b.expect(testbed.Request{Client: "192.0.2.5"}, 429) // ccguard's own list replaces Caddy's
	b.expect(testbed.Request{Client: "192.0.2.5", Peer: "127.0.0.3"}, 200)
	b.reload("", site)
	if strings.Contains(b.Log(), "forgeable") {
		t.Error("a sound config drew the warning")
	}
	b.reload(fmt.Sprintf(servers, ""), site)
	b.WaitLog("client_ip is forgeable")
}
