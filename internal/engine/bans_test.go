package engine_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func (r *rig) key(s string) key.Key {
	k, err := key.Parse(s)
	if err != nil {
		r.t.Fatal(err)
	}
	return k
}

func peer(s string) request.Request { return request.Request{Peer: netip.MustParseAddr(s)} }

func TestBansDoubleUpToMaxAndACleanMaxResetsThat(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/s; ban 20s { after 1; max 1m } }")
	for _, step := range []struct{ clean, term int }{{0, 20}, {0, 40}, {59, 60}, {0, 60}, {60, 20}} {
		r.pass(time.Duration(step.clean) * time.Second)
		r.answers(from(1), engine.Allow, 0)
		for left := time.Duration(step.term) * time.Second; left > 0; left -= time.Second {
			r.answers(from(1), engine.Banned, left)
			r.pass(time.Second)
		}
	}
	if n := len(r.eventsOf(engine.EventBanned)); n != 5 {
		t.Errorf("%d events for 5 bans", n)
	}
}

func TestStrikesComeOnceASecondAndLapse(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/10s; ban 1h { after 3 } }")
	r.pass(1) // off the microsecond
	for range 3 {
		r.admits(from(1), 200, 1)
		r.pass(time.Second)
		r.answers(from(1), engine.Reject, 9*time.Second)
		r.pass(time.Minute)
	}
	for range 3 {
		r.admitted(from(1), 2)
		r.pass(59 * time.Second)
	}
	r.answers(from(1), engine.Banned, time.Hour-59*time.Second)
}

func TestProxiesAndUnverifiedAddressesEarnNoStrikes(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/s; ban 1h { after 1 } }", "trusted_proxies 10.0.0.1")
	early := from(2)
	early.Blameless = true
	for _, req := range []request.Request{from(1), early, {}} {
		r.answers(req, engine.Allow, 0)
		r.answers(req, engine.Reject, time.Second)
	}
}

func TestABanOutlastedByItsRuleGivesTheRulesWait(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/1h; ban 20s { after 1 } }")
	r.admits(from(1), 2, 1)
	r.answers(from(1), engine.Banned, time.Hour)
}

func TestUnbanByAddressLiftsWhatItEarnedAndClearsItsCounts(t *testing.T) {
	r := newRig(t, "rule net { sliding_log 3/1h; ban 1h { after 1 } } rule token { key header:X; sliding_log 2/1h; ban 1h { after 1 } }")
	r.admits(get(1, "X", "a"), 3, 2)
	r.answers(get(2, "X", "a"), engine.Banned, time.Hour)
	r.admits(get(1, "X", "b"), 1, 1)
	r.admits(peer("2001:db8::1"), 3, 2)
	if _, err := r.Ban("", r.key("10.0.0.0/30"), time.Hour); err != nil {
		t.Fatal(err)
	}
	if x := r.p.Explain(address(1)); len(x.Bans) != 2 || x.Rules[0].Remaining != 0 || x.Rules[0].Wait != time.Hour {
		t.Errorf("the explanation is %+v", x)
	}
	for _, s := range []string{"10.0.0.1", "2001:db8::2"} {
		if lifted := r.Unban("", r.key(s)); len(lifted) > 1 {
			t.Errorf("unban %s lifted %v", s, lifted)
		}
	}
	r.admits(get(9, "X", "a"), 2, 2)
	r.answers(from(1), engine.Banned, time.Hour) // the manual ban of its network stays
	r.Unban("", r.key("10.0.0.0/30"))
	r.admits(from(1), 2, 2)
	r.admits(peer("2001:db8::1"), 2, 2)
}

func TestManualBansCoverTheirNetworkAndFamilyOnly(t *testing.T) {
	r := newRig(t, "allow 192.0.2.9; rule r { sliding_window 100/s }")
	for _, network := range []string{"192.0.2.0/24", "::/8"} {
		if _, err := r.Ban("default", r.key(network), time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	for address, want := range map[string]int{"192.0.2.200": 0, "::ffff:192.0.2.1": 0, "::1": 0, "192.0.2.9": 1, "192.0.3.1": 1, "2001:db8::1": 1} {
		r.admits(peer(address), 1, want)
	}
	if _, err := r.Ban("absent", r.key("192.0.2.1"), time.Minute); !errors.Is(err, engine.ErrNoPolicy) {
		t.Errorf("got %v", err)
	}
}

func TestARestoredBanIsNewsOnceAndStillEscalates(t *testing.T) {
	const policy = "rule r { sliding_log 1/s; ban 1m { after 1 } }"
	first, second := newRig(t, policy), newRig(t, policy)
	first.admits(from(1), 2, 1)
	for range 2 {
		second.Restore(first.Records()[0])
	}
	second.answers(from(1), engine.Banned, time.Minute)
	if events := second.eventsOf(engine.EventBanned); len(events) != 1 || !events[0].Remote {
		t.Errorf("the events are %+v", events)
	}
	second.pass(time.Hour)
	second.answers(from(1), engine.Allow, 0)
	second.answers(from(1), engine.Banned, 2*time.Minute)
}

func TestShadowBansAreReportedButNeverEnforced(t *testing.T) {
	const rule = "sliding_log 1/s; ban 1h { after 1 }"
	for _, policy := range []string{"rule r { shadow; " + rule + " }", "shadow; rule r { " + rule + " }"} {
		r := newRig(t, policy)
		r.admits(from(1), 2, 2)
		r.pass(time.Minute)
		if d := r.answers(from(1), engine.Allow, 0); d.Shadow != engine.Banned || d.Rule != "r" || len(r.Records()) != 0 {
			t.Errorf("%s: got %+v, with records %v", policy, d, r.Records())
		}
		r.load("rule r { " + rule + " }")
		r.answers(from(1), engine.Allow, 0)
	}
}

func TestAReceiptCountsOnAnotherNode(t *testing.T) {
	const policy = "rule a { sliding_log 2/1m; count_status 5xx } rule b { sliding_log 2/1m; count_status 404 } rule c { key header:X; sliding_log 1/1m; count_status 401 }"
	first, second := newRig(t, policy), newRig(t, policy)
	d := first.send(get(1, "X", "a"))
	var receipt engine.Receipt
	if err := receipt.Parse(string(d.Receipt.Append(nil))); err != nil {
		t.Fatal(err)
	}
	second.p.Observe(&receipt, nil, engine.Response{Status: 200, Latency: -1})
	second.admits(get(2, "X", "a"), 1, 1)
	second.p.Observe(&receipt, nil, engine.Response{Status: 401, Latency: -1})
	second.answers(get(2, "X", "a"), engine.Reject, time.Minute)
	for _, text := range []string{"", "1", "2;", "2;a,b,c,1", "2;a,192.0.2.1,fffffffffffffffff,1"} {
		if receipt.Parse(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestABanOutlastsAReloadThatChangesItsKey(t *testing.T) {
	r := newRig(t, "rule r { key header:K; sliding_log 1/s; ban 1h { after 1 } }")
	r.admits(get(1, "K", "a"), 2, 1)
	for range 2 {
		r.load("quota_headers draft10; rule r { key header:K host; sliding_log 1/s }")
		d := r.answers(get(2, "K", "a"), engine.Banned, time.Hour)
		if len(d.Quotas) != 1 || d.Quotas[0].Remaining != 0 || d.Quotas[0].Reset != time.Hour {
			t.Errorf("a banned client's quotas are %+v", d.Quotas)
		}
	}
}

func TestABannedClientMeetsNoMatcherAndNoCount(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/s; ban 1h { after 1 } } rule site { match { header X * }; key global; token_bucket 9/s }")
	r.admits(from(1), 2, 1)
	for c := range r.Counters() {
		c.Algorithm = &faulty{c.Algorithm, true, true}
	}
	req := from(1)
	req.HeaderFunc = func(name string) []string {
		if name == "x" {
			t.Error("a matcher ran")
		}
		return nil
	}
	r.answers(req, engine.Banned, time.Hour)
}

func TestForgottenBansAreFreedWithoutMaintain(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/s; ban 1m { after 1 } }", "memory 8MiB")
	for i := range 30_000 {
		r.admits(from(i), 2, 1)
	}
	if bytes := r.Usage().Bytes; bytes < 6<<20 {
		t.Fatalf("the bans take only %d bytes", bytes)
	}
	r.pass(25 * time.Hour)
	r.admits(from(1), 1, 1)
	if u := r.Usage(); u.Bytes > 2<<20 { // the table's part is reused as it is needed
		t.Errorf("a day later the usage is %+v", u)
	}
}

func TestADistinctValueCountsOnceWhicheverNodeSawIt(t *testing.T) {
	const policy = "rule r { distinct 2/1m path; count_status 404 }"
	counting, req := newRig(t, policy), get(1)
	report := func(path string) {
		req.Target = path
		d := newRig(t, policy).send(req)
		var receipt engine.Receipt
		if err := receipt.Parse(string(d.Receipt.Append(nil))); err != nil {
			t.Fatal(err)
		}
		counting.p.Observe(&receipt, nil, engine.Response{Status: 404, Latency: -1})
	}
	for range 3 {
		report("/broken.png")
	}
	counting.admits(get(1), 1, 1)
	report("/other.png")
	counting.admits(get(1), 1, 0)
	counting.admits(req, 1, 1)

	// Those engines share a process. This text holds the value to what any other computes.
	d := counting.send(req)
	if got := string(d.Receipt.Append(nil)); got != "2;97e6904d731c3863,10.0.0.1,a7c7020009727905,1" {
		t.Errorf("the receipt is %q", got)
	}
}
