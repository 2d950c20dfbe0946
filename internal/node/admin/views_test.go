package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func values(talkers []Talker) (list []string) {
	for _, t := range talkers {
		list = append(list, fmt.Sprintf("%s=%d", t.Value, t.Count))
	}
	return list
}

func TestTopMergesPoliciesAndEscapesClientsText(t *testing.T) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 3)
	s.visit("192.0.2.2", 1)
	s.send("api", "2001:db8::1", 5, "/a%0Ab%1B[2J", "\x9b\u202e\tx")
	top := get[Top](s, "top", "limit=2")
	first := top.ByRequests[0]
	expect(t, `[2001:db8::/64=5 192.0.2.1=3] 2001:db8::/64 api /a\nb\x1b[2J \x9b\u202e\tx`, values(top.ByRequests), first.Key, first.Policy, first.Path, first.UserAgent)
	expect(t, "[2001:db8::/64=4 192.0.2.1=1] 0 4", values(top.ByRefusals), first.Refused, first.WouldRefuse)
	expect(t, "[192.0.2.1=1]", values(get[Top](s, "top", "policy=default").ByRefusals))
	for by, want := range map[string]string{
		"network": "[2001:db8::/48=5 192.0.2.0/24=4]", "path": `[/a\nb\x1b[2j=5 /=4]`, "agent": `[\x9b\u202e\tx=5 curl=4]`, "asn": "[]",
	} {
		expect(t, want, values(get[Top](s, "top", "by="+by).ByRequests))
	}
	expect(t, "[client network path kind agent]", top.Available)
}

func TestTopRanksByTheOriginsTimeAndMarksKnownClients(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { protect }")
	s.browse("192.0.2.1")
	for i := range 5 {
		s.pass(time.Second)
		s.answer(fmt.Sprint("203.0.113.", i), "/search", http.StatusOK, 400*time.Millisecond)
	}
	paths, clients := get[Top](s, "top", "by=path"), get[Top](s, "top", "").ByRequests
	expect(t, "[/=12 /search=5] [/search=5 /=12]", values(paths.ByRequests), values(paths.ByOriginTime))
	if took := paths.ByOriginTime[0].OriginSeconds; took < 1.5 || took > 2.1 {
		t.Errorf("five searches of 0.4 s took %g s", took)
	}
	expect(t, "192.0.2.1 true false", clients[0].Value, clients[0].Known, clients[1].Known)
	expect(t, "known", get[Why](s, "why", "address=192.0.2.1").Policies[0].Protect.Rank)
	for key, want := range map[string]string{"192.0.2.1": "is a known client", "192.0.0.0/20": "Known clients are using the site from 192.0.2.0/24"} {
		if got := post[Ban](s, "ban", Order{Key: key, Duration: "1h", DryRun: true}).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: %q", key, got)
		}
	}
}

func TestARequestThatMeetsSeveralPoliciesCountsOnce(t *testing.T) {
	for second, want := range map[string]string{"login": "2 3", "default": "4 1"} {
		s := startSite(t, "")
		s.load("policy default { rule r { sliding_log 9/1m } }; policy login { rule r { sliding_log 2/1m } }")
		for range 5 {
			r := request.Request{Peer: netip.MustParseAddr("192.0.2.1"), Target: "/"}
			s.engine.Current().Default().Decide(&r, new(engine.Decision))
			r.SetAdmitted(second == "default")
			s.engine.Current().Policy(second).Decide(&r, new(engine.Decision))
		}
		status, point := get[Status](s, "status", ""), get[History](s, "history", "").Points[0]
		expect(t, want, status.Admitted, status.Refused)
		expect(t, want, point.Admitted, point.Refused)
		expect(t, "[192.0.2.1=5]", values(get[Top](s, "top", "").ByRequests))
	}
}

func TestHistoryHasTheLastHourAndDay(t *testing.T) {
	s := startSite(t, "")
	sum := func(query string) string {
		var total Point
		h := get[History](s, "history", query)
		for _, p := range h.Points {
			total.Admitted, total.Refused, total.UnderAttack = total.Admitted+p.Admitted, total.Refused+p.Refused, total.UnderAttack || p.UnderAttack
		}
		return fmt.Sprint(len(h.Points), h.StepSeconds, total.Admitted, total.Refused, total.UnderAttack)
	}
	post[Status](s, "attack", Order{Mode: "on", Policy: "default"})
	s.visit("192.0.2.1", 25)
	expect(t, "3 10 2 23 true", sum(""))
	post[Status](s, "attack", Order{Mode: "auto"})
	s.pass(2 * time.Hour)
	s.send("api", "192.0.2.2", 3, "/", "")
	expect(t, "360 10 3 0 false", sum("span=hour"))
	expect(t, "31 240 5 23 true", sum("span=day"))
	expect(t, "31 240 3 0 false", sum("span=day&policy=api"))
	s.pass(23 * time.Hour)
	expect(t, "360 240 3 0 false", sum("span=day"))
}

func TestABanSaysFirstHowItWouldSurprise(t *testing.T) {
	s := startSite(t, "")
	post[Ban](s, "ban", Order{Key: "192.0.2.1", Duration: "7d"})
	for key, want := range map[string]string{
		"192.0.2.1":         "192.0.2.1 is banned until 2030-01-08T00:00:00Z already. This shortens that ban.",
		"198.51.100.1":      "198.51.100.1 is on an allow list of policy default, which will still serve it.",
		"198.51.0.0/16":     "198.51.100.1 is on an allow list of policy default, which will still serve it.",
		"203.0.113.9/23":    "This bans all of 203.0.112.0/23: 512 addresses.",
		"10.0.0.0/8":        "This bans all of 10.0.0.0/8: 16,777,216 addresses.",
		"2001:db8::1":       "An IPv6 client usually holds all of 2001:db8::/64, and the rest of that still passes. Ban it instead.",
		"192.0.2.2":         "",
		"203.0.113.0/24":    "",
		"2001:db8:1:2::/64": "",
	} {
		expect(t, want, strings.Join(post[Ban](s, "ban", Order{Key: key, Duration: "1h", DryRun: true}).Warnings, " "))
	}
	expect(t, "1 604800", post[Unbanned](s, "unban", Order{Key: "192.0.2.0/24", DryRun: true}).Lifted, get[Bans](s, "bans", "").Bans[0].SecondsLeft)
	expect(t, "1", len(s.engine.Bans()))
}

func TestAnUnbanNamesWhatOtherPoliciesStillRefuseAndCanBeUndone(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { rule a { sliding_log 1/1m; ban 1h { after 1 } } }; policy login { rule b { sliding_log 1/1m } }")
	s.visit("192.0.2.1", 2)
	s.send("login", "192.0.2.1", 1, "/", "")
	before := s.engine.Bans()
	unbanned := post[Unbanned](s, "unban", Order{Key: "192.0.2.1", Policy: "default"})
	expect(t, "[Still refused by rule b of policy login, for 60s.]", unbanned.Warnings)
	post[Ban](s, "restore", Order{Ban: &unbanned.Bans[0]})
	expect(t, fmt.Sprint(before), s.engine.Bans())
}

func TestAChallengeWithoutARateLimitsNobody(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { rule gate { match { path /admin }; action challenge } }")
	p := get[Why](s, "why", "address=192.0.2.1").Policies[0]
	expect(t, "clear [rule gate challenges all that it matches, unless the client has a pass]", p.Standing, p.Caveats)
}

func TestTopRanksByKindAndHost(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { protect }")
	for target, want := range map[string]string{
		"/?s=cats": "/?s=", "/repo.git/blame/src/main.c?id=1": "/repo.git/blame/*", "/repo.git/diff/?id=1": "/repo.git/diff/?id=",
		"/item/42": "/item/*", "/static/app.js?v=3": "/static/*.js", "/hook/abcdefghijklmnopqr?secret": "/hook/*", "/": "/",
	} {
		s.pass(3 * time.Minute)
		s.engine.Current().Default().Decide(&request.Request{Peer: netip.MustParseAddr("192.0.2.1"), Method: "GET", Host: "Shop.test:443", Target: target}, new(engine.Decision))
		expect(t, "["+want+"=1] [shop.test=1]", values(get[Top](s, "top", "by=kind").ByRequests), values(get[Top](s, "top", "by=host").ByRequests))
	}
}

func TestAFlooderThatARuleLimitsIsNoUser(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { protect; rule r { sliding_log 2/1s } }")
	for range 20 {
		s.pass(time.Second)
		s.answer("192.0.2.1", "/", http.StatusOK, time.Millisecond)
		for range 100 {
			s.answer("203.0.113.9", "/", http.StatusOK, time.Millisecond)
		}
	}
	status, flooder := get[Status](s, "status", ""), get[Top](s, "top", "").ByRefusals[0]
	expect(t, "busy 1 203.0.113.9 false", status.Health.State, status.Outcomes.LastMinute.Known.Served(), flooder.Value, flooder.Known)
	expect(t, fmt.Sprint(status.Refused), status.Outcomes.SinceStart.Others.Refused)
}
