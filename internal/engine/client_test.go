package engine_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func TestAHeaderThatKeepsFailingIsToldOfEverMoreRarely(t *testing.T) {
	r := newRig(t, "", "trusted_proxies 10.0.0.1")
	r.admits(get(1), 20, 20)
	r.admits(get(2, "X-Forwarded-For", "unknown"), 20, 20)
	for _, step := range []struct{ requests, events int }{{9, 0}, {1, 1}, {989, 2}} {
		r.admits(get(1, "X-Forwarded-For", "unknown"), step.requests, step.requests)
		if got := len(r.eventsOf(engine.EventMalformedHeader)); got != step.events {
			t.Fatalf("%d events after %d more requests, want %d", got, step.requests, step.events)
		}
	}
}

func TestBansReachAnAddressInBothItsForms(t *testing.T) {
	r := newRig(t, "")
	tunnelled := netip.MustParseAddr("2002:c000:201:7::1")
	client, direct := request.Request{Peer: tunnelled}, request.Request{Peer: netip.MustParseAddr("192.0.2.1")}

	stored := key.FromPrefix(netip.MustParsePrefix("2002:c000:201:7::/64"))
	r.Restore(engine.Ban{Policy: "default", Key: stored, Rule: "r", Client: tunnelled, Until: r.now.Add(time.Hour), Forget: r.now.Add(time.Hour)})
	r.answers(client, engine.Banned, time.Hour)
	if _, err := r.Ban("", key.Literal(tunnelled), 2*time.Hour); err != nil {
		t.Fatal(err)
	}
	r.answers(direct, engine.Banned, 2*time.Hour)
	if bans := r.p.Explain(tunnelled).Bans; len(bans) != 2 {
		t.Errorf("explained by %v, want both bans", bans)
	}
	r.Unban("", key.Literal(tunnelled))
	r.answers(client, engine.Allow, 0)
}

func TestAnAddressInsideAnotherIsNotATrustedProxy(t *testing.T) {
	r := newRig(t, "", "trusted_proxies 192.0.2.1")
	req := get(0, "X-Forwarded-For", "198.51.100.1")
	req.Peer = netip.MustParseAddr("2002:c000:201::1")
	if got := r.send(req).Client; got != req.Peer {
		t.Errorf("the client is %v", got)
	}
}

func TestBeforeTheProxiesAreDownloadedTheirVisitorsAreApartAndNoNameIsBelieved(t *testing.T) {
	const cdn, forger, denied = 1, 2, 3
	r := newRig(t, "allow 192.0.2.9; deny 10.0.0.3; rule r {sliding_log 2/1m; ban 1h {after 1}}", "trusted_proxies_file http://127.0.0.1:1/never-asked")
	via := func(peer int, client string) request.Request { return get(peer, "X-Forwarded-For", client) }
	for _, visitor := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		r.admits(via(cdn, visitor), 3, 2)
	}
	r.admits(via(forger, "192.0.2.4"), 3, 2)
	r.admits(via(forger, "192.0.2.9"), 3, 2)
	r.admits(via(denied, "192.0.2.5"), 1, 0)
	r.admits(get(forger), 3, 2)
	r.admits(via(forger, "192.0.2.6"), 1, 0)

	if err := r.Current().Lists().All()[0].Accept([]byte("10.0.0.1")); err != nil {
		t.Fatal(err)
	}
	if d := r.answers(via(cdn, "192.0.2.4"), engine.Allow, 0); d.Client.String() != "192.0.2.4" {
		t.Errorf("the client is %v", d.Client)
	}
	r.admits(get(cdn), 1, 1)
}
