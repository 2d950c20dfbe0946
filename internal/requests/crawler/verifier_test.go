package crawler

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed/mockdns"
)

const (
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	bingbot   = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"
)

type rig struct {
	*Verifier
	*mockdns.Server
	t    *testing.T
	time time.Time
}

func newRig(t *testing.T) *rig {
	r := &rig{Server: mockdns.Start(t), t: t, time: time.Unix(1_900_000_000, 0)}
	r.Verifier = NewVerifier(func() time.Time { return r.time }, func(error) {})
	r.Use(r.Addr)
	t.Cleanup(func() { r.Use(Off) })
	return r
}

func (r *rig) ask(agent, address string) Set { return r.Verified(agent, netip.MustParseAddr(address)) }

// is asks twice, with time for a lookup in between. An empty name stands for nobody.
func (r *rig) is(agent, address, name string) {
	r.t.Helper()
	r.ask(agent, address)
	r.lookups.Wait()
	want, _ := Named(name)
	if got := r.ask(agent, address); got != want {
		r.t.Errorf("%s as %.40q is %05b, want %q", address, agent, got, name)
	}
}

func TestOnlyANameInTheEnginesDomainThatLeadsBackVerifies(t *testing.T) {
	for _, c := range []struct{ agent, address, host, leadsTo, want string }{
		{googlebot, "192.0.2.1", "crawl-1.googlebot.com", "192.0.2.1", "google"},
		{googlebot, "2001:db8::1", "Crawl-1.GoogleBot.com", "2001:db8::1", "googlebot"},
		{bingbot, "192.0.2.1", "msnbot-1.search.msn.com", "192.0.2.1", "Bing"},
		{"Safari/605.1.15 (Applebot/0.1; +http://www.apple.com/go/applebot)", "192.0.2.1", "1.applebot.apple.com", "192.0.2.1", "apple"},
		{"Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)", "192.0.2.1", "1.spider.yandex.com", "192.0.2.1", "yandex"},
		{"Mozilla/5.0 (compatible; Baiduspider/2.0)", "192.0.2.1", "baiduspider-1.crawl.baidu.com", "192.0.2.1", "baidu"},
		{googlebot, "192.0.2.1", "crawl-1.googlebot.com", "192.0.2.2", ""},
		{googlebot, "192.0.2.1", "crawl.notgooglebot.com", "192.0.2.1", ""},
		{googlebot, "192.0.2.1", "crawl.googlebot.com.example.com", "192.0.2.1", ""},
		{googlebot, "192.0.2.1", "1.bc.googleusercontent.com", "192.0.2.1", ""},
		{bingbot, "192.0.2.1", "crawl-1.googlebot.com", "192.0.2.1", ""},
	} {
		r := newRig(t)
		r.Name(c.address, c.host, c.leadsTo)
		r.is(c.agent, c.address, c.want)
	}
}

func TestOnlyAClaimThatMattersIsLookedUpAndOnce(t *testing.T) {
	r := newRig(t)
	r.Name("192.0.2.1", "crawl-1.googlebot.com", "192.0.2.1")
	r.is("Mozilla/5.0 (Linux; Android 14; Google Pixel 8) YandexSearch/24.1", "192.0.2.1", "")
	r.Note(googlebot, netip.MustParseAddr("192.0.2.1"))
	if got := r.Questions(); len(got) != 0 {
		t.Fatalf("asked for %q", got)
	}
	for i := range 100 {
		r.is(googlebot, "::ffff:192.0.2.1", "google")
		r.is(googlebot, fmt.Sprintf("2001:db8::%x", i), "")
	}
	if got := r.Questions(); len(got) != 3 {
		t.Errorf("asked for %q", got)
	}
	r.Use(Off)
	r.is(googlebot, "192.0.2.1", "")
}

func TestAVerdictOutlastsASilentResolverButNotARefutation(t *testing.T) {
	r := newRig(t)
	for _, address := range []string{"192.0.2.1", "192.0.2.2"} {
		r.Name(address, address+".googlebot.com", address)
		r.is(googlebot, address, "google")
	}
	r.time = r.time.Add(verifiedTerm)
	r.Name("192.0.2.2", "resold.example.com", "192.0.2.2")
	r.is(googlebot, "192.0.2.2", "")

	r.Silence(true) // so a call that waited for DNS could not return Google
	if r.ask(googlebot, "192.0.2.1") == 0 {
		t.Error("it was dropped while it is looked up again")
	}
	r.time = r.time.Add(staleTerm)
	if r.ask(googlebot, "192.0.2.1") != 0 {
		t.Error("it is believed for ever")
	}
}

func TestFalseClaimsNeitherFloodTheResolverNorKeepACrawlerOut(t *testing.T) {
	const verified, beside, known, noted, seconds = "192.0.2.1", "192.0.2.2", "66.249.66.1", "203.0.113.1", 10
	r := newRig(t)
	for _, address := range []string{verified, beside, known, noted} {
		r.Name(address, address+".googlebot.com", address)
	}
	r.is(googlebot, verified, "google")
	r.Note(googlebot, netip.MustParseAddr(noted))
	for i := range 20_000 * seconds {
		r.time = r.time.Add(time.Second / 20_000)
		r.ask(googlebot, fmt.Sprintf("2001:db8:%x:%x::1", i/4, i%4))
		if i%1000 == 0 {
			r.lookups.Wait()
		}
	}
	r.lookups.Wait()
	if asked, most := len(r.Questions()), 2+2*(lookupBurst+lookupRate*seconds); asked > most {
		t.Errorf("%d questions, want at most %d", asked, most)
	}
	for _, address := range []string{verified, beside, known, noted} {
		r.is(googlebot, address, "google")
	}
	for i := range 3 * tableSize {
		r.Note(googlebot, netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", i)))
	}
	if len(r.noted) != tableSize {
		t.Errorf("%d claims are remembered", len(r.noted))
	}
}

func FuzzClaimAndHost(f *testing.F) {
	f.Add(googlebot, "crawl.googlebot.com.")
	f.Add("", "[::1]:53")
	f.Fuzz(func(t *testing.T, agent, host string) {
		if lower := strings.ToLower(agent); claimedBy(agent) != 0 && !strings.Contains(lower, "bot") && !strings.Contains(lower, "google") && !strings.Contains(lower, "spider") {
			t.Errorf("%q is a claim", agent)
		}
		if s := owning(host); s&(s-1) != 0 || owning(host+".example.com") != 0 {
			t.Errorf("%q belongs to %05b", host, s)
		}
		if server, err := ParseResolver(host); err == nil && (!server.IsValid() || server.Port() == 0) {
			t.Errorf("%q is the server %v", host, server)
		}
	})
}

func TestLikelyCrawlersAreLookedUpAsSoonAsAnyClientMatters(t *testing.T) {
	r := newRig(t)
	for _, address := range []string{"66.249.66.1", "192.0.2.1"} {
		r.Name(address, address+".googlebot.com", address)
		r.Note(googlebot, netip.MustParseAddr(address))
	}
	if got := r.Questions(); len(got) != 0 {
		t.Fatalf("asked for %q", got)
	}
	r.is("Firefox", "192.0.2.9", "")
	if got := r.Questions(); len(got) != 2 || r.ask(googlebot, "66.249.66.1") == 0 {
		t.Errorf("its first request is not verified, or others were looked up too: asked for %q", got)
	}
}
