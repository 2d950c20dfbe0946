package admin

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const customerRules = `
policy default { rule paid { key header:Authorization; sliding_log 2/1m }; rule daily { key header:authorization; sliding_window 100/1d }; rule all { sliding_log 100/1m } }
policy other { rule paid { key cookie:id; sliding_log 2/1m }; rule site { key host; sliding_log 9/1m } }`

// call has a customer make n requests, each from another address, and returns the last verdict.
func (s *site) call(token string, n int) engine.Verdict {
	var d engine.Decision
	for i := range n {
		s.engine.Current().Default().Decide(&request.Request{
			Peer: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), Method: "GET", Target: "/", Headers: http.Header{"Authorization": {token}},
		}, &d)
	}
	return d.Verdict
}

func TestACustomerIsLookedUpResetAndBannedByValue(t *testing.T) {
	s := startSite(t, "")
	s.load(customerRules)
	ann := Order{Rule: "daily", Values: []string{"Bearer ann"}}
	s.call("Bearer ann", 3)
	s.call("Bearer bob", 1)
	why := post[Why](s, "why", ann).Policies
	expect(t, "1 2 limited", len(why), len(why[0].Rules), why[0].Standing)
	expect(t, "60 2 98 false", why[0].Rules[0].RetryAfter, why[0].Rules[1].Used, why[0].Rules[1].Remaining, why[0].Rules[1].Fleet)

	post[Unbanned](s, "unban", ann)
	expect(t, "clear", post[Why](s, "why", ann).Policies[0].Standing)
	expect(t, "allow reject", s.call("Bearer ann", 1), s.call("Bearer bob", 2))

	banning := ann
	banning.Duration = "1h"
	expect(t, "[Policy other has no rule with the key header:authorization, and will still serve this client.]", post[Ban](s, "ban", banning).Warnings)
	expect(t, "banned banned allow", post[Why](s, "why", ann).Policies[0].Standing, s.call("Bearer ann", 1), s.call("Bearer cy", 1))
	ann.Policy = "default"
	if left := post[Unbanned](s, "unban", ann).Warnings; len(left) != 1 || !strings.Contains(left[0], "banned from every policy") {
		t.Errorf("an unban in one policy said %q", left)
	}
	s.load("policy default { rule renamed { sliding_log 9/1m } }")
	expect(t, "banned", s.call("Bearer ann", 1))
	post[Unbanned](s, "unban", Order{Key: get[Bans](s, "bans", "").Bans[0].Key.String()})
	expect(t, "allow", s.call("Bearer ann", 1))
}

func TestValuesMakeTheKeyThatARequestHas(t *testing.T) {
	for parts, values := range map[string][]string{
		"header:Authorization":           {" bearer   T\n"},
		"cookie:id query:k":              {"7", "a b"},
		"host path method global":        {"Shop.Example:443", "/a//b", "get"},
		"header:Authorization client_ip": {"Bearer T", "2001:db8::99"},
		"client_ip; prefix 24 48":        {"2001:db8:0:5::1"},
		"client_ip":                      {"2001:db8::99"},
		"global":                         nil,
	} {
		s := startSite(t, "")
		s.load("policy default { rule r { key " + parts + "; token_bucket 5/1h } }")
		s.engine.Current().Default().Decide(&request.Request{
			Peer: netip.MustParseAddr("2001:db8::1"), Method: "GET", Host: "shop.example", Target: "/a/b?k=a+b",
			Headers: http.Header{"Authorization": {"Bearer T"}, "Cookie": {"id=7"}},
		}, new(engine.Decision))
		order := Order{Rule: "r", Values: values}
		used := func() int { return post[Why](s, "why", order).Policies[0].Rules[0].Used }
		before := used()
		if post[Unbanned](s, "unban", order); before != 1 || used() != 0 {
			t.Errorf("%s: %d were used, and %d after an unban", parts, before, used())
		}
	}
}

func TestAQuotaIsShownInUnitsOfCostWithItsReset(t *testing.T) {
	s := startSite(t, "")
	s.load("policy default { rule plan { key header:Authorization; quota 100/day; cost 20 } }")
	s.pass(90 * time.Minute)
	s.call("ann", 2)
	r := post[Why](s, "why", Order{Rule: "plan", Values: []string{"ann"}}).Policies[0].Rules[0]
	expect(t, "40 81000 60 left of 100/day, which resets in 22h30m0s", r.Used, r.Reset, r.Summary)
}

func TestAnAddressIsNotCalledClearOfAKeyedRule(t *testing.T) {
	s := startSite(t, "")
	s.load(customerRules)
	s.call("Bearer ann", 2)
	p := get[Why](s, "why", "policy=default&address=192.0.2.1").Policies[0]
	expect(t, "unknown | unknown, since it counts by header:Authorization; look the client up by that | 99 left of 100/1m", p.Standing, "|", p.Rules[0].Summary, "|", p.Rules[2].Summary)
}

func TestBadValuesAreExplainedWithoutRepeatingThem(t *testing.T) {
	s := startSite(t, "")
	s.load(customerRules + "\npolicy third { rule pair { key client_ip query:k; sliding_log 2/1m } }")
	for _, tc := range []struct {
		route, body string
		status      int
		want        string
	}{
		{"why?rule=daily&values=SECRET", "", 400, "do not belong in a URL"},
		{"why", `{"values":["SECRET"]}`, 400, "need the rule"},
		{"why", `{"rule":"nope","values":["SECRET"]}`, 404, `loaded: \"all\", \"daily\", \"paid\", \"pair\"`},
		{"why", `{"rule":"paid","values":["SECRET"]}`, 400, "name the policy"},
		{"why", `{"rule":"daily","values":"SECRET"}`, 400, "JSON"},
		{"unban", `{"rule":"daily","key":"192.0.2.1","values":["SECRET"]}`, 400, "not by both"},
		{"unban", `{"rule":"daily","values":[" "]}`, 400, "is empty"},
		{"unban", `{"rule":"pair","values":["SECRET"]}`, 400, `\"client_ip query:k\", so the number of values must be 2, not 1`},
		{"ban", `{"rule":"pair","values":["SECRET","192.0.2.1"],"duration":"1h"}`, 400, "value 1 is not a valid client_ip"},
		{"ban", `{"rule":"site","values":["SECRET"],"duration":"1h"}`, 400, "host does not identify one client"},
	} {
		r := testbed.Request{Path: prefix + tc.route, Body: tc.body}
		if tc.body != "" {
			r.Method = "POST"
		}
		if resp := s.raw(r); resp.Status != tc.status || !strings.Contains(resp.Body, tc.want) || strings.Contains(resp.Body, "SECRET") {
			t.Errorf("%s %s: got %d %s", tc.route, tc.body, resp.Status, resp.Body)
		}
	}
	expect(t, "[]", s.engine.Bans())
}

func TestAnUnbanResetsOnlyTheQuotaThatItNames(t *testing.T) {
	s := startSite(t, "")
	s.load(`policy default { rule rate { key header:Authorization; sliding_log 9/1m }
		rule day { key header:Authorization; quota 50/day }; rule month { key header:Authorization; quota 99/month } }`)
	s.call("ann", 3)
	ann := []string{"ann"}
	digest := post[Ban](s, "ban", Order{Rule: "rate", Values: ann, Duration: "1h"}).Key
	for _, c := range []struct {
		order Order
		used  [3]int
		says  string
	}{
		{Order{Key: digest.String()}, [3]int{0, 3, 3}, ""},
		{Order{Rule: "rate", Values: ann}, [3]int{0, 3, 3}, "Quota month of policy default stays at 3"},
		{Order{Rule: "day", Values: ann, DryRun: true}, [3]int{0, 3, 3}, "resets quota day"},
		{Order{Rule: "day", Values: ann}, [3]int{0, 0, 3}, "resets quota day"},
	} {
		said := strings.Join(post[Unbanned](s, "unban", c.order).Warnings, " ")
		r := post[Why](s, "why", Order{Rule: "rate", Values: ann}).Policies[0].Rules
		if used := [3]int{r[0].Used, r[1].Used, r[2].Used}; used != c.used || !strings.Contains(said, c.says) {
			t.Errorf("%+v left %v, and said %q", c.order, used, said)
		}
	}
}
