package admin

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const rules = `
policy default {
	allow 198.51.100.1
	deny 198.51.100.0/24
	rule limit {
		sliding_log 2/1m
		ban 10m {
			after 2
		}
	}
}
policy api {
	rule trial {
		sliding_log 1/1m
		shadow
	}
}`

// site is an admin listener over a real engine.
type site struct {
	*httptest.Server
	t         *testing.T
	engine    *engine.Engine
	history   *metrics.History
	incidents []incidents.Incident
	client    Client

	mu      sync.Mutex
	now     time.Time
	diskErr error
	saves   int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func locked[T any](s *site, use func() T) func() T {
	return func() T {
		s.mu.Lock()
		defer s.mu.Unlock()
		return use()
	}
}

func startSite(t *testing.T, token string) *site {
	s := &site{t: t, now: testbed.Epoch}
	s.engine = engine.New(engine.Options{Now: locked(s, func() time.Time { return s.now })})
	s.load(rules)
	s.history = metrics.NewHistory(s.engine)
	s.Server = httptest.NewServer(NewSite(Backend{
		Engine: s.engine, History: s.history, Incidents: locked(s, func() []incidents.Incident { return s.incidents }),
		Health: locked(s, func() metrics.Health { return metrics.Health{State: s.diskErr} }),
		Save:   locked(s, func() error { s.saves++; return s.diskErr }),
	}, func() string { return token }))
	t.Cleanup(s.Close)
	s.client = Client{Address: s.Listener.Addr().String(), Token: token}
	return s
}

// load puts rules in force, in which "; " and braces end lines.
func (s *site) load(rules string) {
	s.t.Helper()
	cfg, err := rulefile.Parse("rules.conf", []byte(strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}").Replace(rules)))
	must(s.t, err)
	old := s.engine.Current()
	g, err := s.engine.Stage(cfg)
	must(s.t, err)
	if g.Commit(); old != nil {
		old.Release()
	}
}

func (s *site) pass(d time.Duration) {
	s.mu.Lock()
	s.now = s.now.Add(d)
	s.mu.Unlock()
	s.history.Keep()
}

// answer has the default policy decide a request now and, if it is admitted, hear of its response.
func (s *site) answer(client, target string, status int, took time.Duration) engine.Verdict {
	p, d := s.engine.Current().Default(), engine.Decision{Place: new(engine.Place)}
	p.Decide(&request.Request{Peer: netip.MustParseAddr(client), Method: "GET", Target: target}, &d)
	if !d.Verdict.Refuses() {
		p.Observe(&d.Receipt, d.Place, engine.Response{Status: status, Latency: took})
		d.Place.Leave()
	}
	return d.Verdict
}

// browse makes a client known to protect.
func (s *site) browse(client string) {
	for range 12 {
		s.pass(time.Second)
		s.answer(client, "/", http.StatusOK, 10*time.Millisecond)
	}
}

func (s *site) breakDisk() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.diskErr = errors.New("no space left on device")
}

// send has a client make n requests a second apart, and returns the last verdict.
func (s *site) send(policy, client string, n int, target, userAgent string) engine.Verdict {
	var d engine.Decision
	for range n {
		s.pass(time.Second)
		s.engine.Current().Policy(policy).Decide(&request.Request{
			Peer: netip.MustParseAddr(client), Method: "GET", Target: target, Headers: http.Header{"User-Agent": {userAgent}},
		}, &d)
	}
	return d.Verdict
}

func (s *site) visit(client string, n int) engine.Verdict {
	return s.send("default", client, n, "/", "curl")
}

func get[T any](s *site, route, query string) (reply T) {
	s.t.Helper()
	values, err := url.ParseQuery(query)
	must(s.t, err)
	must(s.t, s.client.Get(s.t.Context(), route, values, &reply))
	return reply
}

func post[T any](s *site, route string, o Order) (reply T) {
	s.t.Helper()
	must(s.t, s.client.Post(s.t.Context(), route, o, &reply))
	return reply
}

func (s *site) raw(r testbed.Request) testbed.Response {
	client := testbed.NewClient()
	defer client.Close()
	resp, err := client.Do(s.client.Address, r)
	must(s.t, err)
	return resp
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("got %s\nwant %s", text, want)
	}
}

func TestStatusCountsEachRequestOnce(t *testing.T) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 6)
	s.visit("198.51.100.2", 1)
	s.send("api", "192.0.2.1", 3, "/", "")
	status := get[Status](s, "status", "")
	p, api := status.Policies[0], status.Policies[1]
	expect(t, "2 5 4 2 1", p.Admitted, p.Refused, p.Rules[0].Refused, p.DistinctClients, status.Bans)
	expect(t, "map[allow:2 banned:3 challenge:0 delay:0 denied:1 reject:1 shed:0]", p.Verdicts)
	expect(t, "3 0 2", api.Admitted, api.Refused, api.WouldRefuse)
}

func TestWhy(t *testing.T) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 1)
	s.visit("192.0.2.3", 4)
	s.visit("192.0.2.2", 3)
	for address, want := range map[string]string{
		"192.0.2.1":        "clear 0 1 left of 2/1m",
		"::ffff:192.0.2.2": "limited 0 over 2/1m for another 58s, 1 strike",
		"192.0.2.3":        "banned 1 over 2/1m for another 54s",
		"198.51.100.1":     "allowed 0 2 left of 2/1m",
		"198.51.100.2":     "denied 0 2 left of 2/1m",
	} {
		why := get[Why](s, "why", "policy=default&address="+address)
		expect(t, want, why.Policies[0].Standing, len(why.Bans), why.Policies[0].Rules[0].Summary)
	}
}

func TestBanListIsBoundedAndStartsWithManualBans(t *testing.T) {
	s := startSite(t, "")
	for i := range 150 {
		s.visit(fmt.Sprint("192.0.2.", i), 4)
	}
	post[Ban](s, "ban", Order{Key: " 203.0.113.9/24 ", Duration: "1s"})
	list := get[Bans](s, "bans", "")
	expect(t, "151 100 203.0.113.0/24 192.0.2.149 600", list.Total, len(list.Bans), list.Bans[0].Key, list.Bans[1].Key, list.Bans[1].SecondsLeft)
	expect(t, "1", get[Bans](s, "bans", "policy=api").Total)
}

func TestUnbanClearsCountsAndTellsWhatRemains(t *testing.T) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 4)
	post[Ban](s, "ban", Order{Key: "192.0.2.0/24", Duration: "1h"})
	first := post[Unbanned](s, "unban", Order{Key: "192.0.2.1"})
	expect(t, "1 192.0.2.0/24 banned", first.Lifted, first.Remaining[0].Key, s.visit("192.0.2.1", 1))
	second := post[Unbanned](s, "unban", Order{Key: "192.0.2.0/24"})
	expect(t, "1 [] allow 3", second.Lifted, second.Remaining, s.visit("192.0.2.1", 2), locked(s, func() int { return s.saves })())
}

func TestBanThatIsNotSavedIsInForceAndSaysSo(t *testing.T) {
	s := startSite(t, "")
	s.breakDisk()
	resp := s.raw(testbed.Request{Method: "POST", Path: "/ccguard/ban", Body: `{"key":"192.0.2.1","duration":"1h"}`})
	expect(t, "507 true banned", resp.Status, strings.Contains(resp.Body, "no space left"), s.visit("192.0.2.1", 1))
}

func TestAttackMode(t *testing.T) {
	s := startSite(t, "")
	post[Status](s, "attack", Order{Mode: "on", Policy: "api"})
	p := get[Status](s, "status", "").Policies
	expect(t, "false auto true on", p[0].UnderAttack, p[0].AttackMode, p[1].UnderAttack, p[1].AttackMode)
	expect(t, "false", post[Status](s, "attack", Order{Mode: "auto"}).Policies[1].UnderAttack)
}

func TestBadCallsAreExplainedAndChangeNothing(t *testing.T) {
	s := startSite(t, "")
	for _, tc := range []struct {
		route, body string
		status      int
		want        string
	}{
		{"nothing", "", 404, "attack, ban, bans"},
		{"ban", "", 405, "POST"},
		{"status?policy=x", "", 404, `loaded: \"default\", \"api\"`},
		{"status?polcy=api", "", 400, "polcy"},
		{"top?limit=0", "", 400, "1 to 100"},
		{"bans?limit=100001", "", 400, "1 to 100000"},
		{"why?address=example.com", "", 400, "not an address"},
		{"ban", `key=192.0.2.1`, 400, "JSON"},
		{"ban", `{"key":"192.0.2.1","duration":"1h","polcy":"api"}`, 400, "polcy"},
		{"ban", `{"key":"192.0.2.1","duration":"1h"}{"key":"192.0.2.2"}`, 400, "more follows"},
		{"ban", `{"key":"` + strings.Repeat("1", maxOrder) + `"}`, 400, "too large"},
		{"ban", `{"key":"example.com","duration":"1h"}`, 400, "not an address"},
		{"ban", `{"key":"global","duration":"1h"}`, 400, "not an address"},
		{"ban", `{"key":"192.0.2.1","duration":"60"}`, 400, "unit"},
		{"ban", `{"key":"192.0.2.1","duration":"9999d"}`, 400, "3650d"},
		{"unban", `{"key":"192.0.2.1","policy":"x"}`, 404, "no such policy"},
		{"history?span=week", "", 400, "hour or day"},
		{"top?by=colour", "", 400, "client, network, path, kind, host, agent, asn, country, ja4"},
		{"bans?offset=-1", "", 400, "0 to 100000"},
		{"restore", `{}`, 400, "alone"},
		{"restore", `{"ban":{"key":"192.0.2.1","until":"2020-01-01T00:00:00Z"}}`, 400, "would have ended"},
		{"restore", `{"ban":{"key":"192.0.2.1","policy":"x","until":"2031-01-01T00:00:00Z"}}`, 404, "no such policy"},
		{"attack", `{"mode":"on","dry_run":true}`, 400, "no dry run"},
		{"unban", `{}`, 400, "not an address"},
		{"attack", `{"mode":"yes"}`, 400, "on, off or auto"},
	} {
		r := testbed.Request{Path: prefix + tc.route, Body: tc.body}
		if tc.body != "" {
			r.Method = "POST"
		}
		if resp := s.raw(r); resp.Status != tc.status || !strings.Contains(resp.Body, tc.want) {
			t.Errorf("%s %.60s: got %d %s", tc.route, tc.body, resp.Status, resp.Body)
		}
	}
	expect(t, "[]", s.engine.Bans())
}

func TestWhoMayCall(t *testing.T) {
	open, guarded := startSite(t, ""), startSite(t, "s3cret\n")
	for name, tc := range map[string]struct {
		site                *site
		host, header, value string
		want                int
	}{
		"loopback":                 {open, "", "", "", 200},
		"a tunnel's port":          {open, "localhost:1234", "Origin", "http://localhost:1234", 200},
		"IPv6 loopback":            {open, "[::1]:9192", "", "", 200},
		"a rebound name":           {open, "other.example", "Sec-Fetch-Site", "same-origin", 403},
		"a name that looks local":  {open, "127.0.0.1.other.example", "", "", 403},
		"another site":             {open, "", "Origin", "https://other.example", 403},
		"another local port":       {open, "localhost:9192", "Origin", "http://localhost:3000", 403},
		"a sandboxed frame":        {open, "", "Origin", "null", 403},
		"another site's image tag": {open, "", "Sec-Fetch-Site", "cross-site", 403},
		"a sibling site":           {open, "", "Sec-Fetch-Site", "same-site", 403},
		"the token, by any name":   {guarded, "guard.example", "Authorization", "bearer s3cret", 200},
		"no token":                 {guarded, "", "", "", 401},
		"part of the token":        {guarded, "", "Authorization", "Bearer s3cre", 401},
		"another scheme":           {guarded, "", "Authorization", "Basic s3cret", 401},
	} {
		for _, r := range []testbed.Request{{Path: "/metrics"}, {Path: "/ccguard/bans"}, {Path: "/ccguard/attack", Method: "POST", Body: `{"mode":"auto"}`}} {
			if r.Host = tc.host; tc.header != "" {
				r.Header = http.Header{tc.header: {tc.value}}
			}
			if got := tc.site.raw(r).Status; got != tc.want {
				t.Errorf("%s, %s: got %d, want %d", name, r.Path, got, tc.want)
			}
		}
	}
}

func TestClientReadsEveryFormOfAddress(t *testing.T) {
	s, path := startSite(t, ""), filepath.Join(t.TempDir(), "s")
	socket, err := net.Listen("unix", path)
	must(t, err)
	onSocket := &httptest.Server{Listener: socket, Config: &http.Server{Handler: s.Config.Handler, ReadTimeout: time.Minute}}
	onSocket.Start()
	defer onSocket.Close()
	for _, address := range []string{s.URL + "/", "tcp/" + s.client.Address, strings.TrimPrefix(s.client.Address, "127.0.0.1"), "unix/" + path + "|0200"} {
		must(t, Client{Address: address}.Get(t.Context(), "status", nil, new(Status)))
	}

	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	for address, want := range map[string]string{
		other.URL: "answered 404", testbed.FreeAddr(t): "is ccguard running", "a b": "not an address",
		"http://me:hunter2@" + testbed.FreeAddr(t): "takes no user or password",
	} {
		if err := (Client{Address: address}).Get(t.Context(), "status", nil, new(Status)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
