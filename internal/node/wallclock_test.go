package node

import (
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/challenge"
)

// hostWithClock returns a host whose system clock is ahead of this machine's by what it returns.
func hostWithClock(t *testing.T, dir string, ahead time.Duration) (*host, *atomic.Int64) {
	h, offset := newHost(t, Options{DefaultStateDir: dir}), new(atomic.Int64)
	offset.Store(int64(ahead))
	h.wallClock = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	return h, offset
}

// In these tests the true time is two hours ahead of this machine's.
const slowBy = 2 * time.Hour

func TestPeersAcceptPassesOnceASlowClockIsCorrected(t *testing.T) {
	const text = "secret 0123456789abcdef0123\npolicy default {\nrule r {\naction challenge\n}\n}\n"
	slow, clock := hostWithClock(t, t.TempDir(), 0)
	peer, _ := hostWithClock(t, t.TempDir(), slowBy)
	slow.load(text)
	peer.load(text)
	peerAccepts := func() bool {
		page := slow.Guard("").Admit(&core.Request{Method: "GET", Headers: http.Header{"Accept": {"text/html"}}})
		defer page.Finish()
		pass, err := challenge.Solve(page.Reply().Body)
		must(t, err)
		return peer.Guard("").Decide(&http.Request{Method: "GET", Header: http.Header{"Cookie": {pass.String()}}}).Allowed()
	}
	if peerAccepts() {
		t.Fatal("a pass that expired an hour ago was accepted")
	}
	clock.Store(int64(slowBy))
	slow.awaitLog("the system clock was corrected")
	if !peerAccepts() {
		t.Error("the peer still refuses the node's passes")
	}
}

func TestCorrectingASlowClockKeepsCountsAndTheLengthOfStoredBans(t *testing.T) {
	dir := t.TempDir()
	counted, before, after := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")
	h, clock := hostWithClock(t, dir, 0)
	h.load(rules(1))
	guard := h.Guard("")
	guard.DecideAddr(counted)
	must(t, guard.Ban(netip.PrefixFrom(before, 32), time.Hour))
	must(t, h.save())

	clock.Store(int64(slowBy))
	h.awaitLog("the system clock was corrected")
	must(t, h.save())
	must(t, guard.Ban(netip.PrefixFrom(after, 32), time.Hour))
	if guard.DecideAddr(counted).Allowed() {
		t.Error("the correction ended a window")
	}
	h.close()

	h, _ = hostWithClock(t, dir, slowBy)
	h.load(rules(1))
	for _, client := range []netip.Addr{before, after} {
		if d := h.Guard("").DecideAddr(client); d.Verdict != core.Banned || (time.Hour-d.RetryAfter).Abs() > time.Minute {
			t.Errorf("%v after a restart: %+v, want an hour's ban", client, d)
		}
	}
}
