package engine_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

// geoLine returns a geo_db line, in which 10.0.0.0/9 is one network and 10.128.0.0/9 another.
func geoLine(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "geo.mmdb")
	if err := os.WriteFile(path, []byte(geodb.Must(geodb.IPinfo, "10.0.0.0/9 NZ 64496", "10.128.0.0/9 FR 64497")), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("geo_db %q", path)
}

func TestCountryASNAndJA4AllocateNothing(t *testing.T) {
	const fingerprint = "t13d1516h2_8daaf6152771_e5627efa2ab1"
	r := newRig(t, "rule r { match { country NZ; asn 64496; ja4 "+fingerprint+" }; key country asn ja4; sliding_window 1/1m; action deny }",
		geoLine(t), "ja4_header X-JA4")
	req := get(1, "X-JA4", fingerprint)
	var d engine.Decision
	if n := testing.AllocsPerRun(100, func() { r.p.Decide(&req, &d) }); n != 0 || d.Verdict != engine.Denied || d.Wait != 0 {
		t.Errorf("%v for %v after %v allocations", d.Verdict, d.Wait, n)
	}
}

func TestProtectServesABusyASNLastAndCallsNobodyHeavy(t *testing.T) {
	const otherASN = 128 << 16
	for global, want := range map[string]string{geoLine(t): "other", "": "busy"} {
		r := newRig(t, "protect { max_concurrency 1; queue 1m }", global)
		ask := func(client int) *engine.Decision {
			req, d := get(client), &engine.Decision{Place: new(engine.Place)}
			r.p.Decide(&req, d)
			return d
		}
		holder := ask(otherASN + 1<<8)
		for network := range 30_000 {
			d := ask(network << 8)
			d.Place.Withdraw()
		}
		// Both are strangers from a fresh /24, and first come is first served among equals.
		waiting := map[string]*engine.Decision{}
		waiting["busy"] = ask(30_000 << 8)
		waiting["other"] = ask(otherASN)
		holder.Place.Withdraw()

		status := r.p.Origin().Status()
		if status.Waiting != 1 || status.Ranks[protect.Heavy] != (protect.RankCounts{}) {
			t.Fatalf("%q: %+v", global, status)
		}
		// Only the end of the one that has the place lets the other in.
		if waiting[want].Place.Withdraw(); r.p.Origin().Status().Ranks[protect.Stranger].Served != status.Ranks[protect.Stranger].Served+1 {
			t.Errorf("%q: the client of the %s network was not served first", global, want)
		}
	}
}

func TestAScreenShutsOutOnlyThoseWhoseEveryRequestIsRefused(t *testing.T) {
	const lists = "deny 10.0.0.0/30; allow 10.0.0.2 10.0.0.6; rule r { action deny }"
	r := newRig(t, lists, "trusted_proxies 10.0.0.1 10.0.0.5")
	if _, err := r.Ban("default", key.Network(address(4), 30, 0), time.Hour); err != nil {
		t.Fatal(err)
	}
	shutOut := func() (clients []int) {
		shutsOut := r.p.Screen(func(a netip.Addr) bool { return a == address(3) })
		for i := range 9 {
			if shutsOut(address(i)) {
				clients = append(clients, i)
			}
		}
		return clients
	}
	if got := fmt.Sprint(shutOut()); got != "[0 4 7]" {
		t.Errorf("shut out %s", got)
	}
	r.pass(time.Hour)
	if got := fmt.Sprint(shutOut()); got != "[0]" {
		t.Errorf("after the ban, shut out %s", got)
	}
	if r.load(lists + "; shadow"); shutOut() != nil {
		t.Error("a shadow shuts out")
	}
}
