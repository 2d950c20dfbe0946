//go:build !race

package engine_test

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // empties sync.Pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestBytesPerClient(t *testing.T) {
	for _, c := range []struct{ buckets, clients, requests, most int }{{10, 1_000_000, 3, 32}, {60, 1_000_000, 3, 32}, {60, 150_000, 60, 100}} {
		r := newRig(t, fmt.Sprintf("rule r { sliding_window 100/1m { buckets %d } }", c.buckets))
		before := heap()
		for range c.requests {
			for i := range c.clients {
				r.send(from(i))
			}
			r.pass(time.Minute / time.Duration(c.requests))
		}
		if bytes := float64(heap()-before) / float64(c.clients); bytes > float64(c.most) || r.Usage().Keys != c.clients {
			t.Errorf("%+v: %.1f bytes for each of %d clients", c, bytes, r.Usage().Keys)
		}
	}
}

func TestAFloodOfNewAddressesCausesNoAmnesia(t *testing.T) {
	const offenders, ceiling = 1000, 2 << 20
	for _, algorithm := range algorithms[:3] {
		r := newRig(t, "rule r { "+algorithm+" 20/1h }", "memory 2MiB")
		for i := range offenders {
			r.admits(from(i), 20, 20)
		}
		for i := range 10 * ceiling / 20 {
			if r.pass(50 * time.Microsecond); r.admitted(from(offenders+i), 1) == 0 {
				t.Fatalf("%s: newcomer %d was refused", algorithm, i)
			}
			if i%1000 == 0 && r.Usage().Bytes > ceiling {
				t.Fatalf("%s: the state has %d bytes", algorithm, r.Usage().Bytes)
			}
		}
		for i := range offenders {
			r.admits(from(i), 1, 0)
		}
		r.admits(from(1<<23), 30, 20) // and a new offender is still caught
	}
}

func TestBansStayUnderTheCeilingToo(t *testing.T) {
	r := newRig(t, "rule r { sliding_window 1/1h; ban 1h { after 1 } }", "memory 1MiB")
	for i := range 100_000 {
		r.admits(from(i), 2, 1)
	}
	r.Maintain()
	if u := r.Usage(); u.Bytes > 1<<20 || u.Bans < 1000 {
		t.Errorf("the usage is %+v", u)
	}
}

func TestADecisionOnAKnownKeyAllocatesNothing(t *testing.T) {
	for _, policy := range []string{
		"rule r { sliding_window 100/1m }",
		"rule r { token_bucket 100/1m }",
		"rule r { sketch 100/1m }",
		strings.ReplaceAll("rule a # rule b # rule c # rule d # rule e # rule f # rule g #", "#", "{ sliding_window 100/1m }"),
		"rule r { distinct 100/1m path }",
		"quota_headers draft10; deny 192.0.2.0/24; under_attack { requests 5/s; clients 5/s; latency 1s };" +
			"rule a { match { path /*; method GET }; key header:X-Key host cookie:id; sliding_window 100/1m; ban 1m }" +
			"rule b { key global; token_bucket 100/s; action challenge } rule c { sliding_window 5/s; count_status 4xx }",
	} {
		r := newRig(t, policy, "trusted_proxies 10.0.0.0/8")
		req := get(1, "X-Key", "secret", "Cookie", "id=1", "X-Forwarded-For", "198.51.100.1")
		var d engine.Decision
		decide := func() {
			fresh := req
			r.p.Decide(&fresh, &d)
		}
		for range 2 { // admitted, then refused
			if n := testing.AllocsPerRun(90, decide); n != 0 {
				t.Errorf("%s: %v allocations, the last verdict being %v", policy, n, d.Verdict)
			}
		}
	}
}

func TestTheRecommendedRulesAllocateNothing(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1/s }")
	const file = "../../testdata/formats/recommended-a8ccd8c.conf"
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := rulefile.Parse(file, text)
	if err != nil {
		t.Fatal(err)
	}
	g, err := r.Stage(cfg)
	if err != nil {
		t.Fatal(err)
	}
	g.Commit()
	for _, load := range []struct {
		path, accept string
		gap          time.Duration
		want         engine.Verdict
	}{
		{"/Page", "text/html,*/*", 10 * time.Millisecond, engine.Allow}, {"/a.webp", "image/*", 10 * time.Millisecond, engine.Allow},
		{"/Page", "text/html,*/*", 0, engine.Challenge}, {"/api", "*/*", 0, engine.Challenge},
	} {
		req, sent := get(0, "Accept", load.accept, "Cookie", "a=b; c=d", "User-Agent", "Mozilla/5.0"), 0
		req.Target = load.path
		var d engine.Decision
		// All in one run, since AllocsPerRun rounds down. Its first run lets the table grow.
		n := testing.AllocsPerRun(1, func() {
			r.events = slices.Grow(r.events, 100)
			for range 2000 {
				fresh := req
				fresh.Peer, sent = netip.AddrFrom4([4]byte{10, 0, 0, byte(sent % 100)}), sent+1
				r.pass(load.gap)
				g.Default().Decide(&fresh, &d)
			}
		})
		if n != 0 || d.Verdict != load.want {
			t.Errorf("%+v: %v allocations, the last verdict being %v", load, n, d.Verdict)
		}
	}
}

func TestLargeLogsDoNotEvictEachOtherWhileMemoryIsFree(t *testing.T) {
	r := newRig(t, "rule r { sliding_log 1000/1h }", "memory 4MiB")
	for _, want := range []int{1000, 0} {
		for i := range 100 {
			r.admits(from(i), 1001, want)
		}
	}
	for i := range 500_000 {
		if r.send(from(100 + i)); i%5000 == 0 {
			if r.Maintain(); r.Usage().Bytes > 4<<20 {
				t.Fatalf("the state has %d bytes", r.Usage().Bytes)
			}
		}
	}
	for i := range 100 {
		r.admits(from(i), 1, 0)
	}

	var policy string
	for i := range 8 {
		policy += fmt.Sprintf("rule r%d { match { header N %[1]d }; key global; sliding_log 10000/1h }", i)
	}
	r.load(policy)
	for _, want := range []int{10_000, 0} {
		for i := range 8 {
			r.admits(get(1, "N", fmt.Sprint(i)), 10_001, want)
		}
	}
}

func TestBansOutliveLightKeysAndShadowBans(t *testing.T) {
	r := newRig(t, "rule real { match { header X 1 }; sliding_window 1/1h; ban 1h { after 1 } } rule trial { shadow; sliding_window 1/1h; ban 1h { after 1 } }", "memory 1MiB")
	for i := range 3000 {
		// The table fills with keys at their limit. If all expired together, the newest could go as well as any.
		if i%750 == 0 {
			r.pass(12 * time.Minute)
		}
		r.admits(get(i, "X", "1"), 2, 1)
	}
	for i := range 20_000 {
		r.admits(from(3000+i), 2, 2)
	}
	if n := r.Usage().Bans; n != 3000 {
		t.Errorf("%d of 3000 bans are left", n)
	}
}
