package respond

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

const (
	browser     = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7"
	refusalPage = "<h1>Slow down</h1>"
)

type site struct {
	engine *engine.Engine
	policy *engine.Policy
	reply  Reply
}

func newSite(t testing.TB, p config.Policy) *site {
	t.Helper()
	p.Name = "default"
	p.Challenge = &config.Challenge{Difficulty: 6}
	p.Rules = []config.Rule{{Name: "gate", Action: config.ActionChallenge, Algorithm: config.SlidingLog, Rate: config.Rate{Count: 1, Window: time.Second}}}
	e := engine.New(engine.Options{})
	g, err := e.Stage(&config.Config{Policies: []config.Policy{p}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Release)
	return &site{engine: e, policy: g.Default()}
}

func (s *site) build(r *request.Request, d engine.Decision) map[string]string {
	s.reply.Build(s.engine, s.policy, r, &d)
	header := map[string]string{}
	for _, f := range s.reply.Header {
		header[strings.ToLower(f.Name)] += f.Value
	}
	return header
}

func asking(method, accept string) *request.Request {
	return &request.Request{Method: method, Host: "marked.test", Target: "/marked", Headers: http.Header{"Accept": {accept}}}
}

func TestStatusAndHeaders(t *testing.T) {
	s := newSite(t, config.Policy{})
	limited := func(seconds string) map[string]string {
		return map[string]string{"cache-control": "no-store", "content-type": textType, "retry-after": seconds}
	}
	challenged := func(header map[string]string) map[string]string {
		header["ccguard-challenge"] = "required"
		return header
	}
	for _, c := range []struct {
		verdict engine.Verdict
		wait    time.Duration
		status  int
		header  map[string]string
		body    string
	}{
		{engine.Reject, time.Nanosecond, 429, limited("1"), "Too Many Requests. Try again in 1 second.\n"},
		{engine.Allow, 0, 0, nil, ""},
		{engine.Banned, 24 * time.Hour, 429, limited("86400"), "Too Many Requests. Try again in 86400 seconds.\n"},
		{engine.Delay, time.Second, 0, nil, ""},
		{engine.Challenge, 1001 * time.Millisecond, 429, challenged(limited("2")), "Too Many Requests. Try again in 2 seconds.\n"},
		{
			engine.Challenge, 0, 429, challenged(map[string]string{"cache-control": "no-store", "content-type": textType}),
			"Too Many Requests. This site admits only browsers that have passed its check.\n",
		},
		{
			engine.Denied, 0, 403, map[string]string{"cache-control": "no-store", "content-type": textType},
			"Forbidden. This site does not accept requests from your address.\n",
		},
	} {
		header := s.build(&request.Request{}, engine.Decision{Verdict: c.verdict, Wait: c.wait})
		if s.reply.Status != c.status || !maps.Equal(header, c.header) || string(s.reply.Body) != c.body {
			t.Errorf("%v: %d %v %q", c.verdict, s.reply.Status, header, s.reply.Body)
		}
	}
}

func TestTheClientGetsAFormatThatItAskedFor(t *testing.T) {
	file := filepath.Join(t.TempDir(), "refused.html")
	if err := os.WriteFile(file, []byte(refusalPage), 0o600); err != nil {
		t.Fatal(err)
	}
	plain, paged := newSite(t, config.Policy{}), newSite(t, config.Policy{RefusalPage: file})
	grpc := &request.Request{Method: "POST", Headers: http.Header{
		"Accept": {"text/html,application/json"}, "Content-Type": {"application/grpc-web+proto"},
	}}
	const text, problem, page, proof = "Try again in 3 seconds.\n", `"status":429`, refusalPage, "data-challenge"
	const builtIn, busy = "Try again in <b>3 seconds", "You have done nothing wrong"
	types := map[string]string{text: textType, problem: problemType, page: htmlType, proof: htmlType, "Access denied": htmlType, builtIn: htmlType, busy: htmlType, "": grpcWebType}

	for _, c := range []struct {
		name    string
		site    *site
		verdict engine.Verdict
		request *request.Request
		want    string
	}{
		{"curl", paged, engine.Reject, asking("GET", "*/*"), text},
		{"browser", paged, engine.Reject, asking("GET", browser), page},
		{"browser, no page set", plain, engine.Reject, asking("GET", browser), builtIn},
		{"shed browser", plain, engine.Shed, asking("GET", browser), busy},
		{"form", paged, engine.Reject, asking("POST", browser), page},
		{"banned browser", paged, engine.Banned, asking("GET", browser), page},
		{"denied browser", paged, engine.Denied, asking("GET", browser), "Access denied"},
		{"JSON", paged, engine.Reject, asking("GET", "Application/JSON, text/plain, */*"), problem},
		{"a kind of JSON", paged, engine.Reject, asking("GET", "application/vnd.api+json"), problem},
		{"JSON before HTML", paged, engine.Reject, asking("GET", "text/html; q=0.85, application/json;q=0.9"), problem},
		{"HTML before JSON", paged, engine.Reject, asking("GET", "text/html;q=0.9, application/json;q=0.899"), page},
		{"declines both", paged, engine.Reject, asking("GET", "text/html;q=0, application/json;q=0.0"), text},
		{"gRPC", paged, engine.Reject, grpc, ""},
		{"navigation", paged, engine.Challenge, asking("GET", browser), proof},
		{"challenged form", paged, engine.Challenge, asking("POST", browser), proof},
		{"challenged HEAD", paged, engine.Challenge, asking("HEAD", browser), text},
		{"challenged API call", paged, engine.Challenge, asking("GET", "application/json"), problem},
		{"challenged feed reader", paged, engine.Challenge, asking("GET", "application/rss+xml, text/html;q=0.7"), text},
		{"challenged gRPC", paged, engine.Challenge, grpc, ""},
	} {
		header := c.site.build(c.request, engine.Decision{Verdict: c.verdict, Wait: 3 * time.Second})
		body := string(c.site.reply.Body)
		if !strings.Contains(body, c.want) || header["content-type"] != types[c.want] || strings.Contains(body, "marked") {
			t.Errorf("%s: %v %.200q", c.name, header, body)
		}
		if got := header["content-security-policy"] == challenge.ContentSecurityPolicy; got != (c.want == proof) {
			t.Errorf("%s: the challenge's Content-Security-Policy: %v", c.name, got)
		}
	}
}

func TestProblemDetails(t *testing.T) {
	type problem struct {
		Type, Title, Detail string
		Status              int
	}
	s := newSite(t, config.Policy{})
	for verdict, want := range map[engine.Verdict]problem{
		engine.Reject: {"about:blank", "Too Many Requests", "Try again in 60 seconds.", 429},
		engine.Denied: {"about:blank", "Forbidden", "This site does not accept requests from your address.", 403},
	} {
		s.build(asking("GET", "application/json"), engine.Decision{Verdict: verdict, Wait: time.Minute})
		var got problem
		if err := json.Unmarshal(s.reply.Body, &got); err != nil || got != want {
			t.Errorf("%v: %s (%v)", verdict, s.reply.Body, err)
		}
	}
}

func TestTheChallengeHasThePolicysDifficulty(t *testing.T) {
	s := newSite(t, config.Policy{})
	s.build(asking("GET", browser), engine.Decision{Verdict: engine.Challenge})
	cookie, err := challenge.Solve(s.reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	r := request.Request{Host: "marked.test", Headers: http.Header{"Cookie": {cookie.String()}}}
	for difficulty, want := range map[int]bool{6: true, 7: false} {
		if _, got := s.engine.Signer().Pass(&r, s.engine.Now(), difficulty); got != want {
			t.Errorf("a pass at difficulty %d: %v", difficulty, got)
		}
	}
}

func TestQuotaHeaders(t *testing.T) {
	quotas := []engine.Quota{
		{Rule: "hour", Limit: 1000, Window: time.Hour, Remaining: 50, Reset: time.Minute},
		{Rule: "spike", Limit: 20, Window: 500 * time.Millisecond, Remaining: 0, Reset: time.Millisecond},
		{Rule: "minute", Limit: 100, Window: time.Minute, Remaining: 0, Reset: 29500 * time.Millisecond},
	}
	for style, want := range map[string]map[string]string{
		config.QuotaDraft10: {
			"ratelimit-policy": `"hour";q=1000;w=3600, "spike";q=20;w=1, "minute";q=100;w=60`,
			"ratelimit":        `"hour";r=50;t=60, "spike";r=0;t=1, "minute";r=0;t=30`,
		},
		config.QuotaLegacy: {"x-ratelimit-limit": "100", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "30"},
	} {
		s := newSite(t, config.Policy{QuotaHeaders: style})
		admitted := s.build(&request.Request{}, engine.Decision{Quotas: quotas})
		if s.reply.Status != 0 {
			t.Errorf("%s: status %d", style, s.reply.Status)
		}
		refused := s.build(&request.Request{}, engine.Decision{Verdict: engine.Reject, Quotas: quotas})
		maps.DeleteFunc(refused, func(name, _ string) bool { return !strings.Contains(name, "ratelimit") })
		// The first values are checked last, since they must outlive the next Build.
		if !maps.Equal(refused, want) || !maps.Equal(admitted, want) {
			t.Errorf("%s: admitted %v, refused %v", style, admitted, refused)
		}
	}
}

func TestNumbersThatShareASlotStayApart(t *testing.T) {
	for _, n := range []int{7, 7 + len(decimals), 7, 0} {
		if got := decimal(n); got != strconv.Itoa(n) {
			t.Errorf("%d is spelt %s", n, got)
		}
	}
}

func TestARefusalAllocatesNothing(t *testing.T) {
	s := newSite(t, config.Policy{CORS: []string{"https://app.test"}})
	for _, headers := range []http.Header{
		{"Accept": {"*/*"}}, {"Accept": {"application/json"}}, {"Accept": {browser}}, {"Content-Type": {grpcType}}, {"Origin": {"https://app.test"}},
	} {
		if n := testing.AllocsPerRun(100, func() {
			r := request.Request{Method: "GET", Headers: headers}
			s.reply.Build(s.engine, s.policy, &r, &engine.Decision{Verdict: engine.Banned, Wait: 10 * time.Hour})
		}); n != 0 {
			t.Errorf("%v: %v allocations", headers, n)
		}
	}
}

// oneWrite is the size of net/http's buffer. longestHeader allows for what Caddy adds to a refusal's own.
const oneWrite, longestHeader = 4096, 500

func TestTheChallengeFitsOneWriteForABrowserAndIsPlainForOthers(t *testing.T) {
	s := newSite(t, config.Policy{})
	for encodings, packed := range map[string]bool{"gzip, deflate, br, zstd": true, "br, gzip": true, "": false, "identity": false, "gzip;q=0": false} {
		for _, language := range []string{"en", "zh"} {
			r := asking("GET", browser)
			r.Headers["Accept-Encoding"], r.Headers["Accept-Language"], r.Headers["Referer"] = []string{encodings}, []string{language}, []string{"https://other.test/"}
			s.build(r, engine.Decision{Verdict: engine.Challenge})
			w := httptest.NewRecorder()
			s.reply.WriteBody(w)
			size, body := w.Body.Len(), io.Reader(w.Body)
			if (w.Header().Get("Content-Encoding") == "gzip") != packed || w.Header().Get("Content-Length") != strconv.Itoa(size) || packed && size > oneWrite-longestHeader {
				t.Fatalf("%q in %s: %d bytes with %v", encodings, language, size, w.Header())
			}
			if packed {
				t.Log(language, size)
				body, _ = gzip.NewReader(body)
			}
			if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, s.reply.Body) {
				t.Errorf("%q in %s: %v, %s", encodings, language, err, got)
			}
		}
	}
}

func TestEveryBuiltInPageFitsOneWrite(t *testing.T) {
	for _, pages := range builtInPages {
		for why, p := range pages {
			if html := p.form.Fill(new([]byte), asking("POST", browser), 59); len(html) > oneWrite-longestHeader || strings.Contains(string(html), "{ccguard") {
				t.Errorf("reason %d, %d bytes: %s", why, len(html), html)
			}
		}
	}
}

func TestAPreflightGetsOnlyTokensRepeated(t *testing.T) {
	s := newSite(t, config.Policy{CORS: []string{config.AnyOrigin}})
	for asked, repeated := range map[string]bool{"authorization,x-api-key": true, "a\xff": false, "a\r\nb: c": false, strings.Repeat("a", 2000): false} {
		header := s.build(&request.Request{Method: "OPTIONS", Headers: http.Header{
			"Origin": {"https://app.test"}, "Access-Control-Request-Method": {"PUT"}, "Access-Control-Request-Headers": {asked},
		}}, engine.Decision{Verdict: engine.Banned, Wait: time.Hour})
		if got := header["access-control-allow-headers"]; (got == asked) != repeated || s.reply.Status != 429 || s.reply.ClientStatus() != 204 {
			t.Errorf("%.20q: %d, %.20q", asked, s.reply.ClientStatus(), got)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	s, d := newSite(b, config.Policy{}), engine.Decision{Verdict: engine.Reject, Wait: time.Minute}
	for name, accept := range map[string]string{"curl": "*/*", "browser": browser} {
		b.Run(name, func(b *testing.B) {
			r := asking("GET", accept)
			for b.Loop() {
				s.reply.Build(s.engine, s.policy, r, &d)
			}
		})
	}
}

// discard is a ResponseWriter that costs nothing.
type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}

func BenchmarkSend(b *testing.B) {
	s := newSite(b, config.Policy{})
	for name, accept := range map[string]string{"text": "*/*", "challenge": browser} {
		b.Run(name, func(b *testing.B) {
			r, w := asking("GET", accept), discard{}
			r.Headers["Accept-Encoding"], r.Headers["Accept-Language"] = []string{"gzip, deflate, br"}, []string{"en-US,en;q=0.9"}
			for b.Loop() {
				clear(w)
				s.reply.Build(s.engine, s.policy, r, &engine.Decision{Verdict: engine.Challenge})
				s.reply.SetHeader(w.Header())
				s.reply.WriteBody(w)
			}
		})
	}
}
