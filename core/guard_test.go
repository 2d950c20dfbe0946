package core_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
)

var client = netip.MustParseAddr("192.0.2.1")

func perMinute(count int) core.Policy {
	return core.Policy{Rules: []core.Rule{{Name: "r", Limit: core.SlidingWindow(count, time.Minute)}}}
}

func newGuard(t *testing.T, p core.Policy, now *time.Time) *core.Guard {
	t.Helper()
	*now = time.Unix(1_900_000_000, 0)
	g, err := core.New(p, core.WithClock(func() time.Time { return *now }))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func admitted(g *core.Guard, tries int) (n int) {
	for range tries {
		if g.DecideAddr(client).Allowed() {
			n++
		}
	}
	return n
}

func TestReloadKeepsCountsAndAFailedOneChangesNothing(t *testing.T) {
	g := newGuard(t, perMinute(5), new(time.Time))
	admitted(g, 4)
	if err := g.Reload(perMinute(0)); err == nil {
		t.Fatal("a limit of 0 was accepted")
	}
	if n := admitted(g, 10); n != 1 {
		t.Errorf("%d passed after the failed reload, want 1", n)
	}
	if err := g.Reload(perMinute(8)); err != nil {
		t.Fatal(err)
	}
	if n := admitted(g, 10); n != 3 {
		t.Errorf("%d passed after the limit rose from 5 to 8, want 3", n)
	}
}

func TestListsBansAndProxies(t *testing.T) {
	var now time.Time
	p := perMinute(1)
	p.Rules[0].Ban = time.Hour
	p.Deny = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}
	p.Allow = []netip.Prefix{netip.MustParsePrefix("198.51.100.7/32")}
	p.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
	g := newGuard(t, p, &now)
	for i, step := range []struct {
		client string
		want   core.Verdict
	}{
		{"198.51.100.1", core.Denied}, {"198.51.100.7", core.Allow}, {"198.51.100.7", core.Allow},
		{"203.0.113.1", core.Allow}, {"203.0.113.1", core.Reject}, {"203.0.113.1", core.Reject},
		{"203.0.113.1", core.Reject}, {"203.0.113.1", core.Reject}, {"203.0.113.1", core.Banned},
		{"203.0.113.2", core.Allow},
	} {
		now = now.Add(time.Second)
		r := httptest.NewRequest(http.MethodGet, "/", nil) // from 192.0.2.1
		r.Header.Set("X-Forwarded-For", step.client)
		if got := g.Decide(r).Verdict; got != step.want {
			t.Errorf("request %d, from %s: %v, want %v", i, step.client, got, step.want)
		}
	}
}

func TestARuleWithoutALimitIsAnError(t *testing.T) {
	if _, err := core.New(core.Policy{Rules: []core.Rule{{Name: "bare"}}}); err == nil || !strings.Contains(err.Error(), "bare") {
		t.Errorf("got %v, want an error that names the rule", err)
	}
}

func TestAnOptionLeavesTheOthersInForce(t *testing.T) {
	now := time.Unix(1_900_000_000, 0)
	g, err := core.New(perMinute(1), core.WithClock(func() time.Time { return now }), core.Option{})
	if err != nil {
		t.Fatal(err)
	}
	admitted(g, 1)
	if now = now.Add(time.Hour); admitted(g, 2) != 1 {
		t.Error("the guard does not follow the clock that it was given")
	}
}

func TestBanRefusesWhatItCannotDo(t *testing.T) {
	g := newGuard(t, perMinute(1), new(time.Time))
	for name, err := range map[string]error{
		"no network":       g.Ban(netip.Prefix{}, time.Hour),
		"no time":          g.Ban(netip.PrefixFrom(client, 32), 0),
		"unban no network": g.Unban(netip.Prefix{}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if admitted(g, 1) != 1 {
		t.Error("a refused ban is in force")
	}
}

func TestVerdictsKeepTheirNumbers(t *testing.T) {
	for number, name := range []string{"allow", "delay", "reject", "challenge", "banned", "denied"} {
		if got := core.Verdict(number).String(); got != name {
			t.Errorf("verdict %d is %s, want %s", number, got, name)
		}
	}
}
