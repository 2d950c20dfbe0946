package admin

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestAnUndoKeepsALongerBan(t *testing.T) {
	s := startSite(t, "")
	for later, want := range map[string]string{"7d": "604800 1", "1m": "3600 0"} {
		post[Ban](s, "ban", Order{Key: "192.0.2.1", Duration: "1h"})
		lifted := post[Unbanned](s, "unban", Order{Key: "192.0.2.1"}).Bans[0]
		post[Ban](s, "ban", Order{Key: "192.0.2.1", Duration: later})
		restored := post[Ban](s, "restore", Order{Ban: &lifted})
		expect(t, want, get[Bans](s, "bans", "").Bans[0].SecondsLeft, len(restored.Warnings))
	}
}

func TestALookupNamesBansInOtherPolicies(t *testing.T) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 6)
	expect(t, "[it is banned from policy default]", post[Why](s, "why", Order{Key: "192.0.2.1", Policy: "api"}).Policies[0].Caveats)
	expect(t, "[]", post[Why](s, "why", Order{Key: "192.0.2.2", Policy: "api"}).Policies[0].Caveats)
	expect(t, "default", post[Why](s, "why", Order{Key: "192.0.2.0/24", Policy: "api"}).Bans[0].Policy)
}

func TestALookupOfANetworkNamesTheListsThatItMeets(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { deny 198.51.100.0/24 2001:db8:5::7 }")
	for network, listed := range map[string]bool{
		"198.51.100.0/24": true, "198.51.100.128/25": true, "198.51.0.0/16": true, "0.0.0.0/0": true, "2001:db8::/32": true,
		"198.51.99.0/24": false, "198.51.101.0/24": false, "2001:db8:6::/48": false,
	} {
		if why := post[Why](s, "why", Order{Key: network}); strings.Contains(fmt.Sprint(why.Policies), "deny list") != listed {
			t.Errorf("%s: %+v", network, why)
		}
	}
}

func TestABanOfATrustedProxyGetsAWarning(t *testing.T) {
	s := startSite(t, "")
	s.load("trusted_proxies 10.0.0.1; policy default { rule r { sliding_log 9/1m } }")
	for network, warned := range map[string]bool{"10.0.0.1": true, "10.0.0.0/24": true, "10.0.0.2": false} {
		if got := post[Ban](s, "ban", Order{Key: network, Duration: "1h", DryRun: true}).Warnings; strings.Contains(fmt.Sprint(got), "trusted proxy") != warned {
			t.Errorf("%s: %q", network, got)
		}
	}
}

func TestTotalsOutlastARenamedRule(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { rule old { sliding_log 2/1m } }")
	s.visit("192.0.2.1", 5)
	s.load("policy default { rule new { sliding_log 2/1m } }")
	status := get[Status](s, "status", "")
	expect(t, "2 3", status.Admitted, status.Refused)
}

func TestALookupByKeySaysWhichPlanApplies(t *testing.T) {
	s := startSite(t, "")
	paid := testbed.WriteFile(t, filepath.Join(t.TempDir(), "paid.txt"), "ann\n")
	plan := func(name, match string) string {
		return "rule " + name + " { match { " + match + " }; key header:X-Api-Key; quota 9/day }; "
	}
	listed := "listed header:X-Api-Key " + paid
	s.load("policy default { " + plan("paid", listed) + plan("free", "not "+listed) + plan("search", "path /search") + "}")
	for value, want := range map[string]string{"ann": "[paid search]", " bob ": "[free search]"} {
		var applying []string
		for _, r := range post[Why](s, "why", Order{Rule: "paid", Values: []string{value}}).Policies[0].Rules {
			if r.Enforcing == strings.Contains(r.Summary, "does not apply") {
				t.Errorf("%+v", r)
			} else if r.Enforcing {
				applying = append(applying, r.Name)
			}
		}
		expect(t, want, applying)
	}
}
