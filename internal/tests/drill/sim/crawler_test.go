//go:build !race

package sim

import (
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/mockdns"
)

// With -long it plays every attack.
func TestAVerifiedCrawlerIsServed(t *testing.T) {
	dns := mockdns.Start(t)
	for address, host := range load.SearchEngineHosts() {
		dns.Name(address, host, address)
	}
	// Package net makes a channel at its first lookup, which must not belong to a bubble.
	first := crawler.NewVerifier(time.Now, func(error) {})
	first.Use(dns.Addr)
	first.Verified("Googlebot", netip.MustParseAddr("192.0.2.1"))
	first.Use(crawler.Off)

	cfg, err := rulefile.Parse("recommended.conf", []byte("trusted_proxies 127.0.0.1\n"+load.Rules(testbed.Example(t, "recommended.conf"))))
	if err != nil {
		t.Fatal(err)
	}
	guard := func(t *testing.T, _ string, origin http.Handler) http.Handler {
		verifier := crawler.NewVerifier(time.Now, func(err error) { t.Error(err) })
		verifier.Use(dns.Addr)
		t.Cleanup(func() { verifier.Use(crawler.Off) })
		chooser := selector.Owning(engine.New(engine.Options{Now: time.Now, Crawlers: verifier}))
		if err := chooser.Reload(cfg); err != nil {
			t.Fatal(err)
		}
		return (*core.Guard)(chooser).Middleware(origin)
	}
	usual := []string{"churn", "search", "200 solvers", "every route", "10,000 solvers, dropping"}
	for _, s := range scenarios(briefly) {
		if !slices.Contains(usual, s.Name) && (!*long || !s.Overloads() || s.Restarts()) {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			var plays []*load.Result
			for i := range *seeds {
				plays = append(plays, Run(t, s.Crawled(), *seed+i, guard))
			}
			result := load.Merge(plays)
			t.Log(result)
			for _, miss := range result.Misses() {
				if miss.Target == load.EngineServed && miss.Regressed(s.Name, load.InProcess) {
					t.Error("missed:", miss)
				}
			}
		})
	}
}
