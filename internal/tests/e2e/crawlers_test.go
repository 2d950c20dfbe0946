package e2e

import (
	"net/http"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/mockdns"
)

func asGooglebot(client, path string) testbed.Request {
	return testbed.Request{Client: client, Path: path, Header: http.Header{"User-Agent": {"Mozilla/5.0 (compatible; Googlebot/2.1)"}}}
}

func TestTheCrawlerMatcherFitsVerifiedCrawlersOnly(t *testing.T) {
	t.Parallel()
	const rules = `
policy default {
	protect
	rule others {
		match {
			path /archive*
			not crawler
		}
		match {
			path /bing*
			not crawler bing
		}
		action deny
	}
}`
	for _, kind := range testbed.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			dns := mockdns.Start(t)
			dns.Name("192.0.2.1", "crawl-1.googlebot.com", "192.0.2.1")
			dns.Name("192.0.2.2", "crawl-2.googlebot.com", "192.0.2.3")
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: "resolver " + dns.Addr + rules, EditEnvoy: envoyEdit(t, envoyPatient...)})
			expect := func(r testbed.Request, status int) {
				t.Helper()
				if got := d.Do(r); got.Status != status {
					t.Errorf("%+v got %d", r, got.Status)
				}
			}
			expect(asGooglebot("192.0.2.4", "/"), http.StatusOK)
			expect(testbed.Request{Client: "192.0.2.5", Path: "/archive"}, http.StatusForbidden)
			expect(asGooglebot("192.0.2.2", "/archive"), http.StatusForbidden)
			expect(asGooglebot("192.0.2.1", "/archive"), http.StatusForbidden)
			testbed.Eventually(t, "both to be looked up", func() bool {
				return d.Do(asGooglebot("192.0.2.1", "/archive")).Status == http.StatusOK && len(dns.Questions()) >= 4
			})
			if err := d.Reload("resolver " + dns.Addr + rules); err != nil {
				t.Fatal(err)
			}
			expect(asGooglebot("192.0.2.1", "/archive"), http.StatusOK)
			expect(asGooglebot("192.0.2.1", "/bing"), http.StatusForbidden)
			expect(asGooglebot("192.0.2.2", "/archive"), http.StatusForbidden)
			if got := dns.Questions(); len(got) != 4 {
				t.Errorf("DNS was asked for %q", got)
			}
		})
	}
}
