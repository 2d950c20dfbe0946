package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

var start = time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC)

// parse reads a rule file in which ";" also ends a line.
func parse(t *testing.T, text string) Rules {
	t.Helper()
	cfg, err := rulefile.Parse("rules.conf", []byte(strings.NewReplacer(";", "\n", "{ ", "{\n", " }", "\n}").Replace(text)))
	if err != nil {
		t.Fatal(err)
	}
	return Rules{Name: "rules.conf", Config: cfg}
}

func policy(t *testing.T, lines string) Rules { return parse(t, "policy default { "+lines+" }") }

// combined returns n equal lines. rest is what follows the time.
func combined(n int, client string, second int, rest string) string {
	at := start.Add(time.Duration(second) * time.Second)
	return strings.Repeat(fmt.Sprintf("%s - - [%s] %s\n", client, at.Format("02/Jan/2006:15:04:05 -0700"), rest), n)
}

const home = `"GET / HTTP/1.1" 200 1 "-" "curl/8"`

// caddy returns the line of a request that arrived at the given second.
func caddy(second, took float64, status int) string {
	return fmt.Sprintf(`{"logger":"http.log.access","ts":%f,"duration":%f,"status":%d,"request":{"remote_ip":"192.0.2.1","method":"GET","uri":"/","headers":{"Cookie":["REDACTED"]}}}`+"\n",
		float64(start.Unix())+second+took, took, status)
}

// play returns the report, and the first letter of each verdict.
func play(t *testing.T, o Options, log ...string) (report *Report, verdicts string) {
	t.Helper()
	o.OnDecision = func(_ *accesslog.Entry, d Decision) error {
		verdicts += d.Verdict.String()[:1]
		return nil
	}
	report, err := Run(o, []accesslog.Source{{Name: "access.log", Reader: strings.NewReader(strings.Join(log, ""))}})
	if err != nil {
		t.Fatal(err)
	}
	return report, verdicts
}

func TestVerdicts(t *testing.T) {
	const one = "policy default { rule r { sliding_log 1/1m } }"
	via := func(peer, client string) string { return combined(1, peer, 0, home+` "`+client+`"`) }
	nameless := `[2025-10-01T00:00:00.000Z] "GET / HTTP/1.1" 200 - 0 1 2 - "-" "-" "-" "h" "-"` + "\n"
	for _, c := range []struct{ name, rules, log, want string }{
		{"time is the log's", one, combined(2, "192.0.2.1", 0, home) + combined(1, "192.0.2.1", 59, home) + combined(1, "192.0.2.1", 60, home), "arra"},
		{"a gap of years", one, combined(2, "192.0.2.1", 0, home) + combined(2, "192.0.2.1", 1e8, home), "arar"},
		{"junk counts for its client", one, combined(1, "192.0.2.1", 0, `"\x16\x03\x01" 400 0`) + combined(1, "192.0.2.1", 0, home), "ar"},
		{"host names are clients", one, combined(2, "a.example", 0, home) + combined(1, "b.example", 0, home), "ara"},
		{"requests with no address are not pooled", one, nameless + nameless, "aa"},
		{"but a global rule counts them", "policy default { rule r { key global; sliding_log 1/1m } }", nameless + nameless, "ar"},
		{"only trusted proxies are believed", "trusted_proxies 10.0.0.0/8;" + one,
			via("10.0.0.1", "192.0.2.1") + via("10.0.0.1", "192.0.2.2") + via("192.0.2.9", "192.0.2.3") + via("192.0.2.9", "192.0.2.4"), "aaar"},
		{"a status counts once it is answered", "policy default { rule r { sliding_log 1/1m; count_status 401 } }",
			caddy(0, 0, 200) + caddy(2, 0, 200) + caddy(1, 3, 401) + caddy(5, 0, 200), "aaar"},
		{"errors start the attack state", "policy default { under_attack { errors 50% }; rule r { sliding_log 1/1h; when under_attack } }",
			combined(100, "192.0.2.1", 0, `"GET / HTTP/1.1" 503 1`) + combined(1, "192.0.2.1", 1, home), strings.Repeat("a", 100) + "r"},
		{"latency does too", "policy default { under_attack { latency 100ms }; rule r { sliding_log 1/1h; when under_attack } }",
			strings.Repeat(caddy(0, 0.5, 200), 100) + caddy(1.5, 0, 200), strings.Repeat("a", 100) + "r"},
	} {
		if _, got := play(t, Options{Rules: parse(t, c.rules)}, c.log); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestQueuePlacesLapseInLogTime(t *testing.T) {
	var log []string
	for i := range 1000 {
		log = append(log, combined(2, "192.0.2.1", 2*i, home))
	}
	r, _ := play(t, Options{Rules: policy(t, "rule r { leaky_bucket 2/s }")}, log...)
	if r.Verdicts != (Verdicts{Allow: 1000, Delay: 1000}) || r.Rules[0].Delayed != 1000 {
		t.Errorf("%+v, %+v", r.Verdicts, r.Rules)
	}
}

func TestSummary(t *testing.T) {
	rules := policy(t, `deny 203.0.113.0/24
		rule login { match { path /login }; sliding_log 2/1m; ban 1h { after 2 } }
		rule trial { sliding_log 1/1m; shadow }`)
	const login = `"POST //login?password=x HTTP/1.1" 401 1 "-" "guesser"`
	r, _ := play(t, Options{Rules: rules},
		combined(3, "2001:db8::1", 0, login), combined(1, "2001:db8::2", 5, login), combined(1, "2001:db8::1", 9, home),
		combined(1, "203.0.113.1", 9, home), combined(1, "192.0.2.1", 9, home))

	wantRules := []RuleResult{
		{Name: "login", Limit: "sliding_log 2/1m", Terms: "key client_ip, reject, if matched, ban 1h", Refused: 3, Bans: 1},
		{Name: "trial", Limit: "sliding_log 1/1m", Terms: "key client_ip, reject, shadow", Shadowed: 1, shadow: true},
		{Name: listsRule, Refused: 1},
	}
	if !slices.Equal(r.Rules, wantRules) || r.Verdicts != (Verdicts{Allow: 3, Reject: 1, Banned: 2, Denied: 1}) || r.Log.Clients != 3 || len(r.Clients) != 2 {
		t.Fatalf("%+v", r)
	}
	c := r.Clients[0]
	asked := []ranking.Count{{Text: "POST //login", Count: 2}, {Text: "GET /", Count: 1}}
	if c.Client != "2001:db8::/64" || c.Requests != 5 || c.Refused != 3 || c.Shadowed != 1 || c.UserAgent != "guesser" ||
		!slices.Equal(c.AskedFor, asked) || c.Last.Sub(c.First) != 9*time.Second {
		t.Errorf("%+v", c)
	}
	if !slices.Equal(r.Paths, []Share{{"//login", 4, 2, 1}, {"/", 3, 2, 0}}) || !slices.Equal(r.Agents, []Share{{"guesser", 4, 2, 1}, {"curl/8", 3, 2, 0}}) {
		t.Errorf("paths %v, agents %v", r.Paths, r.Agents)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), "2001:db8::/64 5 3 1 trial (shadow), login") {
		t.Errorf("shadow refusals are not apart in\n%s", &text)
	}
}

func TestComparingChangesNothingAboutTheFirstFile(t *testing.T) {
	first, strict := policy(t, "rule r { sliding_log 3/1m }"), policy(t, "rule s { sliding_log 1/1h }")
	log := combined(2, "192.0.2.1", 0, `"GET /early HTTP/1.1" 200 1 "-" "a"`) + combined(3, "192.0.2.1", 5, home) + combined(1, "192.0.2.1", 900, home)
	alone, _ := play(t, Options{Rules: first}, log)
	beside, _ := play(t, Options{Rules: first, Compare: &strict}, log)
	got := beside.Clients[0]
	if got.RefusedByOther, got.Differing = 0, 0; !reflect.DeepEqual(got, alone.Clients[0]) {
		t.Errorf("got %+v, want %+v", got, alone.Clients[0])
	}
}

func TestAProxyThatTheRulesDoNotTrustIsWarnedOf(t *testing.T) {
	var viaCloudflare string
	for i := range 30 {
		viaCloudflare += combined(1, fmt.Sprint("162.158.0.", i), i, fmt.Sprintf(`%s "192.0.2.%d"`, home, i))
	}
	for _, c := range []struct{ global, log, want string }{
		{"", viaCloudflare, "100% of the requests come from the addresses of Cloudflare"},
		{"trusted_proxies 162.158.0.0/15;", viaCloudflare, ""},
		{"", combined(30, "10.0.0.1", 0, home), "one address, as they would behind a proxy: 10.0.0.1."},
	} {
		r, _ := play(t, Options{Rules: parse(t, c.global+"policy default { rule r { sliding_log 1/1m } }")}, c.log)
		if got := strings.Join(r.Warnings(), " "); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestComparison(t *testing.T) {
	bucket := policy(t, "rule r { token_bucket 6/1m { burst 2 } }")
	o := Options{Rules: policy(t, "rule r { sliding_log 3/1m }"), Compare: &bucket}
	log := []string{combined(5, "192.0.2.1", 0, home), combined(1, "192.0.2.3", 0, home)}
	for i := range 5 {
		log = append(log, combined(1, "192.0.2.2", 10*i, home))
	}
	r, _ := play(t, o, log...)
	if c := r.Compare; c.Both != 2 || c.OnlyFirst != 2 || c.OnlySecond != 1 || c.Refused != 3 || len(c.Clients) != 2 {
		t.Fatalf("%+v", c)
	}
	steady, bursty := r.Compare.Clients[0], r.Compare.Clients[1]
	if steady.Client != "192.0.2.2" || steady.Refused != 2 || steady.RefusedByOther != 0 || bursty.RefusedByOther != 3 || bursty.Differing != 1 {
		t.Errorf("%+v, %+v", steady, bursty)
	}
}

func TestGapsNameWhatTheLogLacks(t *testing.T) {
	rules := parse(t, `trusted_proxies 10.0.0.0/8
	policy default {
		protect; under_attack { latency 1s; cpu 90% }
		rule plain { key path query:q; sliding_log 1/1m }
		rule keyed { key header:x-api-key header:user-agent; sliding_log 1/1m }
		rule session { distinct 5/1m cookie:id }
		rule site { match { not host a.example }; sliding_window 5/500ms }
	}`)
	const protect = "protect: the origin's times under its limit"
	for log, want := range map[string][]string{
		combined(1, "192.0.2.1", 0, home): {
			"trusted_proxies: the header X-Forwarded-For", "rule keyed: the header X-Api-Key", "rule session: the cookie id",
			"rule site: the host", "rule site: times finer than a second", protect, "under_attack: response times", "under_attack: the CPU load",
		},
		caddy(0, 1, 200): {"rule session: the cookie id", protect, "under_attack: the CPU load"},
	} {
		r, _ := play(t, Options{Rules: rules}, log)
		var got []string
		for _, g := range r.Gaps {
			got = append(got, g.Where+": "+g.Needs)
		}
		if !slices.Equal(got, want) || len(r.Warnings()) != len(want) {
			t.Errorf("%s gives %q", log, got)
		}
	}
}

func TestChoiceOfPolicy(t *testing.T) {
	rules := parse(t, "policy api { rule r { sliding_log 1/1m } }; policy web { rule r { sliding_log 2/1m } }")
	rules.Config.Policies = append(rules.Config.Policies, config.Policy{Name: "example.com /", ID: "inline", Rules: []config.Rule{
		{Name: "r", Algorithm: config.SlidingLog, Rate: config.Rate{Count: 3, Window: time.Minute}},
	}})
	log := combined(4, "192.0.2.1", 0, home)
	for name, want := range map[string]string{"api": "arrr", "web": "aarr", "example.com /": "aaar"} {
		if _, got := play(t, Options{Rules: rules, Policy: name}, log); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "nope"} {
		_, err := Run(Options{Rules: rules, Policy: name}, []accesslog.Source{{Reader: strings.NewReader(log)}})
		if err == nil || !strings.Contains(err.Error(), `--policy from "api", "web", "example.com /"`) {
			t.Errorf("%q: error %v", name, err)
		}
	}
}

func TestTouchesNeitherRedisNorStateDir(t *testing.T) {
	redis, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Close()
	state := filepath.Join(t.TempDir(), "state")
	rules := parse(t, fmt.Sprintf("redis redis://%s { sync strict; on_error reject }; state_dir %q; secret {env.CCGUARD_NOT_SET};", redis.Addr(), state)+
		"policy default { rule r { sliding_log 1/1m; ban 1h { after 1 } } }")
	if _, got := play(t, Options{Rules: rules}, combined(2, "192.0.2.1", 0, home)); got != "ab" {
		t.Errorf("got %s", got)
	}
	if _, err := os.Stat(state); err == nil {
		t.Error("state_dir was made")
	}
	_ = redis.SetDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := redis.Accept(); err == nil {
		t.Error("Redis was dialled")
	}
}

func TestTimelineKeepsEveryRequestInItsStep(t *testing.T) {
	var line timeline
	var times []time.Time
	for gap := time.Second; gap < 20*365*24*time.Hour; gap += gap / 8 {
		times = append(times, start.Add(37*time.Second+gap))
		line.add(times[len(times)-1], outcome{refused: true})
		want := make([]Step, len(line.Steps))
		for _, at := range times {
			s := &want[int64(at.Sub(line.Start)/time.Second)/line.StepSeconds]
			s.Requests++
			s.Refused++
		}
		if c := newChart(line.Timeline, false); len(want) > maxSteps || !slices.Equal(line.Steps, want) || len(c.Times) == 0 || len(c.Times) > maxTimeLabels+1 {
			t.Fatalf("after %s: %+v, labels %v", gap, line, c.Times)
		}
	}
}

func TestClientsTextStaysText(t *testing.T) {
	const nasty = `<script>alert(1)</script>\x1b[2J\x0a\x09\xc2\x9b\xe2\x80\xae\xff`
	other := policy(t, "rule r { sliding_log 2/1m }")
	r, _ := play(t, Options{Rules: policy(t, "rule r { sliding_log 1/1m }"), Compare: &other},
		combined(3, "192.0.2.1", 0, `"GET /`+nasty+` HTTP/1.1" 200 1 "-" "`+nasty+`"`))
	var text, page bytes.Buffer
	asJSON, err := json.Marshal(r)
	if err != nil || r.WriteText(&text) != nil || r.WriteHTML(&page) != nil {
		t.Fatal("could not write the report")
	}
	for _, out := range []string{text.String(), page.String(), string(asJSON)} {
		if strings.ContainsAny(out, "\x1b\u009b\u202e\ufffd") || !strings.Contains(out, `\x1b[2J`) {
			t.Errorf("in %s", out)
		}
	}
	if strings.Contains(page.String(), "<script") || strings.Contains(page.String(), "ZgotmplZ") {
		t.Errorf("in %s", &page)
	}
}

func pageOf(t *testing.T, r *Report) string {
	t.Helper()
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestListsOfClientsAreCompleteOrSayWhatIsCut(t *testing.T) {
	rules := policy(t, "rule home { match { path / }; sliding_log 1/1m }; rule rare { match { path /rare }; sliding_log 1/1m }")
	for clients, shown := range map[int]int{37: 37, 250: listedInPage + 1} {
		log := combined(2, "198.51.100.1", 0, `"GET /rare HTTP/1.1" 200 1`)
		for i := 1; i < clients; i++ {
			log += combined(5, fmt.Sprint("192.0.2.", i), 0, home)
		}
		r, _ := play(t, Options{Rules: rules}, log)
		var text strings.Builder
		if err := r.WriteText(&text); err != nil || !strings.Contains(text.String(), fmt.Sprintf("10 of %d clients", clients)) || r.MoreClients != int64(clients-listed) {
			t.Errorf("%d clients: %v\n%s", clients, err, &text)
		}
		page := pageOf(t, r)
		if strings.Count(page, "<code>192.0.2.") != shown-1 || !strings.Contains(page, "198.51.100.1") ||
			strings.Contains(page, fmt.Sprintf("%d of %d clients", shown, clients)) != (shown < clients) {
			t.Errorf("%d clients:\n%s", clients, page)
		}
	}
}

func TestShadowHitsAreNeitherRefusalsNorPlainAdmissions(t *testing.T) {
	trial := policy(t, "rule real { match { path /real }; sliding_log 1/1m }; rule trial { shadow; match { path / }; sliding_log 1/1m }")
	log := combined(9, "192.0.2.1", 0, home) + combined(30, "192.0.2.2", 0, home) + combined(3, "192.0.2.1", 5, `"GET /real HTTP/1.1" 200 1`)
	r, _ := play(t, Options{Rules: trial}, log)
	if c := r.Clients[0]; c.Client != "192.0.2.1" || c.First != start.Add(5*time.Second) || len(c.AskedFor) != 1 || c.AskedFor[0].Count != 2 || c.By() != "trial (shadow), real" {
		t.Errorf("the hardest hit is %+v", c)
	}
	r, _ = play(t, Options{Rules: policy(t, "rule r { sliding_log 99/1m }"), Compare: &trial}, log)
	if page := pageOf(t, r); r.Timeline.Steps[0].ShadowedByOther != 37 || strings.Count(page, `<i class="shadowed" style=`) != 1 {
		t.Errorf("the other file's shadow is not drawn:\n%s", page)
	}
}

func TestMaskedAddressesGetAWarning(t *testing.T) {
	for pattern, masked := range map[string]bool{"%d.0.0.0": true, "192.0.%d.0": true, "2001:db8:%d::": true, "192.0.%d.xxx": true, "192.0.2.%d": false, "2001:db8:%d::1": false} {
		var log string
		for i := range 30 {
			log += combined(10, fmt.Sprintf(pattern, i), 0, home)
		}
		if r, _ := play(t, Options{Rules: policy(t, "rule r { sliding_log 1/1m }")}, log); strings.Contains(fmt.Sprint(r.Warnings()), "masked") != masked {
			t.Errorf("%s: %q", pattern, r.Warnings())
		}
	}
}

func TestALayoutGivesRulesTheHeadersThatItLogs(t *testing.T) {
	layout, err := accesslog.ParseLayout(`$remote_addr $msec "$request" $status $http_x_api_key`)
	if err != nil {
		t.Fatal(err)
	}
	var log string
	for i, key := range []string{"a", "b", "a"} {
		log += fmt.Sprintf("192.0.2.%d 1759276800.000 \"GET / HTTP/1.1\" 200 %s\n", i+1, key)
	}
	rules := policy(t, "rule keys { key header:X-Api-Key; sliding_log 1/1m }; rule plans { key header:X-Plan; sliding_log 9/1m }")
	r, err := Run(Options{Rules: rules}, []accesslog.Source{{Reader: strings.NewReader(log), Layout: layout}})
	if err != nil || r.Refused != 1 || len(r.Gaps) != 1 || r.Gaps[0].Where != "rule plans" {
		t.Errorf("%v, %+v", err, r)
	}
}
