package core_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/tests/testbed/mockdns"
)

func asGooglebot(r *http.Request) { r.Header.Set("User-Agent", "Googlebot/2.1") }

func TestAVerifiedCrawlerIsServedInAFloodOfImpostors(t *testing.T) {
	const seconds, address = 60, "66.249.66.1"
	// Package net makes a channel at its first lookup, which must not belong to a bubble.
	first := crawler.NewVerifier(time.Now, func(error) {})
	first.Use(mockdns.Start(t).Addr)
	first.Verified("Googlebot", netip.MustParseAddr(address))
	first.Use(crawler.Off)

	crawl := func(host string) (served int) {
		dns := mockdns.Start(t)
		dns.Name(address, host, address)
		synctest.Test(t, func(t *testing.T) {
			verifier := crawler.NewVerifier(time.Now, func(err error) { t.Error(err) })
			verifier.Use(dns.Addr)
			defer verifier.Use(crawler.Off)
			chooser := selector.Owning(engine.New(engine.Options{Now: time.Now, Crawlers: verifier}))
			if err := chooser.Reload(config.ProtectOnly()); err != nil {
				t.Fatal(err)
			}
			s := &protectedSite{T: t, policy: chooser.Policy(), workers: make(chan struct{}, 2)}
			s.handler = (*core.Guard)(chooser).Middleware(http.HandlerFunc(s.origin))
			defer s.clients.Wait()

			if s.peace(asGooglebot); len(dns.Questions()) > 0 {
				t.Errorf("without overload, DNS was asked for %q", dns.Questions())
			}
			s.clients.Go(func() {
				for i := range 200 * (seconds + 2) {
					r := page(firstBot+i, fmt.Sprint("/article/", i), 40*time.Millisecond)
					asGooglebot(r)
					s.clients.Go(func() { s.do(r) })
					time.Sleep(5 * time.Millisecond)
				}
			})
			time.Sleep(2 * time.Second)
			served = s.together(seconds, func(i int) *http.Request {
				time.Sleep(time.Duration(i) * time.Second)
				r := page(0, fmt.Sprint("/article/", i), 40*time.Millisecond)
				r.RemoteAddr = address + ":1"
				asGooglebot(r)
				return r
			})
		})
		if asked := len(dns.Questions()); asked > 20*seconds {
			t.Errorf("DNS was asked %d times", asked)
		}
		return served
	}
	if verified, impostor := crawl("crawl.googlebot.com"), crawl("crawl.example.com"); 100*verified < 95*seconds || 100*impostor >= 95*seconds {
		t.Errorf("of %d requests, a crawler had %d served, and an impostor %d", seconds, verified, impostor)
	} else {
		t.Logf("of %d requests, a crawler had %d served, and an impostor %d", seconds, verified, impostor)
	}
}
